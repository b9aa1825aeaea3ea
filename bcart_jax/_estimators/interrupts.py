"""Ctrl-C ends one fit and keeps its draws. The next must stop the program, loops and all."""

import inspect
import sysconfig
import warnings
from types import FrameType

_LIBRARIES = (
    "<frozen",
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib", "scripts")),
)
_interrupted: list[FrameType | None] = []  # the program in which a fit was last cut short


def after_interrupt(steps: int) -> None:
    """Call once the fit is stored, so that its draws outlive a second Ctrl-C too."""
    program = _running_program()
    if program in _interrupted:
        raise KeyboardInterrupt
    _interrupted[:] = [program]
    warnings.warn(f"{interrupted(steps)} A second Ctrl-C stops the program.", stacklevel=4)


def interrupted(steps: int) -> str:
    return (
        f"Ctrl-C cut this fit short after {steps:,} steps of each chain. It keeps the draws so "
        "far, so its results and scores are not those of a whole fit."
    )


def _running_program() -> FrameType | None:
    """The outermost frame of the user's code: a script, or one statement of a notebook."""
    found, frame = None, inspect.currentframe()
    while frame is not None:
        if not frame.f_code.co_filename.startswith(_LIBRARIES):
            found = frame
        frame = frame.f_back
    return found
