"""Keeps work off a GPU that was not asked to do it."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax


@contextmanager
def on_host() -> Iterator[None]:
    """JAX computes on the CPU, in 64 bits. Like any of its settings, this holds for one thread."""
    with jax.enable_x64(), jax.default_device("cpu"):
        yield
