"""Starts JAX, and keeps work off a GPU that was not asked to do it."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager

import jax
from jax.extend.backend import backends
from jaxlib import xla_client

_PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"


@functools.cache
def start_jax() -> None:
    """Call it before any work in JAX. If the user has started JAX, that stays as it is.

    JAX would take most of a card's memory at once, and any process may be one worker of many.
    """
    is_ours = _PREALLOCATE not in os.environ
    os.environ.setdefault(_PREALLOCATE, "false")
    try:
        started = backends()
    finally:
        if is_ours:
            os.environ.pop(_PREALLOCATE, None)
    if "cpu" not in started:  # As under JAX_PLATFORMS=cuda. The card stays the default.
        started["cpu"] = xla_client.make_cpu_client()


@contextmanager
def on_host() -> Iterator[None]:
    """JAX computes on the CPU, in 64 bits. Like any of its settings, this holds for one thread."""
    start_jax()
    with jax.enable_x64(), jax.default_device("cpu"):
        yield
