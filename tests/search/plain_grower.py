"""Best-first growth in plain XLA, which is the C++ grower's oracle."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from bcart_jax._data import MISSING
from bcart_jax._search.greedy.state import Grower, Grown, Sample
from bcart_jax._tree.arrays import Tree, depth, first_leaf, take
from bcart_jax._tree.edits import insert_slot, select
from bcart_jax._tree.route import leaf_of_rows
from bcart_jax._tree.rules import Rule, goes_left
from tests.search.plain_splits import MOST_BINS, best_split

_BLOCK = 128
jax.tree_util.register_dataclass(
    Grower,
    ["codes", "n_bins", "categorical", "has_missing", "limits", "prices", "spread"],
    ["deviance", "n_classes", "padding", "words"],
)


class _Node(NamedTuple):
    """A leaf and its best split. Its rows are a run in the order for its depth's parity."""

    position: Array
    start: Array
    end: Array
    gain: Array
    rule: Rule


class _Growth(NamedTuple):
    tree: Tree
    gains: Array
    nodes: _Node  # [padding], in no order
    orders: Array
    newest: Array  # the entries of `nodes` that have yet to be examined
    growing: Array


def grow(grower: Grower, sample: Sample) -> Grown:
    """From a sample of whole numbers."""
    padding, in_sample = grower.padding, sample.counts > 0
    zeros = jnp.zeros(padding, jnp.uint32)
    tree = Tree(zeros, Rule(zeros, jnp.zeros((padding, grower.words), jnp.uint32)), jnp.int32(1))
    starts = zeros.astype(jnp.int32)
    ends = starts.at[0].set(in_sample.sum(dtype=jnp.int32))
    nodes = _Node(zeros.at[0].set(1), starts, ends, jnp.full(padding, -jnp.inf), tree.rules)
    orders = jnp.tile(jnp.argsort(~in_sample).astype(jnp.int32), (2, 1))
    newest = jnp.arange(2, dtype=jnp.int32)
    growth = lax.while_loop(
        lambda growth: growth.growing,
        lambda growth: _split_best_leaf(grower, sample, growth),
        _Growth(tree, jnp.zeros(padding), nodes, orders, newest, True),
    )
    leaves = leaf_of_rows(growth.tree, grower.codes).astype(jnp.uint16)
    return Grown(growth.tree, growth.gains, leaves)


def _put(table: Any, index: Array, entries: Any) -> Any:
    return jax.tree.map(lambda array, entry: array.at[index].set(entry), table, entries)


def _split_best_leaf(grower: Grower, sample: Sample, growth: _Growth) -> _Growth:
    tree, gains, nodes, orders, newest, _ = growth
    examined = lax.map(lambda node: _examine(grower, sample, orders, node), take(nodes, newest))
    nodes = _put(nodes, newest, examined)
    best = jnp.argmax(jnp.where(nodes.gain == nodes.gain.max(), ~nodes.position, 0))
    node = take(nodes, best)
    growing = (node.gain >= 0) & (tree.n_leaves < grower.limits.max_leaves)

    orders, middle = _partition(grower, orders, node)
    newest = jnp.stack([best.astype(jnp.int32), tree.n_leaves])
    children = take(nodes, newest)._replace(
        position=2 * node.position + jnp.arange(2, dtype=jnp.uint32),
        start=jnp.stack([node.start, middle]),
        end=jnp.stack([middle, node.end]),
    )
    slot = first_leaf(tree, node.position)
    slots = jnp.arange(grower.padding)
    longer = jnp.where(slots > slot, jnp.roll(gains, 1), gains).at[slot].set(node.gain)
    larger = insert_slot(tree, slot, node.position, node.rule)
    tree, gains = select(growing, (larger, longer), (tree, gains))
    return _Growth(tree, gains, _put(nodes, newest, children), orders, newest, growing)


def _over_blocks(node: _Node, visit: Callable[[Array, Array, Any], Any], start: Any) -> Any:
    """Visit the places of a node's rows a block at a time, so that small nodes cost little."""

    def step(block: Array, carried: Any) -> Any:
        places = node.start + block * _BLOCK + jnp.arange(_BLOCK, dtype=jnp.int32)
        return visit(jnp.minimum(places, node.end - 1), places < node.end, carried)

    return lax.fori_loop(0, (node.end - node.start + _BLOCK - 1) // _BLOCK, step, start)


def _examine(grower: Grower, sample: Sample, orders: Array, node: _Node) -> _Node:
    parity, n_columns = depth(node.position) % 2, len(grower.codes)
    first_target = sample.target[orders[parity, node.start]]

    def add(places: Array, inside: Array, carried: tuple[Array, Array]) -> tuple[Array, Array]:
        histograms, varies = carried
        rows = orders[parity, places]
        target, weights = sample.target[rows, None], sample.weights[rows, None]
        values = target == jnp.arange(grower.n_classes) if grower.n_classes else target
        sums = jnp.hstack([sample.counts[rows, None], weights, weights * values]) * inside[:, None]
        codes = grower.codes[:, rows]
        bins = jnp.where(codes == MISSING, grower.n_bins[:, None], codes)
        histograms = histograms.at[jnp.arange(n_columns)[:, None], bins].add(sums)
        return histograms, varies | jnp.any(target != first_target)

    empty = jnp.zeros((n_columns, MOST_BINS, 2 + max(grower.n_classes, 1)), jnp.int64)
    histograms, varies = _over_blocks(node, add, (empty, False))
    gain, rule = best_split(grower, histograms, sample.stream, node.position)
    may_split = varies & (depth(node.position) < grower.limits.max_depth)
    return node._replace(gain=jnp.where(may_split, gain, -jnp.inf), rule=rule)


def _partition(grower: Grower, orders: Array, node: _Node) -> tuple[Array, Array]:
    """Copy a node's rows to the other order, filling its run from both ends."""
    parity = depth(node.position) % 2

    def move(places: Array, inside: Array, carried: tuple[Array, ...]) -> tuple[Array, ...]:
        orders, low, high = carried
        rows = orders[parity, places]
        left = goes_left(node.rule, grower.codes[node.rule.column, rows])
        lows = low + jnp.cumsum(inside & left, dtype=jnp.int32)
        highs = high - jnp.cumsum(inside & ~left, dtype=jnp.int32)
        places = jnp.where(inside, jnp.where(left, lows - 1, highs), orders.shape[1])
        return orders.at[1 - parity, places].set(rows, mode="drop"), lows[-1], highs[-1]

    return _over_blocks(node, move, (orders, node.start, node.end))[:2]
