"""Compiles the programs of every fit once: in a process and, with a cache, on a machine.

JAX's own cache spares only the compiler. Half of the wait is for tracing, which this spares too.
"""

import functools
import hashlib
import os
import pickle
import secrets
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import jaxlib
from jax.experimental import serialize_executable

from bcart_jax import _cache

# For programs that spend their time elsewhere. Later versions have no choice of emitters.
QUICKLY: dict[str, Any] = {"xla_cpu_prefer_vector_width": 128} | (
    {"xla_cpu_use_fusion_emitters": False} if jaxlib.__version__.startswith("0.10.") else {}
)

# It takes settings, the types of the arguments and a suffix for the program's name.
Compiler = Callable[..., Any]


def program_for(
    compiler: Compiler, settings: tuple[Any, ...], arguments: tuple[Any, ...], may_keep: bool
) -> Any:
    """`may_keep` says that it runs on one CPU device, and is made of this package's code alone."""
    arrays, structure = jax.tree.flatten(arguments)
    key = compiler, settings, structure, tuple((array.shape, array.dtype) for array in arrays)
    with _lock_for(key):
        return _program(*key, may_keep)


@functools.lru_cache(128)
def _lock_for(key: Any) -> threading.Lock:
    """A thread that wants a program waits for the one that is compiling it."""
    return threading.Lock()


@functools.lru_cache(128)
def _program(compiler: Compiler, settings: Any, structure: Any, types: Any, may_keep: bool) -> Any:
    arguments = jax.tree.unflatten(structure, [jax.ShapeDtypeStruct(*each) for each in types])
    if not (may_keep and _cache.folder):
        return compiler(*settings, arguments, "")
    described = compiler.__qualname__, settings, structure, types, _installation()
    file = _cache.folder / hashlib.sha256(repr(described).encode()).hexdigest()
    with suppress(Exception):  # Whatever is wrong with the file, it costs only time.
        code, takes, returns = pickle.loads(zlib.decompress(file.read_bytes()))
        device = jax.local_devices(backend="cpu")[0]
        program = serialize_executable.deserialize_and_load(
            code, takes, returns, device.client, [device]
        )
        with suppress(OSError):
            file.touch()
        return program
    # A program that came from JAX's cache would be saved without its code. A new name misses that.
    program = compiler(*settings, arguments, secrets.token_hex(8))
    with suppress(OSError, ValueError, RuntimeError):
        draft = file.with_suffix(f".{os.getpid()}")
        draft.write_bytes(zlib.compress(pickle.dumps(serialize_executable.serialize(program)), 1))
        draft.replace(file)
    return program


@functools.cache
def _installation() -> tuple[Any, ...]:
    """All else that a program depends on. Each kind of processor has its own folder."""
    sources = sorted(
        (file.stat().st_mtime_ns, str(file)) for file in Path(__file__).parent.rglob("*.py")
    )
    return sources, jax.__version__, jaxlib.__version__, os.environ.get("XLA_FLAGS")
