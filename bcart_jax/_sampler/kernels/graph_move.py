"""The graph move: a ladder's cold chain may take any tree that its group's graph can put together.

The largest subtrees that lie wholly in the graph, which may be the whole tree, are drawn anew from
it, and Metropolis-Hastings decides. So the move is exact however little the graph holds. Only local
steps lead into the graph and out of it, so the chain makes some after each jump.
"""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from jaxtyping import Float32, Float64, Int32, UInt32

from bcart_jax._arrays import AnyArray
from bcart_jax._native.library import call
from bcart_jax._sampler.kernels.base import SWEEP, Kernel, Replicas, Target
from bcart_jax._sampler.kernels.compiled_moves import compiled_steps, shared_operands
from bcart_jax._sampler.kernels.local_moves import LocalMoves
from bcart_jax._tree.arrays import MAX_LEAVES, Tree, from_splits, padding_for, take, with_padding
from bcart_jax._tree.rules import Rule

_TABLE_WORDS = 1 << 23  # of any graph, so that nothing compiles anew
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


class Graph(NamedTuple):
    """Its splits in the order of a walk from the root, which visits each set of rows once."""

    positions: UInt32[np.ndarray, "split"]
    rules: Rule
    visits: Float32[np.ndarray, "split"]

    @classmethod
    def blank(cls, n_splits: int, words: int) -> "Graph":
        return cls(*from_splits({}, n_splits, words)[:2], np.zeros(n_splits, np.float32))


class Explorer(NamedTuple):
    """Grows graphs in the C++ kernel, from NumPy batches of allowed trees."""

    target: Target
    moves: LocalMoves

    def grown(self, graph: Graph, trees: Tree, betas: np.ndarray, steps: int, stream: int, racing: int = 0) -> Graph:
        """With the trees' splits, and those that local steps find. The rarest may not fit."""
        words = self.target.model.rules.words
        # Each split may need a leaf's choice beside its own, and one more tree must still fit.
        room = Graph.blank(_TABLE_WORDS // (8 * _CHOICE_WORDS + 16 * words) - MAX_LEAVES, words)
        length = self._call(steps, stream, betas, trees, graph, room, np.zeros(0, np.uint32), racing)
        return take(room, np.arange(length))

    def choices(self, graph: Graph, typical: Tree) -> np.ndarray:
        """Chances that are nearly the posterior's, for trees about as large and good as the one."""
        choices = np.zeros(_TABLE_WORDS, np.uint32)
        if self._call(0, 0, np.ones(1), typical, graph, take(graph, np.s_[:0]), choices) < 0:
            raise ValueError("The saved run's graph is too large, so it is damaged. Start anew.")
        return choices

    def _call(
        self,
        steps: int,
        stream: int,
        betas: np.ndarray,
        trees: Tree,
        graph: Graph,
        room: Graph,
        choices: np.ndarray,
        racing: int = 0,
    ) -> int:
        model, rows = self.target
        padding = padding_for(min(MAX_LEAVES, 2 * trees.n_leaves.max()))
        leaf = from_splits({}, padding, model.rules.words)
        sums = np.zeros((len(model.units), padding), np.int64)
        sums[:, 0] = rows.statistics.sum(axis=0)
        with jax.enable_x64():
            shared = shared_operands(self.target, np.array(self.moves.schedule, np.int32))
        # A sweep's operands, of one chain. In the kernel a list is a tree, with a count to spare.
        chain = 0, 0, 1.0, np.uint64(stream), leaf, sums, 0.0, 0.0, False
        own = betas, with_padding(trees, padding), graph[:2], 0, graph[2], room[:2], 0, room[2], choices
        parts = jax.tree.leaves((shared, self.moves.pairs, self.moves.learned, chain, own))
        arrays = [np.ascontiguousarray(part) for part in parts]
        listed = np.array([(a.ctypes.data, a.size, a.shape[-1]) for a in arrays], np.int64)
        assert model.leaf.compiled_likelihood is not None
        kind = int(model.leaf.compiled_likelihood[0])
        return call("bcart_explore", listed, len(arrays), kind, rows.instruction_set, steps, racing)
