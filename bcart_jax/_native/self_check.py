"""Before its first use in a process, the CUDA pass must match XLA on a small table."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bcart_jax._data import MISSING
from bcart_jax._native import cuda, xla
from bcart_jax._native.state import PackedRows, RowState
from bcart_jax._tree.arrays import Tree, from_splits, stack, take
from bcart_jax._tree.rules import Rule, make_rule

_N_BINS = np.array([200, 9, 5])  # the last column is categorical
_ROW_COUNTS = 256, 32_768  # for one block, and for several


def cuda_matches_xla(device: jax.Device, compiler_options: dict[str, Any]) -> bool:
    tables = [random_rows(n_rows) for n_rows in _ROW_COUNTS]
    with jax.enable_x64(), jax.default_device(device):
        return bool(jax.jit(_all_match, compiler_options=compiler_options)(tables, *edits()))


def random_rows(n_rows: int) -> PackedRows:
    rng = np.random.default_rng(0)
    codes = rng.integers(_N_BINS[:, None], size=(len(_N_BINS), n_rows)).astype(np.uint16)
    codes[rng.random(codes.shape) < 0.1] = MISSING
    statistics = rng.integers([1, -(2**44)], [4, 2**44], (n_rows, 2))
    limits, categorical = np.array([n_rows, 2, 1], np.int64), np.array([False, False, True])
    return cuda.with_bands(
        PackedRows(codes, statistics, categorical, limits, (), "xla", 0), _N_BINS
    )


def edits() -> tuple[Tree, Tree, np.ndarray]:
    """A tree, then four proposals and their nodes. The last leaves a leaf empty."""

    def rule(column: int, cut: int, missing_left: bool, levels: int = 0) -> Rule:
        return make_rule(np.int64(column), cut, missing_left, np.array([levels], np.uint32))

    first = {1: rule(0, 99, True), 2: rule(2, 0, False, 0b1001), 3: rule(1, 3, False)}
    changes = {
        1: rule(0, 80, False),
        5: rule(1, 4, True),
        6: rule(0, 150, True),
        7: rule(1, 2, False),
    }
    proposals = stack([from_splits(first | {node: new}, 16, 1) for node, new in changes.items()])
    return from_splits(first, 16, 1), proposals, np.array(list(changes), np.uint32)


def _all_match(tables: list[PackedRows], first: Tree, proposals: Tree, nodes: Array) -> Array:
    # XLA takes the first tree and the proposals together, so that its pass compiles once.
    trees = jax.tree.map(lambda one, many: jnp.concatenate([one[None], many]), first, proposals)

    def matches(rows: PackedRows) -> Array:
        right = jax.vmap(xla.propose, (None, 0, None))(rows, trees, jnp.uint32(1))
        state = RowState(take(right, 0), first.n_leaves, ())

        def propose(turn: Array, found: Array) -> Array:
            # A branch, within a loop of unknown length, as in the sampler.
            own = lax.cond(turn % 2 == 0, jnp.zeros_like, lambda same: same, nodes)
            return found + jax.vmap(cuda.propose, (None, None, 0, 0))(rows, state, proposals, own)

        found = lax.fori_loop(0, first.n_leaves, propose, jnp.zeros_like(right[1:]))
        return jnp.array_equal(found, first.n_leaves // 2 * right[1:])

    return jnp.stack([matches(rows) for rows in tables]).all()
