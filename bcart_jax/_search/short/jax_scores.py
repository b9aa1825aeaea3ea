"""Scores leaves that have no family in C++, a batch at a time, by their own code in JAX."""

import ctypes
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcart_jax._host import on_host
from bcart_jax._model.leaves import LeafModel
from bcart_jax._search.short.samples import Floats

SCORE = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p
)
_BATCHES = 16, 512  # Each size is a program to compile.


class JaxScores:
    def __init__(self, leaf: LeafModel, slopes: tuple[float, ...], n_sums: int) -> None:
        with on_host():
            self._leaf, self._slopes = jax.device_put((leaf, np.array(slopes)))
        self._n_sums, self._has_gain = n_sums, leaf.shared_precision is not None

    def __call__(self, sums: int, stride: int, n_leaves: int, scores: int, gains: int) -> None:
        given = array_at(sums, (self._n_sums, stride), np.float64)[:, :n_leaves]
        size = _BATCHES[n_leaves > 4 * _BATCHES[0]]
        # Leaves that score their rows on the host skip those that are all zero.
        padded = np.zeros((self._n_sums, n_leaves + -n_leaves % size))
        padded[:, :n_leaves] = given
        with on_host():
            parts = [
                _terms(self._leaf, self._slopes, padded[:, start : start + size], self._has_gain)
                for start in range(0, n_leaves, size)
            ]
        found = np.concatenate(parts, axis=1)[:, :n_leaves]
        for address, values in zip((scores, gains), found, strict=True):
            array_at(address, (n_leaves,), np.float64)[:] = values


def _unjitted_terms(leaf: LeafModel, slopes: Array, sums: Array, has_gain: bool) -> Array:
    terms = leaf.terms(sums)
    if has_gain:
        return jnp.stack([terms[0], terms[1] / 2])
    score = sum(slopes[at] * term for at, term in enumerate(terms[: len(slopes)]))
    return jnp.stack([score, jnp.zeros_like(score)])


_terms = jax.jit(_unjitted_terms, static_argnums=3)


def slopes_at(leaf: LeafModel, sums: Floats) -> tuple[float, ...]:
    """Near a tree with these `[statistic, leaf]`, its log likelihood is linear in the terms."""
    with on_host():
        totals = tuple(term.sum() for term in leaf.terms(jnp.asarray(sums)))
        return tuple(map(float, jax.grad(leaf.log_likelihood)(totals)))


def array_at(address: int, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype).reshape(shape)
