"""Model and checkpoint files: an .npz of arrays and versioned JSON, with no pickle."""

import json
import os
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from bcart_jax import __version__
from bcart_jax._io import encoding, v2
from bcart_jax._io.checkpoints import CHECKPOINT
from bcart_jax._io.estimators import MODEL
from bcart_jax._io.records import INTEGER, Invalid, Scope, Type, require, require_keys, under
from bcart_jax._io.v1.objects import migrate
from bcart_jax._io.withholding import withhold_unused

FORMAT_VERSION = 3
KINDS: dict[str, Type] = {"model": MODEL, "checkpoint": CHECKPOINT}
_HEADER = "bcart_jax"
_NEED_EVERY_BIN = "bayesian", "soft"  # One keeps its binned rows, and the other a value by bin.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    RuntimeError,
)

PathLike = str | os.PathLike[str]


def load(path: PathLike) -> Any:
    """Read a fitted estimator that was written by its `save` method or by `bcart fit --out`."""
    kind, value = read(path)
    if kind != "model":
        raise ValueError(
            f"{os.fspath(path)!r} is a {kind}, not a model. Resume its fit, and save the result."
        )
    return value


def write(path: PathLike, kind: str, value: Any) -> None:
    content, arrays = KINDS[kind].write(value), list[np.ndarray]()
    if kind == "model" and not content["kind"].startswith(_NEED_EVERY_BIN):
        withhold_unused(content)
    header = {"format": FORMAT_VERSION, "kind": kind, "written_by": __version__}
    header["content"] = encoding.encode(content, arrays)
    try:
        KINDS[kind].read(content, Scope({}, {}))
    except Invalid as error:
        raise ValueError(f"This {kind} would not load again: {error.path} {error}.") from error
    members: dict[str, Any] = {_HEADER: np.frombuffer(json.dumps(header).encode(), np.uint8)}
    with replacing(path) as file:
        np.savez_compressed(file, *arrays, **members)


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Write a file in one step: after a kill or a full disk, the earlier one is intact."""
    with _draft_beside(path) as (draft, target):
        with draft.open("wb") as file:
            with suppress(OSError):  # A private file stays private, where the disk has modes.
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)


def check_writable(path: PathLike) -> None:
    """Fail now, and not after a long run."""
    with _draft_beside(path) as (draft, _):
        draft.touch()


def read(path: PathLike) -> tuple[str, Any]:
    """A file's kind, `model` or `checkpoint`, and the object in it."""
    name = os.fspath(path)
    with Path(path).expanduser().open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as members:
                header = json.loads(members[_HEADER].tobytes())
                require("format" in header, "lacks the key 'format'")
                with under("format"):
                    version = INTEGER.read(header["format"], Scope({}, {}))
                if version <= FORMAT_VERSION:
                    arrays = [members[f"arr_{index}"] for index in range(len(members) - 1)]
                    return _contents(header, arrays)
        except Invalid as error:
            raise ValueError(
                f"{name!r} cannot be loaded: {error.path or 'its header'} {error}. Mend that, or "
                "use a file as `bcart fit --out` or `save` wrote it."
            ) from error
        except (*_DAMAGE, OSError) as error:
            raise ValueError(
                f"{name!r} is not a bcart_jax file, or it is truncated or damaged ({error}). Use "
                "a whole file that `bcart fit --out` or `save` wrote."
            ) from error
    raise ValueError(
        f"{name!r} has format version {version}, and bcart_jax {__version__} reads up to "
        f"{FORMAT_VERSION}. Upgrade bcart_jax."
    )


def _contents(header: dict[str, Any], arrays: list[np.ndarray]) -> tuple[str, Any]:
    is_old = header["format"] == 1
    require_keys(
        header, ["format", "kind", "written_by", *(["root", "objects"] if is_old else ["content"])]
    )
    require(header["kind"] in KINDS, f"has the unknown kind {header['kind']!r}")
    content = migrate(header, arrays) if is_old else encoding.decode(header["content"], arrays)
    scope = Scope({}, {}, v2.STEPS if header["format"] <= 2 else {})
    with under("content"):
        return header["kind"], KINDS[header["kind"]].read(content, scope)


@contextmanager
def _draft_beside(path: PathLike) -> Iterator[tuple[Path, Path]]:
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {os.fspath(path)!r}: it is a folder or a device. Name a file.")
    draft = target.with_name(f".bcart-{secrets.token_hex(8)}.part")
    try:
        try:
            yield draft, target
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        cause = error.strerror or error
        raise OSError(error.errno, f"Cannot write {os.fspath(path)!r}: {cause}") from error
