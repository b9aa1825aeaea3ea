"""The distinct rows' columns, as a search reads them: in codes, and in bins of a byte."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bcart_jax._data import TrainingData
from bcart_jax._model.constraints import typical_code
from bcart_jax._model.problem import Problem
from bcart_jax._search.short.drafts import Split
from bcart_jax._search.short.ranks import Ranks
from bcart_jax._tree.arrays import Tree, to_splits

_BLOCK_ROWS = 1 << 14  # which are turned from columns into rows within the cache


@dataclass(frozen=True, eq=False)
class Columns:
    codes: NDArray[np.unsignedinteger]  # [columns, rows]
    bins: NDArray[np.uint8]  # [rows, columns that are split on and fit a byte]
    fields: dict[str, NDArray[Any]]  # by column, as in `layout.Column`
    bin_bits: int
    top: dict[int, Split]  # the splits that the user fixed, by position

    @classmethod
    def of(cls, problem: Problem, ranks: Ranks, bin_bits: int) -> Self:
        """A scan tries fewer than `2 ** bin_bits` cuts of a column at once."""
        data, rules, n_codes = problem.data, problem.model.rules, ranks.n_codes
        categorical, has_missing, log_prior, n_cuts = (
            each[: len(n_codes)]
            for each in (rules.categorical, rules.has_missing, rules.log_prior, rules.n_bins)
        )
        shift = np.frexp((n_codes - 1) // (2**bin_bits - 1))[1] * ~categorical
        n_bins = ((n_codes - 1) >> shift) + 1
        in_bytes = np.flatnonzero((n_bins < 256) & (log_prior > -np.inf))
        byte = np.full(len(n_codes), -1)
        byte[in_bytes] = np.arange(len(in_bytes))

        codes = ranks.codes
        bins = np.empty((codes.shape[1], len(in_bytes)), np.uint8)
        shifts, missing, last = (
            each[in_bytes, None].astype(codes.dtype) for each in (shift, n_codes, n_bins)
        )
        for start in range(0, len(bins), _BLOCK_ROWS):
            block = codes[in_bytes, start : start + _BLOCK_ROWS]
            bins[start : start + _BLOCK_ROWS] = np.where(block == missing, last, block >> shifts).T

        stand_ins = [
            typical_code(column, ranks.of_column(at), data.weights) if problem.is_monotone else 0
            for at, column in enumerate(data.schema.columns)
        ]
        fields = {
            "n_codes": n_codes,
            "categorical": categorical,
            "has_missing": has_missing,
            "shift": shift,
            "n_bins": n_bins,
            "byte": byte,
            "direction": np.array([column.direction for column in data.schema.columns]),
            "stand_in": np.array(stand_ins),
            "log_prior": log_prior,
            "log_density": np.log(np.maximum(n_cuts, 1) / np.maximum(n_codes, 1)),
        }
        top = splits_among_ranks(problem.top, data, ranks) if problem.top else {}
        return cls(codes, bins, fields, bin_bits, top)

    def without(self, barred: Collection[int]) -> Self:
        """Those columns are then never split on, and so have no place among the bins."""
        if not barred:
            return self
        log_prior, byte = self.fields["log_prior"].copy(), self.fields["byte"].copy()
        log_prior[list(barred)], byte[list(barred)] = -np.inf, -1
        bins = self.bins.take(byte[byte >= 0], axis=1)
        byte[byte >= 0] = np.arange(bins.shape[1])
        return replace(self, bins=bins, fields=self.fields | {"log_prior": log_prior, "byte": byte})


def splits_among_ranks(tree: Tree, data: TrainingData, ranks: Ranks) -> dict[int, Split]:
    return {
        position: Split(
            int(rule.column),
            ranks.rank_of(data, int(rule.column), int(rule.cut)),
            int(rule.missing_left),
            tuple(rule.subset.view(np.int32).tolist()),
        )
        for position, rule in to_splits(tree).items()
    }
