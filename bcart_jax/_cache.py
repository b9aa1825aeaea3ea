"""The folder in which compiled programs outlive the process."""

import hashlib
import os
import platform
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

_MOST_BYTES = 256 << 20
_CPU_INFO = Path("/proc/cpuinfo")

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
    return folder.parents[1]


def open_cache(path: str | os.PathLike[str] | None = None) -> dict[str, Any]:
    """Returns the settings that JAX needs. A folder that the user gave to JAX stays its own."""
    import platformdirs

    global folder
    home = path or os.environ.get("BCART_CACHE_DIR") or platformdirs.user_cache_dir("bcart_jax")
    # A folder within it, since whatever is there may be deleted.
    programs = Path(home, "bcart-programs").expanduser()
    folder = programs / hashlib.sha256(repr(_processor()).encode()).hexdigest()[:16]
    with suppress(OSError):
        programs.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(exist_ok=True)
        _forget_the_oldest(programs)
    return {
        "jax_compilation_cache_dir": os.environ.get("JAX_COMPILATION_CACHE_DIR", str(folder)),
        "jax_persistent_cache_min_compile_time_secs": 0.0,
    }


def _processor() -> list[str]:
    """Its make and its instructions. A host's name says neither, so it serves only off Linux."""
    with suppress(OSError), _CPU_INFO.open() as described:
        first = described.read(1 << 14).partition("\n\n")[0]
        if found := re.findall(r"(?m)^(?:model name|flags|Features|CPU part|isa)\s*:(.*)", first):
            return [platform.machine(), *found]
    return [platform.machine(), platform.processor(), platform.node()]


def _forget_the_oldest(folder: Path) -> None:
    files, total = {file: file.stat() for file in folder.rglob("*") if file.is_file()}, 0
    for file in sorted(files, key=lambda file: -files[file].st_mtime):
        total += files[file].st_size
        if total > _MOST_BYTES:
            file.unlink()
