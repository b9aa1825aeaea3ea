"""Table sizes are rounded up to a few buckets, so that compiled programs are reused."""

import numpy as np

from bcart_jax._tree.arrays import resize_axis


def power_of_two(size: int) -> int:
    return 1 << max(int(size) - 1, 0).bit_length()


def bucket(size: int, least: int) -> int:
    """The next of `least`, then 2, 3, 4, 6, 8, 12, ... times it."""
    units = -(-size // least)
    above = power_of_two(units)
    return least * (above * 3 // 4 if above >= 4 and units <= above * 3 // 4 else above)


def row_bucket(n_rows: int) -> int:
    return bucket(n_rows, 128)


def column_bucket(n_columns: int) -> int:
    return bucket(n_columns, 4)


def pad_codes(codes: np.ndarray) -> np.ndarray:
    n_columns, n_rows = codes.shape
    return resize_axis(resize_axis(codes, column_bucket(n_columns), 0), row_bucket(n_rows))
