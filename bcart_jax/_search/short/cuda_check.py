"""A card's kernel serves the search only if it matches XLA on a small table."""

import functools
import warnings
from typing import Any

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from bcart_jax._native import library
from bcart_jax._search.short.arrays import IDLE, Job, SampledRows, pack_job
from bcart_jax._search.short.cuda import CUDA_PASSES
from bcart_jax._search.short.drafts import LEAF, LEFT, RIGHT, SUBSET_START, Draft, join, pack_rule
from bcart_jax._search.short.jobs import HEADER
from bcart_jax._search.short.row_passes import XLA_PASSES, Bins, RowPasses

_N_ROWS = 16_384  # for two blocks a job
_N_CODES = np.array([5000, 9, 40], np.int32)  # the last column is categorical
_WORDS, _N_JOBS, _MOST_LEAVES = 2, 12, 12

Case = tuple[SampledRows, NDArray[np.int32], Bins]


def passes_on(device: jax.Device) -> RowPasses:
    if device.platform != "gpu" or library.library_for("gpu") is None:
        return XLA_PASSES
    if fault := fault_on(device):
        warnings.warn(
            f"The CUDA kernel's passes for the short tree {fault}, so the slower ones in XLA run.",
            stacklevel=1,
        )
    return XLA_PASSES if fault else CUDA_PASSES


@functools.cache
def fault_on(device: jax.Device) -> str:
    case = random_case(_N_ROWS)
    expected = answers(XLA_PASSES, case, "cpu")
    try:
        found = answers(CUDA_PASSES, case, device)
    except RuntimeError as error:
        return f"fail ({error})"
    return "" if all(map(np.array_equal, found, expected)) else "do not give XLA's sums"


def answers(passes: RowPasses, case: Case, device: Any) -> list[NDArray[Any]]:
    with jax.enable_x64(), jax.default_device(device):
        return jax.device_get(_answers(passes, *case))


@functools.partial(jax.jit, static_argnums=0)
@functools.partial(jax.vmap, in_axes=(None, None, 0, 0))
def _answers(passes: RowPasses, rows: SampledRows, packed: Array, bins: Bins) -> list[Array]:
    """The cells of the first histogram fit in shared memory, and not all of the second's do."""
    job = Job.of(packed)
    cells = (passes.histogram(rows, job, bins, *shape) for shape in ((64, 1), (256, _MOST_LEAVES)))
    return [*passes.visit(rows, job), *cells]


def random_case(n_rows: int, n_statistics: int = 3, seed: int = 0) -> Case:
    """Jobs of many shapes and depths, the last of which is idle."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(_N_CODES[:, None], size=(len(_N_CODES), n_rows), dtype=np.int32)
    rows = SampledRows._make(
        [
            np.where(rng.random(codes.shape) < 0.1, _N_CODES[:, None], codes),
            _N_CODES,
            np.array([False, False, True]),
            rng.poisson(size=(2, n_rows)).astype(np.int32),
            rng.integers(-(2**40), 2**40, (n_rows, n_statistics)),
        ]
    )

    def rule() -> bytes:
        column = rng.choice(len(_N_CODES))
        return pack_rule(column, rng.choice(_N_CODES[column]), rng.choice(2), rng.bytes(4 * _WORDS))

    def tree(n_leaves: int) -> Draft:
        if n_leaves == 1:
            return LEAF
        on_the_left = int(rng.integers(1, n_leaves))
        return join(rule(), tree(on_the_left), tree(n_leaves - on_the_left))

    def job(index: int) -> bytes:
        sample, depth = IDLE if index == _N_JOBS - 1 else index % 2, index // 4
        path = b"".join(rule() + (LEFT, RIGHT)[rng.choice(2)] for _ in range(depth))
        header = HEADER.pack(0.0, sample, depth, index % len(_N_CODES), 0)
        return header + path + tree(max(2, _MOST_LEAVES - index)).code

    jobs = [
        pack_job(job(index), 4 * _MOST_LEAVES, SUBSET_START + _WORDS) for index in range(_N_JOBS)
    ]
    bins = Bins._make(rng.integers([[-9], [0]], [[9], [5]], (2, _N_JOBS), np.int32))
    return rows, np.array(jobs), bins
