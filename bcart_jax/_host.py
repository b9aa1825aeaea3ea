"""Starts JAX, and keeps work off a GPU that was not asked to do it."""

import ctypes
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import jax
import joblib
from jax._src import xla_bridge
from jax.extend.backend import backends
from jaxlib import xla_client

Result = TypeVar("Result")

_PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"
_NEVER = ctypes.c_int32(0)
_worker = threading.local()


_has_lost_threads = False


def _after_fork() -> None:
    global _has_lost_threads
    _has_lost_threads = bool(xla_bridge._backends)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def refuse_if_forked() -> None:
    """A fork copies none of JAX's threads, and the child would wait for them for ever."""
    if _has_lost_threads:
        raise RuntimeError(
            "This process was forked after its parent had started JAX, which cannot run here. "
            'Start the workers with multiprocessing.get_context("spawn"), or with joblib.'
        )


def start_jax() -> None:
    """Call it before any work in JAX. If the user has started JAX, that stays as it is."""
    refuse_if_forked()
    _start_once()


@functools.cache
def _start_once() -> None:
    """JAX would take most of a card's memory at once, and any process may be one worker of many."""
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


def on_threads(
    work: Callable[[Any], Result], items: Sequence[Any], threads: int | None = None
) -> list[Result]:
    """By default, one for each core. Where one thread is enough, it is this one."""
    threads = min(len(items), threads or joblib.cpu_count())
    if threads <= 1:
        return list(map(work, items))
    flag = ctypes.c_int32(0)
    with ThreadPoolExecutor(threads, "", setattr, (_worker, "is_cancelled", flag)) as pool:
        try:
            return list(pool.map(work, items))
        finally:
            flag.value = 1


def cancellation() -> ctypes.c_int32:
    """For a long call of the C++ kernel. It is raised once `on_threads` wants no more results."""
    return getattr(_worker, "is_cancelled", _NEVER)
