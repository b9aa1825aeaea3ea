"""A last save that fails must not lose the run."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from bcart_jax._io import files


def write_or_rescue(path: files.PathLike, kind: str, value: Any) -> None:
    """As `files.write`. Its error says where the file went instead."""
    try:
        files.write(path, kind, value)
    except OSError as error:
        rescued = _write_elsewhere(kind, value)
        outcome = (
            f"The {kind} is kept in {rescued!r} instead: move it somewhere safe"
            if rescued
            else "The temporary and home folders could not take it either"
        )
        raise OSError(
            error.errno, f"{str(error.strerror or error).rstrip('.')}. {outcome}"
        ) from error


def _write_elsewhere(kind: str, value: Any) -> str | None:
    for parent in None, os.path.expanduser("~"):
        with suppress(OSError):
            # A model holds its training rows, and only the user can open this folder.
            folder = Path(tempfile.mkdtemp(prefix="bcart-rescued-", dir=parent))
            try:
                files.write(folder / f"{kind}.npz", kind, value)
            except OSError:
                folder.rmdir()
            else:
                return str(folder / f"{kind}.npz")
    return None
