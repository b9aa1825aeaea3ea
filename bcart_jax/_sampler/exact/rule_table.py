"""Every rule that a table offers, and where each one sends each distinct row."""

from typing import NamedTuple

import numpy as np

from bcart_jax._data import MISSING, Column
from bcart_jax._model.problem import Problem, in_units
from bcart_jax._model.rule_prior import count_rules
from bcart_jax._sampler.exact.limits import MOST_RULE_TABLE, MOST_RULES, check_size
from bcart_jax._tree.arrays import take
from bcart_jax._tree.rules import Rule, goes_left, make_rule


class CellRoutes(NamedTuple):
    """A cell is a group of rows with the same codes, which no rule can part."""

    rules: Rule  # [rule], by column and then by cut
    left: np.ndarray  # float64[cell, rule]: 1 where the cell goes left, else 0
    sums: np.ndarray  # float64[statistic, cell], in units
    tags: np.ndarray  # float64[3, cell]: the integer weight, and two random 32-bit numbers


def rule_table(problem: Problem) -> CellRoutes:
    columns = problem.data.schema.columns
    has_rules = np.isfinite(problem.model.rules.log_prior[: len(columns)])
    used = np.flatnonzero(has_rules & (problem.most_leaves > 1))
    n_rules = sum(count_rules(columns[index]) for index in used)
    check_size(n_rules, MOST_RULES, f"its columns have more than {MOST_RULES:,} rules")

    first_rows, cell_of_row = _cells(problem.data.codes, used)
    n_cells = len(first_rows)
    cause = f"it has {n_cells:,} distinct rows and {n_rules:,} rules"
    check_size(n_cells * n_rules, MOST_RULE_TABLE, cause)
    sums = np.zeros((n_cells, problem.statistics.shape[1]), np.int64)
    np.add.at(sums, cell_of_row, problem.statistics)

    rules = Rule(
        np.zeros(n_rules, np.uint32), np.zeros((n_rules, problem.model.rules.words), np.uint32)
    )
    left, end = np.zeros((n_cells, n_rules)), 0
    for index in used:
        own = slice(end, end := end + count_rules(columns[index]))
        cut, missing_left, subset = _column_rules(columns[index])
        rules.test[own] = make_rule(index, cut, missing_left, None).test
        rules.subset[own, :1] = subset[:, None]
        left[:, own] = goes_left(take(rules, own), problem.data.codes[index, first_rows][None]).T
    tags = np.vstack([sums[:, 0], np.random.default_rng(0).integers(1 << 32, size=(2, n_cells))])
    return CellRoutes(rules, left, in_units(problem.model, sums.T), tags.astype(np.float64))


def _cells(codes: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's first row, and each row's cell."""
    rng, keys = np.random.default_rng(0), np.zeros(codes.shape[1], np.uint64)
    for column in columns:
        keys += rng.integers(1 << 64, size=MISSING + 1, dtype=np.uint64)[codes[column]]
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def _column_rules(column: Column) -> tuple[np.ndarray, ...]:
    """By rule: the cut, the side for missing values and the subset."""
    number = np.arange(count_rules(column))
    if column.categorical:
        subset = 2 * number + 1
        return np.zeros_like(number), subset >> column.n_bins, subset
    return *np.divmod(number, 2 if column.has_missing else 1), np.zeros_like(number)
