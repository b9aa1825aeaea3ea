"""Finds the compiled kernels, checks them, and registers them with XLA."""

import ctypes
import functools
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import jax

import bcart_jax
from bcart_jax._host import start_jax
from bcart_jax._native.self_check import cuda_matches_xla
from bcart_jax._native.structures import argument
from bcart_jax._notices import notify

INSTRUCTION_SETS = ("portable", "AVX2", "AVX-512")
_CPU_HANDLERS = (
    *("bcart_sums", "bcart_regroup", "bcart_sweep", "bcart_jump"),
    *("bcart_grow_or_follow", "bcart_monotone"),
)
CUDA_HANDLERS = (
    *("bcart_cuda_sums", "bcart_cuda_sweep", "bcart_cuda_growth"),
    *("bcart_cuda_divide", "bcart_cuda_histogram"),
)

# Options for XLA's compiler.
Options = tuple[tuple[str, str], ...]
# Loops too go into CUDA graphs. By default the host waits to read each turn's condition.
ONE_GRAPH: Options = (("xla_gpu_enable_command_buffer", "FUSION,CUSTOM_CALL,CONDITIONAL,WHILE"),)


class Library(NamedTuple):
    functions: ctypes.CDLL
    is_cuda: bool
    options: Options = ()  # under which it passed its check


def library_for(platform: str, back_end: str = "auto") -> Library | None:
    """None stands for XLA. On a GPU, unless that was asked for, it comes with a warning."""
    if back_end == "xla" or (back_end == "auto" and platform not in ("cpu", "gpu")):
        return None
    if platform not in ("cpu", "gpu"):
        raise ValueError(f'No kernel runs on a {platform}. Leave the back end at "auto".')
    found = _load(platform)
    if isinstance(found, Library):
        return found
    if platform == "cpu":
        raise _no_kernel(found)
    fault, remedy = f"The CUDA kernel {found}", "reinstall bcart_jax with nvcc on the PATH"
    if log := _find("_cuda_kernel.log"):
        remedy = f"see what nvcc printed in {log}, and reinstall bcart_jax"
    if back_end == "kernel":
        raise ValueError(f'{fault}. Leave the back end at "auto" to run on XLA, or {remedy}.')
    notify(f"{fault}, so a slower back end runs. For speed, {remedy}.")
    return None


@functools.cache
def load_library() -> ctypes.CDLL:
    """The C++ kernel, which every install has. This leaves JAX asleep, so a fork is still safe."""
    if isinstance(found := _open(is_cuda=False), str):
        raise _no_kernel(found)
    return found


def call(name: str, *arguments: Any) -> int:
    return getattr(load_library(), name)(*map(argument, arguments))


def _no_kernel(fault: str) -> OSError:
    return OSError(f"The C++ kernel {fault}. Reinstall bcart_jax with pip, which builds it.")


def _open(is_cuda: bool) -> ctypes.CDLL | str:
    """The library, or what is wrong with it."""
    path = _find("_cuda_kernel.so" if is_cuda else "_kernel.so")
    if path is None:
        return "was not built"
    try:
        functions = ctypes.CDLL(str(path))
    except OSError as error:
        return f"does not load here ({error})"
    if (version := _version_of(functions)) not in ("", bcart_jax.__version__):
        return f"is from version {version} of the package, not {bcart_jax.__version__}"
    return functions


@functools.cache
def _load(platform: str) -> Library | str:
    """As `_open`, with its handlers known to XLA."""
    is_cuda = platform == "gpu"
    if isinstance(functions := _open(is_cuda), str):
        return functions
    start_jax()
    try:
        # Once the back end is up, a refused handler raises here instead of spoiling JAX's start-up.
        device = jax.local_devices(backend=platform)[0]
        if not is_cuda:
            register(functions, _CPU_HANDLERS, "cpu")
            return Library(functions, is_cuda)
        register(functions, CUDA_HANDLERS, "CUDA")
        with suppress(RuntimeError):
            if cuda_matches_xla(device, dict(ONE_GRAPH)):
                return Library(functions, is_cuda, ONE_GRAPH)
        if not cuda_matches_xla(device, {}):
            return "does not give XLA's sums on this card"
    except (AttributeError, RuntimeError) as error:
        return f"does not load here ({error})"
    return Library(functions, is_cuda)


def _version_of(functions: ctypes.CDLL) -> str:
    """Empty for a library that was built by hand."""
    if not hasattr(functions, "bcart_version"):
        return "0.1.0"  # No other release lacks it.
    functions.bcart_version.restype = ctypes.c_char_p
    return functions.bcart_version().decode()


def register(functions: ctypes.CDLL, handlers: Sequence[str], platform: str) -> None:
    for name in handlers:
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(getattr(functions, name)), platform)


def _find(name: str) -> Path | None:
    # Python started in a checkout imports the sources there, but the kernels are in the install.
    folders = [str(Path(__file__).parents[2]), *sys.path]
    paths = (Path(folder, "bcart_jax", name).absolute() for folder in folders)
    return next((path for path in paths if path.is_file()), None)
