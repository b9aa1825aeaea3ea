"""The odds that something varies, or that a split is real: sums over every rule, against none."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray
from scipy.special import expit, logsumexp

from bcart_jax._data import Column, TrainingData
from bcart_jax._data.design import totals_by
from bcart_jax._effects.cross_fitting import Floats
from bcart_jax._fitted import FittedTree
from bcart_jax._model.given_splits import rows_by_node
from bcart_jax._tree.arrays import to_splits
from bcart_jax._tree.rules import Rule, goes_left

LEAST_ODDS = 3.0  # for a subgroup to be shown
FALSE_RATE = 0.05  # the most often that a constant effect may reach the odds that are asked for
_FLIPS = 199
_MOST_FLIPPED = 200_000  # With more independent rows, chance all but never reaches such odds.
_MOST_SUBSETS = 512  # of a column's levels. Beyond, a uniform sample stands for them all
_BATCH_CELLS = 1 << 22

Rows = NDArray[np.intp]


class Splits:
    """Every rule of the model at the root."""

    def __init__(self, data: TrainingData, rng: np.random.Generator) -> None:
        self.data, sides = data, [_left_sides(column, rng) for column in data.schema.columns]
        self.columns = np.repeat(np.arange(len(sides)), [len(each) for each in sides])
        self._bins_by_rule = scipy.sparse.block_diag(
            [scipy.sparse.csr_array(each) for each in sides], "csr"
        )
        self._kept = list(self._blocks(data.codes)) if data.codes.size <= 4 * _BATCH_CELLS else None

    def sums(self, values: NDArray[Any], among: Rows | None = None) -> Floats:
        """`[side, ..., rule]`, from `[..., row]`."""
        blocks = self._kept or self._blocks(self.data.codes)
        if among is not None:
            blocks, values = self._blocks(self.data.codes[:, among]), values[..., among]
        flat = values.reshape(-1, values.shape[-1])
        by_bin = sum(block @ flat[:, rows].T for rows, block in blocks)
        left = (self._bins_by_rule @ by_bin).T.reshape(*values.shape[:-1], len(self.columns))
        return np.stack([left, values.sum(axis=-1)[..., None] - left])

    def by_column(self, values: Floats) -> Floats:
        """For each rule, the total over its column's rules."""
        return totals_by(self.columns, values)[self.columns]

    def _blocks(self, codes: NDArray[np.uint16]) -> Iterator[tuple[slice, Any]]:
        """Some rows, and the bins that they are in."""
        widths = np.array([column.n_bins + 1 for column in self.data.schema.columns], np.int32)
        size, firsts = max(1, _BATCH_CELLS // len(widths)), widths.cumsum(dtype="i4") - widths
        for start in range(0, codes.shape[1], size):
            bins = np.minimum(codes[:, start : start + size].T, widths - 1) + firsts
            parts = (
                np.ones(bins.size),
                bins.ravel(),
                np.arange(len(bins) + 1, dtype="i4") * len(widths),
            )
            yield (
                slice(start, start + size),
                scipy.sparse.csc_array(parts, (widths.sum(), len(bins))),
            )


class Odds:
    """Of two leaves against one, from `[contrast, row]` as `EffectLeaf` has them.

    `members` is `[arm, row]`, and a rule must leave `least` of each on both sides.
    """

    def __init__(
        self,
        splits: Splits,
        information: Floats,
        departure: Floats,
        rng: np.random.Generator,
        members: NDArray[np.bool_],
        least: int,
        marks_down: bool = True,
    ) -> None:
        self.splits, self._members, self._least = splits, members, least
        self._information, self._departure = information, departure
        self._by_side = splits.sums(information)
        self._log_priors = self._log_priors_of(splits.sums(members))
        self.is_any_allowed = bool(np.isfinite(self._log_priors).any())
        self.design_effects = np.ones(len(splits.data.codes))  # by column
        self.discount = 0.0  # of the log odds, where chance reaches higher ones than it should
        is_grouped = splits.data.design.clusters is not None
        marks_down &= is_grouped or splits.data.n_rows <= _MOST_FLIPPED
        if not self.is_any_allowed or not (is_grouped or marks_down):
            return
        flipped = np.concatenate(list(self._flipped(rng)), axis=1)
        if is_grouped:
            variance = (self._by_side.prod(axis=0) / self._by_side.sum(axis=0)).clip(1e-300)
            ratios, priors = (
                (flipped[0] ** 2 / variance).mean(axis=(0, 1)),
                np.exp(self._log_priors),
            )
            totals = splits.by_column(np.where(priors > 0, ratios, 0) * priors)
            self.design_effects[splits.columns] = (
                totals / splits.by_column(priors).clip(1e-300)
            ).clip(1)
        if marks_down:
            by_chance = _total(self._log_priors + self._log_ratios(self._by_side, flipped))
            exceeded = np.sort(by_chance)[-round(FALSE_RATE * (_FLIPS + 1))]
            self.discount = max(0.0, float(exceeded) - math.log(LEAST_ODDS))

    def log_weights(self, shifts: Floats | float = 0.0) -> Floats:
        """By rule, with so much added to the rows' departures."""
        sums = self.splits.sums(self._centred(self._departure + shifts))
        return self._log_priors + self._log_ratios(self._by_side, sums)

    def log_odds(self, shifts: Floats | float = 0.0) -> float:
        return float(_total(self.log_weights(shifts)))

    def log_odds_in(self, counts: Floats) -> float:
        """In a sample that holds each row so often."""
        parts = self._members, self._information, self._departure
        members, information, departure = (self.splits.sums(each * counts) for each in parts)
        return float(
            _total(self._log_priors_of(members) + self._log_ratios(information, departure))
        )

    def chances_of_splits(
        self, tree: FittedTree, codes: NDArray[np.uint16], twins: NDArray[np.bool_]
    ) -> Floats:
        """By slot. `codes` have the tree's own cuts, and `twins` is `[slot, column]`."""
        rules = to_splits(tree.tree)
        rows, slots = (
            rows_by_node(rules, codes),
            zip(tree.tree.positions.tolist(), twins, strict=False),
        )
        return np.array(
            [self.chance_of_split(rules, at, rows[at], codes, own) for at, own in slots]
        )

    def chance_of_split(
        self,
        rules: Mapping[int, Rule],
        position: int,
        rows: Rows,
        codes: NDArray[np.uint16],
        twins: NDArray[np.bool_],
    ) -> float:
        """That its column or a twin divides a node's rows, and not another or none, from even odds.

        The rest of the tree stays as it is, so another order of the same splits is no rival.
        """
        splits, rule, parts = self.splits, rules[position], (self._information, self._departure)
        # The node's own rule comes last, since its cut may lie between those of the model.
        of_rule = np.append(splits.columns, rule.column)
        priors = self._log_priors_of(splits.sums(self._members, rows))
        priors = np.append(priors, -math.log(len(of_rule)))

        def scores(at: int, rows: Rows) -> Floats:
            """`[3, term, contrast, rule]`: of a subtree given the left rows, the right, or all."""
            if at in rules:
                left = goes_left(rules[at], codes[rules[at].column, rows])
                return scores(2 * at, rows[left]) + scores(2 * at + 1, rows[~left])
            if not len(rows):
                return np.zeros((3, 3, len(self._information), len(of_rule)))
            left, sums = goes_left(rule, codes[rule.column, rows]), []
            for values in parts:
                own = np.array([values[:, rows[side]].sum(axis=1) for side in (left, ~left)])
                sides = np.dstack([splits.sums(values, rows), own]) / self.design_effects[of_rule]
                sums.append(np.array([*sides, sides.sum(axis=0)]))
            return np.stack(_terms(*sums), axis=1)

        first, second = scores(2 * position, rows), scores(2 * position + 1, rows)
        one_way, other_way, *unsplit = (
            _log_likelihood(*each).sum(axis=0)
            for each in (first[0] + second[1], first[1] + second[0], first[2], second[2])
        )
        weights = np.logaddexp(one_way, other_way) - math.log(2) - np.max(unsplit, axis=0)
        weights += priors - self.discount
        is_own = twins[splits.columns] | (splits.columns == rule.column)
        own = max(float(_total(weights[:-1][is_own])), weights[-1])
        return float(expit(own - np.logaddexp(0, _total(weights[:-1][~is_own]))))

    def _log_priors_of(self, members: Floats) -> Floats:
        """Columns are equally likely, and within one the more even rules are the likelier."""
        evenness = members.sum(axis=1).prod(axis=0) * (members >= self._least).all(axis=(0, 1))
        priors = evenness / self.splits.by_column(evenness).clip(1e-300)
        with np.errstate(divide="ignore"):
            return np.log(priors / (priors.sum() or 1))

    def _log_ratios(self, information: Floats, departure: Floats) -> Floats:
        """`[..., rule]`, from `[side, contrast, rule]` and `[side, ..., contrast, rule]`."""
        factors = self.design_effects[self.splits.columns]
        information = information[:, None] if departure.ndim > information.ndim else information
        return log_ratio(information / factors, departure / factors).sum(axis=-2)

    def _flipped(self, rng: np.random.Generator) -> Iterator[Floats]:
        """With each group's sign drawn at random nothing varies, and the noise is still its own."""
        design, departure = self.splits.data.design, self._departure
        units = np.arange(departure.shape[1]) if design.clusters is None else design.clusters
        size = max(1, _BATCH_CELLS // departure.size)
        for flips in np.diff([*range(0, _FLIPS, size), _FLIPS]):
            signs = rng.integers(2, size=(flips, 1, units.max() + 1), dtype=np.int8) * 2 - 1
            yield self.splits.sums(self._centred(departure * signs[..., units]))

    def _centred(self, departure: Floats) -> Floats:
        common = departure.sum(axis=-1) / self._information.sum(axis=-1)
        return departure - self._information * common[..., None]


def column_that_predicts(
    splits: Splits, errors: Floats, variances: Floats, odds: float, rng: np.random.Generator
) -> int | None:
    """If `[kind, row]` of mean 0 show such odds of varying, which chance does once in so many."""
    unit = np.sqrt(variances.mean(axis=1, keepdims=True)) * 4  # A prior spread of a quarter.
    information, everyone = (
        (2 * variances + errors**2) / 3 / unit**2,
        np.ones_like(errors[:1], bool),
    )
    found = Odds(splits, information, errors / unit, rng, everyone, 1, marks_down=False)
    weights = found.log_weights()
    return int(splits.columns[weights.argmax()]) if _total(weights) > math.log(odds) else None


def log_ratio(information: Floats, departures: Floats) -> Floats:
    """The likelihood of leaves `[leaf, ...]`, over that of their rows as one leaf."""
    together = _terms(information.sum(axis=0), departures.sum(axis=0))
    apart = [each.sum(axis=0) for each in _terms(information, departures)]
    return _log_likelihood(*apart) - _log_likelihood(*together)


def _terms(information: Floats, departure: Floats) -> tuple[Floats, Floats, Floats]:
    """They add up over leaves: one's own log likelihood, and what it tells of the common effect."""
    left = departure / (1 + information)
    return (departure * left - np.log1p(information)) / 2, left, information / (1 + information)


def _log_likelihood(own: Floats, departure: Floats, information: Floats) -> Floats:
    """The common effect has a flat prior. Fixing it at its estimate would favour more leaves."""
    information = information.clip(1e-300)
    return own + (departure**2 / information - np.log(information)) / 2


def _total(log_weights: Floats) -> Floats:
    if not log_weights.shape[-1]:
        return np.full(log_weights.shape[:-1], -np.inf)
    return logsumexp(log_weights, axis=-1)


def _left_sides(column: Column, rng: np.random.Generator) -> NDArray[np.bool_]:
    """`[rule, bin]`: whether it goes left. The last bin holds missing values."""
    width = column.n_bins + 1
    if not column.categorical:
        below = np.tri(column.n_bins, width, dtype=bool)
        with_missing = below[:-1] | (np.arange(width) == width - 1)
        return np.vstack([below, with_missing]) if column.has_missing else below[:-1]
    free = column.n_bins + column.has_missing - 1
    if 2**free <= _MOST_SUBSETS:
        chosen = np.arange(1, 2**free)[:, None] >> np.arange(free) & 1
    else:
        chosen = rng.integers(2, size=(_MOST_SUBSETS, free))
    return np.pad(chosen, ((0, 0), (0, width - free))).astype(bool)
