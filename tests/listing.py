"""A slow, plain oracle: every allowed tree of a tiny problem, and each tree's weight.

It follows the model's definition and shares no arithmetic with the library. Here a tree is a dict
from position to `Split`, and a set of rows is a tuple of their numbers.
"""

import functools
import itertools
import math
from typing import NamedTuple

import jax
import numpy as np

from bcart_jax._data import MISSING
from bcart_jax._model import problem as library
from bcart_jax._tree.arrays import from_splits, padding_for, stack, take, to_splits
from bcart_jax._tree.rules import make_rule


class Split(NamedTuple):
    column: int
    cut: int
    missing_left: bool
    levels: int  # a bit for each level that goes left, then one for missing; 0 on ordered columns

    def sends_left(self, code):
        if code == MISSING:
            return self.missing_left
        return bool(self.levels >> code & 1) if self.levels else code <= self.cut


def count_rules(column):
    plain = 2 ** (column.n_bins - 1) - 1 if column.categorical else column.n_bins - 1
    return 2 * plain + 1 if column.has_missing else plain


def all_rules(problem):
    for index, column in enumerate(problem.data.schema.columns):
        if index in problem.model.leaf.reserved_columns:
            continue
        everything = 2**column.n_bins - 1
        if column.categorical:
            plain = [(0, levels) for levels in range(1, everything, 2)]
        else:
            plain = [(cut, 0) for cut in range(column.n_bins - 1)]
        for cut, levels in plain:
            yield Split(index, cut, False, levels)
            if column.has_missing:
                yield Split(index, cut, True, levels and levels + everything + 1)
        if column.has_missing:
            present = (0, everything) if column.categorical else (column.n_bins - 1, 0)
            yield Split(index, present[0], False, present[1])


def pack(problem, listed, padding=None):
    """Dicts of splits as one NumPy batch of the library's trees."""
    words = problem.model.rules.words
    padding = padding or padding_for(1 + max(map(len, listed)))

    @functools.cache
    def rule(split):
        subset = [split.levels >> 32 * word & 0xFFFFFFFF for word in range(words)]
        return make_rule(np.int64(split.column), split.cut, split.missing_left, subset)

    return stack(
        [from_splits({at: rule(s) for at, s in tree.items()}, padding, words) for tree in listed]
    )


def unpack(trees):
    """A batch of the library's trees, with one leading axis, as dicts of splits."""
    trees = jax.tree.map(np.asarray, trees)

    def split(rule):
        levels = sum(int(word) << 32 * index for index, word in enumerate(rule.subset))
        return Split(int(rule.column), int(rule.cut), bool(rule.missing_left), levels)

    return [
        {position: split(rule) for position, rule in to_splits(take(trees, index)).items()}
        for index in range(len(trees.n_leaves))
    ]


@functools.cache
def divide(problem, rows, split):
    codes = problem.data.codes[split.column].tolist()
    left = tuple(row for row in rows if split.sends_left(codes[row]))
    return left, tuple(row for row in rows if not split.sends_left(codes[row]))


def leaf_rows(problem, tree, position=1, rows=None):
    """Each leaf's rows by its position, from left to right."""
    rows = tuple(range(problem.data.n_rows)) if rows is None else rows
    if position not in tree:
        return {position: rows}
    left, right = divide(problem, rows, tree[position])
    return leaf_rows(problem, tree, 2 * position, left) | leaf_rows(
        problem, tree, 2 * position + 1, right
    )


@functools.cache
def is_large_enough(problem, rows):
    return math.fsum(problem.data.weights[list(rows)]) >= problem.min_samples_leaf


def is_allowed(problem, tree):
    leaves = leaf_rows(problem, tree)
    return not tree or (
        len(leaves) <= problem.max_leaves
        and max(leaves) < 2 ** (problem.max_depth + 1)
        and all(is_large_enough(problem, rows) for rows in leaves.values())
    )


def all_trees(problem):
    """Every allowed tree, with equivalent rules listed apart, as one NumPy batch."""
    rules = list(all_rules(problem))

    @functools.cache
    def subtrees(position, rows):
        found = [{}]
        for split in rules if position < 2**problem.max_depth else ():
            left, right = divide(problem, rows, split)
            if is_large_enough(problem, left) and is_large_enough(problem, right):
                pairs = itertools.product(
                    subtrees(2 * position, left), subtrees(2 * position + 1, right)
                )
                found += [
                    {position: split} | first | second
                    for first, second in pairs
                    if len(first) + len(second) + 2 <= problem.max_leaves
                ]
        return found

    return pack(problem, subtrees(1, tuple(range(problem.data.n_rows))))


def log_weights(problem, trees):
    """Log prior plus log likelihood for each tree of a batch; minus infinity if not allowed."""
    return log_priors(problem, trees) + log_likelihoods(problem, trees)


def probabilities(logs):
    weights = np.exp(logs - logs.max())
    return weights / weights.sum()


def log_priors(problem, trees):
    n_rules = [count_rules(column) for column in problem.data.schema.columns]
    n_columns = np.count_nonzero(np.delete(n_rules, list(problem.model.leaf.reserved_columns)))

    def log_prior(tree):
        if not is_allowed(problem, tree):
            return -math.inf
        by_rule = sum(math.log(n_columns * n_rules[split.column]) for split in tree.values())
        return _log_shape_prior(problem, tree) - by_rule

    return np.array([log_prior(tree) for tree in unpack(trees)])


