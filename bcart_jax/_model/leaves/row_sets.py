"""Leaf models that score a leaf from its rows, in NumPy, where no sums would suffice."""

import functools
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bcart_jax._data import TrainingData
from bcart_jax._model.leaves.base import LeafModel

_WORD_BITS = 32
_BATCH_CELLS = 1 << 15  # of row sets x rows, so that a batch's work stays in the processor's cache
_MEMO_BYTES = 200 << 20
_BYTES_PER_ENTRY = 200


class RowSetLeaf(LeafModel):
    """Each row's statistic is one bit, so that a leaf's sums spell out its set of rows.

    The compiled sampler calls back to `score`, once for each set that it has not met before.
    """

    traced = False
    takes_rows_once = True
    max_rows: ClassVar[int]

    @abstractmethod
    def score(self, members: np.ndarray) -> np.ndarray:
        """`[set, 2]`: the log evidence and the loss of each of the sets `bool[set, rows]`."""

    @classmethod
    def check_rows(cls, data: TrainingData, instead: str) -> None:
        if data.n_rows > cls.max_rows:
            raise ValueError(
                f"{cls.kind} leaves take at most {cls.max_rows:,} rows, not {data.n_rows:,}. Fit a "
                f"sample of the rows, or use {instead} leaves."
            )
        if np.any(data.weights != 1):
            raise ValueError(
                f"{cls.kind} leaves take no weights. Repeat the rows, or use {instead} leaves."
            )

    @property
    @abstractmethod
    def n_rows(self) -> int:
        """Of training."""

    def row_statistics(self, data: TrainingData) -> np.ndarray:
        word, bit = np.divmod(np.arange(data.n_rows), _WORD_BITS)
        return np.eye(word[-1] + 1)[word] * 2.0 ** bit[:, None]

    def terms(self, sums: Array) -> tuple[Array, ...]:
        return (self._scores(sums)[..., 0],)

    def loss(self, sums: Array) -> Array:
        return self._scores(sums)[..., 1]

    def _scores(self, sums: Array) -> Array:
        # A callback's thread may be outside the scope of 64-bit types, so only 32-bit words cross.
        def on_host(words: Array) -> np.ndarray:
            scores, index = self.remembered(self.score, np.asarray(words))
            return scores[index][..., None].view(np.uint32)

        words = jnp.moveaxis(sums[1:], 0, -1).astype(jnp.uint32)
        halves = jax.ShapeDtypeStruct((*sums.shape[1:], 2, 2), jnp.uint32)
        scores = jax.pure_callback(on_host, halves, words, vmap_method="expand_dims")
        return lax.bitcast_convert_type(scores, jnp.float64)

    def members(self, keys: Sequence[bytes]) -> np.ndarray:
        """`bool[set, rows]`."""
        packed = np.frombuffer(b"".join(keys), np.uint8).reshape(len(keys), -1)
        return np.unpackbits(packed, axis=1, count=self.n_rows, bitorder="little").view(bool)

    def distinct(self, words: np.ndarray) -> tuple[list[bytes], np.ndarray]:
        """The distinct sets among `words[..., word]`, and each one's index there; -1 if empty."""
        held = words.any(axis=-1)
        keys = np.ascontiguousarray(words[held], "<u4").view(f"V{4 * words.shape[-1]}")[:, 0]
        places: dict[bytes, int] = {}
        index = np.full(held.shape, -1)
        index[held] = [places.setdefault(key, len(places)) for key in keys.tolist()]
        return list(places), index

    def remembered(
        self, function: Callable[[np.ndarray], np.ndarray], words: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A table of `function(members)`, and each set's index in it. Empty sets get any entry."""
        keys, index = self.distinct(words)
        keys = keys or [b"\xff" * 4 * words.shape[-1]]
        memo = _memo(function)
        found = {key: memo.get(key) for key in keys}
        new = [key for key, value in found.items() if value is None]
        size = max(1, _BATCH_CELLS // self.n_rows)
        for batch in (new[start : start + size] for start in range(0, len(new), size)):
            values = np.asarray(function(self.members(batch)), np.float64)
            fresh = {key: value.tobytes() for key, value in zip(batch, values, strict=True)}
            if len(memo) * (values[0].nbytes + len(batch[0]) + _BYTES_PER_ENTRY) > _MEMO_BYTES:
                memo.clear()
            memo |= fresh
            found |= fresh
        table = np.frombuffer(b"".join(found.values()))  # type: ignore[arg-type]
        return table.reshape(len(keys), -1), index


@functools.lru_cache(maxsize=3)
def _memo(function: Callable[..., Any]) -> dict[bytes, bytes]:
    """Not on the leaf, which compiled programs keep alive, so that old ones are freed."""
    return {}
