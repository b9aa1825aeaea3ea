"""What is searched: the samples, the rules on offer, and what a tree is worth."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import joblib
import numpy as np
from numpy.typing import NDArray

from bcart_jax._model.leaves import LeafModel
from bcart_jax._model.leaves.normal import ConjugateNormal
from bcart_jax._model.problem import Problem
from bcart_jax._search.short.constraints import DraftConstraints
from bcart_jax._search.short.ranks import Ranks
from bcart_jax._search.short.samples import Repeats

MOST_LEAVES = 32
_ROWS_FOR_ALL_CORES = 50_000  # with fewer, the threads would wait for the interpreter
_MOST_THREADS = 16  # each holds several arrays as long as the table

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Objective:
    """A tree's worth on one sample, from its leaves' and splits' total `score` and `gain`.

    The gain is half the sum of squares explained where the leaves share a variance, minus the
    cost of the mistakes where that is the loss, and otherwise 0. Near any one tree, the worth is
    `score + rate * gain` and a constant, so it is a sum over nodes, and a recursion can choose.
    """

    by_leaves: list[float]  # the shape prior
    error_rate: float  # so high that the score only breaks ties; 0 unless the loss is the error
    shape: float = 0.0  # of the shared precision; 0 if there is none
    base: float = 0.0

    def worth(self, n_leaves: int, score: float, gain: float) -> float:
        if self.shape:
            return self.by_leaves[n_leaves] + score - self.shape * math.log(self._residual(gain))
        return self.by_leaves[n_leaves] + score + self.error_rate * gain

    def rate(self, gain: float) -> float:
        return self.shape / self._residual(gain) if self.shape else self.error_rate

    def _residual(self, gain: float) -> float:
        return max(self.base - gain, self.base * 1e-14)


@dataclass(frozen=True, eq=False)
class Space:
    problem: Problem
    ranks: Ranks
    repeats: Repeats
    samples: NDArray[np.int32]  # [sample, distinct row]: its repeats there. The first is the table
    by_error: bool
    effort: float = 1.0  # scales a round of the longer searches

    @property
    def leaf(self) -> LeafModel:
        return self.problem.model.leaf

    @cached_property
    def constraints(self) -> DraftConstraints:
        return DraftConstraints(self.problem, self.ranks)

    @cached_property
    def shares_variance(self) -> bool:
        return isinstance(self.leaf, ConjugateNormal) and self.leaf.shared_variance

    @cached_property
    def costs(self) -> NDArray[np.float64] | None:
        """If the loss is the user's costs: each mistake's excess, in units of the smallest."""
        costs = self.problem.data.decision.costs
        if costs is None or not self.by_error:
            return None
        excess = costs - costs.min(axis=1, keepdims=True)
        return excess / excess[excess > 0].min(initial=np.inf)

    @cached_property
    def n_bins(self) -> int:
        """The cuts that one job tries on a column. Costly leaves try few, and zoom more often."""
        return 256 if self.leaf.step_cost <= 2 else 64 if self.leaf.step_cost < 100 else 16

    @property
    def zoom_bits(self) -> int:
        """Each zoom spreads the four bins round a cut over all bins."""
        return self.n_bins.bit_length() - 3

    @cached_property
    def categorical(self) -> NDArray[np.bool_]:
        return self.problem.model.rules.categorical[: len(self.ranks.n_codes)]

    @cached_property
    def has_missing(self) -> NDArray[np.bool_]:
        return self.problem.model.rules.has_missing[: len(self.ranks.n_codes)]

    @cached_property
    def log_priors(self) -> NDArray[np.float64]:
        """Of one rule on each column; minus infinity if it may not be split on."""
        return self.problem.model.rules.log_prior[: len(self.ranks.n_codes)]

    @cached_property
    def usable_columns(self) -> list[int]:
        return np.flatnonzero(self.log_priors > -np.inf).tolist()

    @cached_property
    def log_densities(self) -> NDArray[np.float64]:
        """The log of how many of the model's cuts there are to each rank."""
        n_codes = self.ranks.n_codes
        return np.log(self.problem.model.rules.n_bins[: len(n_codes)] / n_codes)

    @cached_property
    def shifts(self) -> NDArray[np.int32]:
        """Before any zoom, a bin holds `2 ** shift` ranks."""
        bits = np.frexp((self.ranks.n_codes - 1) // self.n_bins)[1]
        return np.where(self.categorical, 0, bits).astype(np.int32)

    @property
    def words(self) -> int:
        return self.problem.model.rules.words

    @cached_property
    def min_count(self) -> int:
        return self.repeats.least_count(self.problem.min_samples_leaf)

    def on_all_cores(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """For work in NumPy on all the rows."""
        if len(self.repeats.rows) < _ROWS_FOR_ALL_CORES:
            return list(map(work, items))
        with ThreadPoolExecutor(min(joblib.cpu_count(), _MOST_THREADS)) as pool:
            return list(pool.map(work, items))

    @cached_property
    def _squares(self) -> NDArray[np.float64]:
        """Of each row's target, about the mean of the leaves' prior."""
        leaf = self.leaf
        assert isinstance(leaf, ConjugateNormal)
        return (
            (leaf.modelled(self.problem.data.y[self.repeats.rows]) - leaf.mean) / leaf.scale
        ) ** 2

    def objective(self, sample: int) -> Objective:
        leaf, weights = self.leaf, self.samples[sample] * self.repeats.weights
        by_leaves = self.problem.model.shape.by_leaves[: MOST_LEAVES + 1].tolist()
        if self.by_error:
            lightest = max(self.repeats.weights.min(), self.repeats.weights.mean() / 100)
            return Objective(by_leaves, float((1e3 + weights.sum()) / lightest))
        if not (isinstance(leaf, ConjugateNormal) and leaf.shared_variance):
            return Objective(by_leaves, 0.0)
        shape, base = leaf.shape + weights.sum() / 2, leaf.rate + weights @ self._squares / 2
        return Objective(by_leaves, 0.0, float(shape), float(base))
