"""Finds the compiled kernel and registers it with XLA."""

import ctypes
import functools
import sys
import warnings
from pathlib import Path

import jax

INSTRUCTION_SETS = ("portable", "AVX2", "AVX-512")
_HANDLERS = ("bcart_bitset_sums", "bcart_grouped_sums", "bcart_grouped_commit")


@functools.cache
def load_library() -> ctypes.CDLL | None:
    """The kernel, or None if it was not built or does not suit this jaxlib."""
    # Python started in a checkout imports the sources there, but the kernel is in the install.
    folders = [str(Path(__file__).parents[2]), *sys.path]
    paths = (Path(folder, "bcart_jax", "_kernel.so").absolute() for folder in folders)
    path = next((path for path in paths if path.is_file()), None)
    if path is None:
        return None
    # Once the back end is up, a refused handler raises here instead of spoiling JAX's start-up.
    jax.local_devices(backend="cpu")
    try:
        library = ctypes.CDLL(str(path))
        for name in _HANDLERS:
            jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(getattr(library, name)), "cpu")
    except (OSError, AttributeError, RuntimeError) as error:
        warnings.warn(
            f"The C++ kernel does not load here, so the slower XLA back end runs ({error}). "
            "Reinstall bcart_jax with this version of jaxlib to build it again.",
            stacklevel=2,
        )
        return None
    return library
