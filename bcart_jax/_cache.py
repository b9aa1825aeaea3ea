"""The folder in which compiled programs outlive the process."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

_MOST_BYTES = 256 << 20

folder: Path | None = None


def cache_programs(path: str | os.PathLike[str] | None = None) -> Path:
    """Keep compiled programs on disk, as the command line does, and return their folder.

    That is `path`, or else `BCART_CACHE_DIR`, or else the user's cache folder. This also turns on
    JAX's own compilation cache, for the whole process. Call it before the first fit.
    """
    import jax

    for name, value in open_cache(path).items():
        jax.config.update(name, value)
    assert folder
    return folder.parent


def open_cache(path: str | os.PathLike[str] | None = None) -> dict[str, Any]:
    """Returns the settings that JAX needs. A folder that the user gave to JAX stays its own."""
    import platformdirs

    global folder
    home = path or os.environ.get("BCART_CACHE_DIR") or platformdirs.user_cache_dir("bcart_jax")
    # A folder within it, since whatever is there may be deleted.
    folder = Path(home, "bcart-programs").expanduser()
    with suppress(OSError):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        _forget_the_oldest(folder)
    return {
        "jax_compilation_cache_dir": os.environ.get("JAX_COMPILATION_CACHE_DIR", str(folder)),
        "jax_persistent_cache_min_compile_time_secs": 0.0,
    }


def _forget_the_oldest(folder: Path) -> None:
    files, total = {file: file.stat() for file in folder.iterdir()}, 0
    for file in sorted(files, key=lambda file: -files[file].st_mtime):
        total += files[file].st_size
        if total > _MOST_BYTES:
            file.unlink()
