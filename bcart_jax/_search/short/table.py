"""All that a search needs of a problem. It can be sent to another machine."""

import ctypes
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln, xlogy

from bcart_jax._model.leaves import LeafModel
from bcart_jax._model.leaves.families import FAMILIES, Ratio, Score
from bcart_jax._model.leaves.normal import mean_and_spread
from bcart_jax._model.problem import Problem
from bcart_jax._search.short import layout
from bcart_jax._search.short.columns import Columns
from bcart_jax._search.short.drafts import Draft
from bcart_jax._search.short.hurdles import OPENING_COST, Contrasts, contrasts_of, hurdles_of
from bcart_jax._search.short.ranks import Ranks
from bcart_jax._search.short.samples import Floats, Repeats
from bcart_jax._search.short.statistics import Reading, Statistics

_MOST_TABULATED = 1 << 17  # Looking up more would miss the cache.
_LONG_ROWS = 40_000
_GRAIN = 1 / 64  # of a repeat, in a sample that holds fractions of some


class _Family(NamedTuple):
    name: str
    sums: Reading
    constants: Floats
    tabulated: Floats  # [part, whole weight]


class _SharedVariance(NamedTuple):
    """Its gamma prior, and twice what one repeat of each row adds to each part of that."""

    shape: float
    rate: float
    by_row: tuple[Floats, ...]


