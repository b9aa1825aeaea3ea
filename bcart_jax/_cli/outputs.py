"""The check, before any work, that a command will write over none of its inputs."""

import os
import stat
import sys
from collections.abc import Hashable, Mapping
from contextlib import suppress

Paths = Mapping[str, str | None]  # by what the user calls each


def check_outputs(outputs: Paths, inputs: Paths) -> None:
    """Files are compared by identity, so links and other spellings of a path count."""
    taken = {_identity(path): f"{name} {path!r}" for name, path in inputs.items() if path}
    if (shown := _standard_output()) in taken:
        raise ValueError(f"Standard output would overwrite {taken[shown]}. Send it elsewhere.")
    for flag, path in outputs.items():
        if path is not None:
            if (identity := _identity(path)) in taken:
                raise ValueError(f"{flag} would overwrite {taken[identity]}. Name another file.")
            taken[identity] = f"the file of {flag}, {path!r}"


def _identity(path: str) -> Hashable:
    if path.startswith("example:"):
        from bcart_jax._data import example_path  # Imported late, so that --help answers at once.

        path = str(example_path(path.removeprefix("example:")))
    path = os.path.realpath(os.path.expanduser(path))
    with suppress(OSError):
        found = os.stat(path)
        return found.st_dev, found.st_ino
    return path


def _standard_output() -> Hashable:
    with suppress(OSError, ValueError):  # It need not be a file at all.
        found = os.fstat(sys.stdout.fileno())
        if stat.S_ISREG(found.st_mode):
            return found.st_dev, found.st_ino
    return None
