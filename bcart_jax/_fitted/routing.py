"""Where rows end in each tree of a batch. `cpp/fitted/routing.cc` sends them down."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float32
from numpy.typing import NDArray

from bcart_jax._arrays import AnyArray
from bcart_jax._data import Column
from bcart_jax._model.settings import one_of
from bcart_jax._native.library import call
from bcart_jax._native.structures import Structure, structure
from bcart_jax._tree.arrays import Tree, resize_axis
from bcart_jax._tree.rules import Rule

MISSING_STRATEGIES = ("learned", "surrogate", "stop")
_Rules = structure("tests:* subsets:* words:i")
_Batch = structure(
    "codes:* stride:i n_bins:* strategy:i rules:Rules stand_ins:Rules n_ranks:i is_flipped:* "
    "exists:*",
    Rules=_Rules,
)


class Surrogates(NamedTuple):
    """Stand-ins for each split, as `[..., slot, rank]`, the best first."""

    rules: Rule
    flipped: Bool[AnyArray, "*batch slots ranks"]  # the rows for which the rule holds go right
    agreement: Float32[AnyArray, "*batch slots ranks"]  # the share of rows sent alike; 0 for none


def check_strategy(missing: str, columns: Sequence[Column]) -> None:
    if missing != "learned" and any(column.direction for column in columns):
        raise ValueError(
            f"missing={missing!r} could break monotonic_cst for a row with a missing value. Use "
            '"learned", or fill in the gaps before predicting.'
        )


class Router:
    def __init__(
        self, columns: Sequence[Column], trees: Tree, missing: str, surrogates: Surrogates | None
    ) -> None:
        one_of(missing, MISSING_STRATEGIES, "strategy for missing values")
        check_strategy(missing, columns)
        used = [trees.rules.column[trees.positions > 0]]
        self._fields = {
            "n_bins": np.array([column.n_bins for column in columns], np.int64),
            "strategy": MISSING_STRATEGIES.index(missing),
            "rules": _listed(trees.rules),
        }
        if missing == "surrogate":
            if surrogates is None:
                raise ValueError('No surrogate splits were fitted. Fit with missing="surrogate".')
            test, subset, flipped, agreement = (
                resize_axis(each, trees.padding, 1) for each in (*surrogates.rules, *surrogates[1:])
            )
            self._fields |= {"stand_ins": _listed(Rule(test, subset)), "n_ranks": test.shape[-1]}
            self._fields |= {"is_flipped": flipped, "exists": agreement > 0}
            used.append(Rule(test, subset).column[agreement > 0])
        for position in np.flatnonzero(np.bincount(np.concatenate(used))).tolist():
            columns[position].check_can_split()
        self._positions = np.ascontiguousarray(trees.positions, np.uint32)
        self._n_leaves = np.ascontiguousarray(trees.n_leaves, np.int32)

    def ends(self, codes: np.ndarray) -> NDArray[np.uint16]:
        """`[tree, rows]`: the node at which each row ends."""
        codes = np.ascontiguousarray(codes, np.uint16)
        n_rows, positions = codes.shape[1], self._positions
        batch = _Batch(codes=codes, stride=n_rows, **self._fields)
        ends = np.zeros((len(positions), n_rows), np.uint16)
        call("bcart_route", batch, n_rows, *positions.shape, positions, self._n_leaves, ends)
        return ends


def overlap(
    first: NDArray[np.integer], second: NDArray[np.integer], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """`[..., first's leaf, second's leaf]`: the weight that they share, from the rows' leaves."""
    first, second = (np.ascontiguousarray(each, np.int32) for each in (first, second))
    shape = int(first.max()) + 1, int(second.max(initial=0)) + 1
    shared, weights = np.zeros(second.shape[:-1] + shape), np.ascontiguousarray(weights, float)
    sizes = len(first), second.size // len(first), *shape
    call("bcart_overlap", *sizes, first, second, weights, shared)
    return shared


def _listed(rules: Rule) -> Structure:
    tests, subsets = (np.ascontiguousarray(each, np.uint32) for each in rules)
    return _Rules(tests=tests, subsets=subsets, words=subsets.shape[-1])
