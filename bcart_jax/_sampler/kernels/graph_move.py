"""The graph move: a ladder's cold chain may take any tree that its group's graph can put together.

The largest subtrees that lie wholly in the graph, which may be the whole tree, are drawn anew from
it, and Metropolis-Hastings decides. So the move is exact however little the graph holds. Only local
steps lead into the graph and out of it, so the chain makes some after each jump.
"""

import ctypes
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jaxtyping import Float32, Float64, Int32, UInt32

from bcart_jax._arrays import AnyArray
from bcart_jax._host import cancellation
from bcart_jax._native.library import call
from bcart_jax._sampler.kernels.base import SWEEP, Kernel, Replicas, Target
from bcart_jax._sampler.kernels.compiled_moves import compiled_steps, shared_operands
from bcart_jax._sampler.kernels.local_moves import LocalMoves
from bcart_jax._tree.arrays import MAX_LEAVES, Tree, from_splits, padding_for, take, with_padding
from bcart_jax._tree.rules import Rule

_TABLE_WORDS = 1 << 22  # of any graph, so that nothing compiles anew
_CHOICE_WORDS = 5  # and two subsets, as in cpp/sampler/graph/choices.h


class Pace(NamedTuple):
    """What the move does in each sweep."""

    jumps: Int32[AnyArray, ""]  # of a cold chain
    cold_steps: Int32[AnyArray, ""]  # after each jump
    warm_steps: Int32[AnyArray, ""]  # of each chain whose beta is between ...
    warm_betas: Float64[AnyArray, "2"]  # ... these


class GraphMove(Kernel):
    period = SWEEP

    moves: LocalMoves
    choices: UInt32[AnyArray, "word"]
    pace: Pace

    def step(self, target: Target, state: Replicas, step: Array) -> Replicas:
        return self.steps(target, state, step, step + 1)

    def steps(self, target: Target, state: Replicas, first: Array, end: Array) -> Replicas:
        moves, jumps = self.moves, (self.choices, *self.pace)
        assert moves.learned is not None
        local = moves.schedule, moves.learned, moves.pairs
        return compiled_steps(target, state, first, end, *local, jumps)


class Splits(NamedTuple):
    """In the order of a walk from the root, which visits each set of rows once."""

    positions: UInt32[np.ndarray, "split"]
    rules: Rule
    visits: Float32[np.ndarray, "split"]

    @classmethod
    def blank(cls, count: int, words: int) -> "Splits":
        return cls(*from_splits({}, count, words)[:2], np.zeros(count, np.float32))


class Graph(NamedTuple):
    splits: Splits
    log_total: float = 0.0  # the weight of its trees, with what their kin say is missing
    leaves: float = 0.0  # of its mean tree
    explained: float = 0.0


class Exploration(NamedTuple):
    graph: Graph
    raced_log_total: float  # of a graph of the race's trees alone
    trees: Tree  # from the graph


class Explorer(NamedTuple):
    """Grows graphs in the C++ kernel, from NumPy batches of allowed trees."""

    target: Target
    moves: LocalMoves

    def explore(
        self,
        graph: Graph,
        trees: Tree,
        betas: np.ndarray,
        stream: int,
        steps: int,
        race_steps: int = 0,
        n_wanted: int = 0,
    ) -> Exploration:
        """Adds the trees' splits, and those that a race and local steps find. Rare ones may go."""
        words = self.target.model.rules.words
        # A split takes up to three choices' room. What is left is for its kin.
        room = Splits.blank(_TABLE_WORDS // (4 * _CHOICE_WORDS + 8 * words), words)
        trees = with_padding(trees, padding_for(min(MAX_LEAVES, 2 * trees.n_leaves.max())))
        wanted, raced = take(trees, np.zeros(n_wanted, int)), np.array([-np.inf])
        own = betas, trees, _as_operands(room), wanted, raced
        efforts = steps, race_steps, ctypes.addressof(cancellation())
        length, summary = self._call("bcart_explore", graph, own, efforts, trees.padding, stream)
        return Exploration(Graph(take(room, np.arange(length)), *summary), raced[0], wanted)

    def choices(self, graph: Graph) -> np.ndarray:
        """Chances that are nearly the posterior's."""
        choices = np.zeros(_TABLE_WORDS, np.uint32)
        if not self._call("bcart_write_choices", graph, choices)[0]:
            raise ValueError("The saved run's graph is too large, so it is damaged. Start anew.")
        return choices

    def _call(
        self,
        name: str,
        graph: Graph,
        own: Any,
        numbers: Sequence[int] = (),
        padding: int = 1,
        stream: int = 0,
    ) -> tuple[int, np.ndarray]:
        """What the kernel returns, and what it makes of the graph's last three fields."""
        model, rows = self.target
        leaf = from_splits({}, padding, model.rules.words)
        sums = np.zeros((len(model.units), padding), np.int64)
        sums[:, 0] = rows.statistics.sum(axis=0)
        with jax.enable_x64():
            shared = shared_operands(self.target, np.array(self.moves.schedule, np.int32))
        chain = 0, 0, 1.0, np.uint64(stream), leaf, sums, 0.0, 0.0, False
        sweep, summary = (shared, self.moves.pairs, self.moves.learned, chain), np.array(graph[1:])
        parts = jax.tree.leaves((sweep, _as_operands(graph.splits), summary, own))
        arrays = [np.ascontiguousarray(part) for part in parts]
        listed = np.array([(a.ctypes.data, a.size, a.shape[-1]) for a in arrays], np.int64)
        assert model.leaf.compiled_likelihood is not None
        kind = int(model.leaf.compiled_likelihood[0])
        return call(name, listed, len(arrays), kind, rows.instruction_set, *numbers), summary


def _as_operands(splits: Splits) -> tuple[Any, ...]:
    """In the kernel they are one long tree, with a count to spare."""
    return splits.positions, splits.rules, 0, splits.visits
