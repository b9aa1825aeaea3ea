"""The training rows as the row pass holds them, and what each chain remembers of them."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PackedRows:
    """Padded rows have no weight, and padded columns no rules."""

    codes: Any  # uint16[columns, rows]
    statistics: Any  # int64[rows, statistics]
    categorical: Any  # bool[columns]
    # int64: the row count, a leaf's least weight, the fewest rows that reach it, and a digest of
    # the table, under which the C++ kernel remembers its leaves' sums
    limits: Any
    bitsets: tuple[Any, ...]  # the fields of `Bitsets` in cpp/, or the bands of the CUDA form
    form: str = field(metadata={"static": True})  # "xla", "bitset", "grouped" or "cuda"
    instruction_set: int = field(metadata={"static": True})
    whole_sweeps: bool = field(default=False, metadata={"static": True})  # may run in the kernel

    @property
    def is_on_cpp(self) -> bool:
        return self.form in ("bitset", "grouped")


class RowState(NamedTuple):
    """One chain's cache, which follows from its tree alone."""

    sums: Any  # int64[statistics, padding], the leaves from left to right
    n_leaves: Any
    grouping: tuple[Any, ...]  # only in the grouped form: the rows by leaf, and each leaf's start