@dataclass(frozen=True, eq=False)
class SearchTable:
    columns: Columns
    leaf: LeafModel
    hurdles: Floats
    fields: dict[str, Any]  # the rest of `layout.SearchTable`
    error_rate: float
    shared_variance: _SharedVariance | None
    counts: Floats
    cluster_rows: NDArray[np.intp] | None  # one row of each
    slopes: tuple[float, ...] = (1.0,)  # of a log likelihood in JAX, in each of its terms

    @classmethod
    def of(
        cls, problem: Problem, ranks: Ranks, repeats: Repeats, columns: Columns, loss: str
    ) -> Self:
        leaf, weights, groups = problem.model.leaf, repeats.weights, repeats.design.groups
        form, statistics = leaf.search_form(repeats.statistics), Statistics(repeats.counts)
        exact = form.score if form else Score("JAX", list(repeats.statistics), ())
        value = form.value if form else Ratio(weights, [weights * _outcome(problem, repeats)])
        total = float(repeats.counts @ weights)
        rough = _family((form and form.rough) or exact, statistics, total)
        ratio, n_binned = statistics.add([value.base, *value.amounts]), statistics.width
        contrasts = contrasts_of(problem, repeats, form) if loss == "robust" else Contrasts([])
        fields = {
            "words": problem.model.rules.words,
            "n_binned": n_binned,
            "weight_at": int(statistics.add([weights]).at[0]),
            "least_size": problem.min_samples_leaf * _repeats_to_a_row(problem, repeats),
            "rough": rough,
            "exact": _family(exact, statistics, total) if form and form.rough else rough,
            "is_rough": bool(form and form.rough),
            "costs": excess_costs(problem) if loss == "error" else None,
            "ratio": ratio,
            "prior_denominator": float(value.prior_base),
            "prior_numerator": float(value.prior_amount),
            "contrasts": statistics.add(contrasts.moments()),
            "is_multinomial": contrasts.is_multinomial,
            "n_clusters": 0 if groups is None else int(groups.max()) + 1,
            "clusters": groups,
            "opening_cost": OPENING_COST,
            "most_leaves": problem.most_leaves,
            "max_depth": min(problem.max_depth, problem.most_leaves - 1),
            "depth_is_free": problem.prior["kind"] == "poisson",
            "by_leaves": np.array(problem.model.shape.by_leaves),
            "by_split_depth": np.array(problem.model.shape.by_split_depth),
            "top": np.frombuffer(Draft.of(columns.top).code, np.int32),
            "n_statistics": statistics.width,
            "statistics": statistics.table(),
        }
        # So high that the score only breaks ties.
        error_rate = (1e3 + total) / max(weights.min(), weights.mean() / 100) * (loss == "error")
        return cls(
            columns,
            leaf,
            hurdles_of(problem, ranks, repeats, contrasts),
            fields,
            float(error_rate),
            _shared_variance(problem, repeats),
            repeats.counts,
            None if groups is None else np.unique(groups, return_index=True)[1],
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def n_rows(self) -> int:
        return len(self.counts)

    @property
    def is_long(self) -> bool:
        return self.n_rows > _LONG_ROWS

    @property
    def is_scored_in_jax(self) -> bool:
        return self.fields["exact"].name == "JAX"

    @cached_property
    def native(self) -> ctypes.Structure:
        columns = self.columns
        by_column = {name: each.tolist() for name, each in columns.fields.items()}
        by_column |= {"hurdle": self.hurdles.tolist(), "codes": list(columns.codes)}
        listed = [
            layout.Column(
                is_wide=columns.codes.itemsize > 2, **dict(zip(by_column, own, strict=True))
            )
            for own in zip(*by_column.values(), strict=True)
        ]
        return layout.SearchTable(
            n_rows=self.n_rows,
            n_columns=len(listed),
            n_bytes=columns.bins.shape[1],
            zoom_bits=columns.bin_bits - 2,
            columns=(layout.Column * len(listed))(*listed),
            bins=columns.bins,
            **{name: _native(value) for name, value in self.fields.items()},
        )

    def part(self, rows: slice) -> Self:
        """Rows are in the order of their hashes, so a run of them is a random sample."""
        columns, fields = self.columns, dict(self.fields)
        fields["statistics"], first = fields["statistics"][rows], None
        if self.cluster_rows is not None:
            _, first, clusters = np.unique(fields["clusters"][rows], True, True)
            fields |= {"clusters": clusters.astype(np.int32), "n_clusters": len(first)}
        shared = self.shared_variance
        return replace(
            self,
            columns=replace(columns, codes=columns.codes[:, rows], bins=columns.bins[rows]),
            fields=fields,
            shared_variance=shared
            and shared._replace(by_row=tuple(own[rows] for own in shared.by_row)),
            counts=self.counts[rows],
            cluster_rows=first,
        )

    def sample(self, counts: NDArray[Any]) -> ctypes.Structure:
        """The table's own rows are read once, for all the restarts."""
        fields = self._own_sample if counts is self.counts else self._sample_fields(counts)
        return layout.Sample(**fields)

    @cached_property
    def _own_sample(self) -> dict[str, Any]:
        return self._sample_fields(self.counts)

    def _sample_fields(self, counts: NDArray[Any]) -> dict[str, Any]:
        whole, grain = counts.astype(np.int32), 1.0
        if counts.dtype.kind == "f" and not np.array_equal(whole, counts):
            grain = max(_GRAIN, 2.0 ** np.ceil(np.log2(counts.max()) - 30))
            whole = np.rint(counts / grain).astype(np.int32)
            counts = whole * grain
        shape = base = 0.0
        if shared := self.shared_variance:
            added = [np.einsum("i,i", own, counts) / 2 for own in shared.by_row]
            shape, base = shared.shape + added[0], shared.rate + added[1]
        first = self.cluster_rows
        return {
            "counts": whole,
            "grain": grain,
            "cluster_repeats": None if first is None else counts[first] / self.counts[first],
            "error_rate": self.error_rate,
            "shape": shape,
            "base": base,
        }


def excess_costs(problem: Problem) -> Floats | None:
    """Each mistake's cost over the right label's, in units of the smallest."""
    if (costs := problem.data.decision.costs) is None:
        return None
    excess = costs - costs.min(axis=1, keepdims=True)
    return np.ascontiguousarray(excess / excess[excess > 0].min(initial=np.inf))


def _repeats_to_a_row(problem: Problem, repeats: Repeats) -> float:
    """It is 1 unless weights were too many to count, or were repeats with fractions."""
    return float(repeats.counts.sum() / problem.data.design.counts.sum())


def _outcome(problem: Problem, repeats: Repeats) -> Floats:
    y = problem.model.leaf.modelled(problem.data.y)
    mean, spread = mean_and_spread(y, problem.data.weights)
    return (y[repeats.rows] - mean) / spread


def _shared_variance(problem: Problem, repeats: Repeats) -> _SharedVariance | None:
    leaf: Any = problem.model.leaf
    if leaf.shared_precision is None:
        return None
    by_row = repeats.weights, leaf.row_squares(repeats.statistics)
    return _SharedVariance(leaf.shape, leaf.rate, by_row)


def _family(score: Score, statistics: Statistics, total_weight: float) -> _Family:
    sums, constants = statistics.add(score.sums), np.array(score.constants, np.float64)
    tabulated = np.empty((0, 0))
    is_whole = score.family in ("mean", "classes") and np.all(sums.units[:1] == 1)
    if is_whole and total_weight < _MOST_TABULATED:
        weights, prior = np.arange(int(1.25 * total_weight) + 2), constants[0]
        if score.family == "mean":
            widened = np.maximum(weights + prior, 1e-300)
            tabulated = np.array(
                [np.log(prior / widened) / 2 if prior else 0 * weights, 0.5 / widened]
            )
        elif np.all(sums.units == 1):
            priors = prior * np.array([[1], [len(score.sums)]])
            tabulated = gammaln(weights + priors) if prior else xlogy(weights, weights) + priors
    return _Family(score.family, sums, constants, tabulated)


def _native(value: Any) -> Any:
    if isinstance(value, Reading):
        return layout.Reading(n=len(value.at), at=value.at, units=value.units)
    if not isinstance(value, _Family):
        return value
    return layout.Family(
        kind=FAMILIES.index(value.name),
        sums=_native(value.sums),
        constants=value.constants,
        n_tabulated=value.tabulated.shape[1],
        tabulated=value.tabulated,
    )
