"""What a user must know of a fit. It is warned of at once, and kept with the result."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_PACKAGE = str(Path(__file__).parent)
_NOTE = "Note: "
_collected: ContextVar[list[str] | None] = ContextVar("notices", default=None)


def note(message: str) -> None:
    """A fit in progress on this thread keeps the message, which is no cause for a warning."""
    _keep(_NOTE + message)


def notify(message: str, category: type[Warning] = UserWarning) -> None:
    """Keep it in the same way, and warn at the user's line."""
    _keep(message)
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def labelled(notice: str) -> str:
    """For text, where nothing else marks it."""
    return notice if notice.startswith(_NOTE) else f"Warning: {notice}"


def _keep(message: str) -> None:
    if (kept := _collected.get()) is not None and message not in kept:
        kept.append(message)


@contextmanager
def collecting() -> Iterator[list[str]]:
    """The notices of this block, whatever the warning filters show. Inner blocks keep their own."""
    kept: list[str] = []
    token = _collected.set(kept)
    try:
        yield kept
    finally:
        _collected.reset(token)
