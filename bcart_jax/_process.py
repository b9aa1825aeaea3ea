"""What the `bcart` command may do to its process, and a library may not."""

import atexit
import gc
import os
import warnings

from bcart_jax._cache import open_cache

is_own, needs_scikit_learn = False, True


def take_over(command: str | None, keeps_programs: bool) -> None:
    """Before JAX and the estimators are imported."""
    global is_own, needs_scikit_learn
    is_own, needs_scikit_learn = True, command not in ("fit", "predict")
    # Imports make millions of objects that are never garbage, and looking at them takes long.
    gc.set_threshold(1_000_000, 20, 20)
    atexit.register(gc.freeze)
    if keeps_programs:
        os.environ.update({name.upper(): str(value) for name, value in open_cache().items()})
        warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