def _log_shape_prior(problem, tree):
    if problem.prior["kind"] == "poisson":
        return _log_poisson_prior(problem, len(tree) + 1)

    def chance_to_split(position):
        depth = position.bit_length() - 1
        chance = problem.prior["alpha"] * (1 + depth) ** -problem.prior["beta"]
        return chance if depth < problem.max_depth else 0

    at_leaves = sum(math.log(1 - chance_to_split(leaf)) for leaf in leaf_rows(problem, tree))
    return at_leaves + sum(math.log(chance_to_split(position)) for position in tree)


@functools.cache
def _log_poisson_prior(problem, n_leaves):
    def log_mass(size):
        return size * math.log(problem.prior["rate"]) - math.lgamma(size + 1)

    sizes = range(1, min(problem.max_leaves, 2**problem.max_depth) + 1)
    log_total = np.logaddexp.reduce([log_mass(size) for size in sizes])
    return log_mass(n_leaves) - log_total - math.log(count_shapes(n_leaves, problem.max_depth))


@functools.cache
def count_shapes(n_leaves, depth):
    if n_leaves == 1 or depth == 0:
        return int(n_leaves == 1)
    return sum(
        count_shapes(left, depth - 1) * count_shapes(n_leaves - left, depth - 1)
        for left in range(1, n_leaves)
    )


def leaf_sums(problem, trees):
    """`int64[tree, statistic, leaf]`: what the row pass must find."""
    sums = np.zeros((len(trees.n_leaves), problem.statistics.shape[1], trees.padding), np.int64)
    for index, tree in enumerate(unpack(trees)):
        for leaf, rows in enumerate(leaf_rows(problem, tree).values()):
            sums[index, :, leaf] = problem.statistics[list(rows)].sum(axis=0)
    return sums


def log_likelihoods(problem, trees):
    """By the formulas below, or else by the leaf model's own terms on this module's routing."""
    formula = {"categorical": _categorical, "normal": _normal}.get(problem.model.leaf.kind)
    if formula is None:
        with jax.enable_x64():
            score = jax.jit(jax.vmap(library.log_likelihood, (None, 0)))
            return np.asarray(score(problem.model, leaf_sums(problem, trees)))
    groups = ([rows for rows in leaf_rows(problem, t).values() if rows] for t in unpack(trees))
    return np.array([formula(problem, leaves) for leaves in groups])


def _categorical(problem, leaves):
    return sum(_categorical_leaf(problem, rows) for rows in leaves)


@functools.cache
def _categorical_leaf(problem, rows):
    counts = [0.0] * len(problem.data.classes)
    for row in rows:
        counts[problem.data.y[row]] += problem.data.weights[row]
    if problem.model.leaf.plug_in:
        return sum(count * math.log(count / sum(counts)) for count in counts if count)
    each = problem.model.leaf.concentration
    by_class = sum(math.lgamma(count + each) - math.lgamma(each) for count in counts)
    prior = each * len(counts)
    return math.lgamma(prior) - math.lgamma(prior + sum(counts)) + by_class


def _normal(problem, leaves):
    leaf = problem.model.leaf
    rate = leaf.rate * leaf.scale**2
    total = 0.0
    for sharing in [leaves] if leaf.shared_variance else [[rows] for rows in leaves]:
        n, log_roots, q = map(sum, zip(*(_normal_leaf(problem, r) for r in sharing), strict=True))
        total += log_roots - n / 2 * math.log(2 * math.pi) + leaf.shape * math.log(rate)
        total += math.lgamma(leaf.shape + n / 2) - math.lgamma(leaf.shape)
        total -= (leaf.shape + n / 2) * math.log(rate + q / 2)
    return total


@functools.cache
def _normal_leaf(problem, rows):
    """The leaf's size, the log of its square-root factor, and its part of Q."""
    leaf, y, weights = (
        problem.model.leaf,
        *np.array([problem.data.y, problem.data.weights])[:, rows],
    )
    n = weights.sum()
    mean = weights @ y / n
    rss = weights @ (y - mean) ** 2
    if leaf.plug_in:
        return n, 0.0, rss
    a = leaf.shrinkage
    return n, math.log(a / (a + n)) / 2, rss + n * a / (n + a) * (mean - leaf.mean) ** 2


def assert_valid(problem, trees):
    """Each tree of a batch is connected, allowed, made of real rules, and in its one form."""
    listed = unpack(trees)
    for tree in listed:
        assert all(position == 1 or position // 2 in tree for position in tree), tree
        assert all(_is_rule(problem, split) for split in tree.values()), tree
        assert is_allowed(problem, tree), tree
    jax.tree.map(np.testing.assert_array_equal, trees, pack(problem, listed, trees.padding))


def _is_rule(problem, split):
    column = problem.data.schema.columns[split.column]
    if not column.categorical:
        with_missing = 2 * split.cut + split.missing_left < count_rules(column)
        without = split.cut < count_rules(column) and not split.missing_left
        return not split.levels and (with_missing if column.has_missing else without)
    is_proper = split.levels & 1 and split.levels < 2 ** (column.n_bins + column.has_missing) - 1
    return is_proper and not split.cut and split.missing_left == split.levels >> column.n_bins
