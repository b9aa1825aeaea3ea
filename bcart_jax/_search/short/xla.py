"""The search's jobs in XLA: for a GPU, an install without a compiler, and every leaf model."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from bcart_jax._search.short import xla_jobs
from bcart_jax._search.short.arrays import COLUMN, DEPTH, END, IDLE, SAMPLE, ZOOM, Table, pack_job
from bcart_jax._search.short.drafts import SUBSET_START
from bcart_jax._search.short.jobs import DENSE, DENSE_BITS, EVERY_COLUMN, RANKED, Refit
from bcart_jax._search.short.row_passes import XLA_PASSES, RowPasses
from bcart_jax._search.short.space import Space
from bcart_jax._tree.padding import power_of_two
from bcart_jax._tree.rules import WORD_BITS

# A batch's limits: its jobs, and those times the numbers that each has for its rows and its bins.
_MOST_JOBS = {"cpu": 8, "gpu": 512}
_ROW_CELLS = {"cpu": 1 << 16, "gpu": 1 << 26}
_BIN_CELLS = 1 << 24


class Xla:
    def __init__(self, space: Space, device: jax.Device, passes: RowPasses = XLA_PASSES) -> None:
        self.name = passes.name
        with jax.enable_x64():
            self._table = jax.device_put(Table.of(space), device)
        n_bins = min(space.n_bins, max(16, power_of_two(space.ranks.n_codes.max())))
        self._form = xla_jobs.Form(passes, n_bins, space.zoom_bits, space.by_error)
        self._most_leaves = max(8, power_of_two(space.problem.most_leaves))
        self._pack = functools.partial(
            pack_job, n_nodes=4 * self._most_leaves, rule_size=SUBSET_START + space.words
        )
        self._columns, self._n_levels = space.usable_columns, space.words * WORD_BITS
        self._categorical = space.categorical.tolist()
        n_rows, self._n_statistics = self._table.rows.statistics.shape
        kind = "cpu" if device.platform == "cpu" else "gpu"
        # The kernel keeps nothing for each row, but a batch should still end soon.
        row_cells = n_rows * (self._n_statistics if passes is XLA_PASSES else 1)
        self._batch = min(power_of_two(_ROW_CELLS[kind] // row_cells), _MOST_JOBS[kind])

    def evaluate(self, jobs: Sequence[bytes]) -> list[list[float]]:
        packed = np.array([self._pack(job) for job in jobs])
        (terms,) = self._map(functools.partial(xla_jobs.evaluate, self._form), packed, self._batch)
        roots = packed[:, 0, DEPTH] + 1
        return [own[root:].ravel().tolist() for own, root in zip(terms, roots, strict=True)]

    def refit(self, jobs: Sequence[bytes]) -> list[Refit]:
        """Each column of each job is one item, and items of one kind share a program."""
        packed = np.array([self._pack(job) for job in jobs])
        kinds: dict[tuple[int, int, bool], list[tuple[int, int]]] = {}
        for index, header in enumerate(packed[:, 0].tolist()):
            root = header[DEPTH] + 1
            n_leaves = 2 if packed[index, 1 + root, END] - root == 3 else self._most_leaves + 1
            extra_bits = DENSE_BITS * (header[ZOOM] == DENSE)
            for column in self._columns if header[COLUMN] == EVERY_COLUMN else [header[COLUMN]]:
                kind = n_leaves, extra_bits, self._categorical[column]
                kinds.setdefault(kind, []).append((index, column))
        found: list[list[tuple[float, int, bytes]]] = [[] for _ in jobs]
        for (n_leaves, extra_bits, categorical), items in kinds.items():
            form = self._form._replace(n_leaves=n_leaves, extra_bits=extra_bits)
            n_bins = self._n_levels if categorical else form.n_bins << extra_bits
            room = power_of_two(_BIN_CELLS // (n_bins * n_leaves * self._n_statistics))
            indexes, columns = np.transpose(items)
            own = packed[indexes]
            own[:, 0, COLUMN] = columns
            work = functools.partial(xla_jobs.refit, form, categorical)
            gains, rules = self._map(work, own, min(self._batch, room))
            for (index, column), gain, rule in zip(items, gains.tolist(), rules, strict=True):
                if gain > -math.inf:
                    found[index].append((-gain, column, rule.tobytes()))
        return [_best_of(sorted(by_column)) for by_column in found]

    def _map(
        self, work: Callable[..., Any], packed: NDArray[np.int32], batch: int
    ) -> list[NDArray[Any]]:
        n_jobs = len(packed)
        padded = packed[np.arange(n_jobs + -n_jobs % batch).clip(max=n_jobs - 1)]
        padded[n_jobs:, 0, SAMPLE] = IDLE
        with jax.enable_x64():
            parts = [
                work(self._table, part) for part in padded.reshape(-1, batch, *padded.shape[1:])
            ]
        return [np.concatenate(part)[:n_jobs] for part in zip(*jax.device_get(parts), strict=True)]


def _best_of(ranked: list[tuple[float, int, bytes]]) -> Refit:
    columns = (*(column for _, column, _ in ranked), *[-1] * RANKED)[:RANKED]
    return Refit(-ranked[0][0], ranked[0][2], columns) if ranked else Refit(-math.inf, b"", columns)
