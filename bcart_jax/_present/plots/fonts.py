"""Labels in any script: a letter that the usual font lacks comes from one that has it."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from matplotlib import font_manager, rcParams
from matplotlib.text import Text

_Plot = TypeVar("_Plot", bound=Callable[..., Any])


def families_for(text: str) -> list[str]:
    """Those of the user's settings, and then any others that the text needs."""
    families = list(rcParams["font.family"])
    for letter in dict.fromkeys("" if text.isascii() else text.replace("\n", "")):
        if not any(_has(_file_of(family), letter) for family in families):
            families += _family_with(letter)
    return families


def give_fonts(figure: Any) -> None:
    for text in figure.findobj(Text):
        if not text.get_text().isascii():
            text.set_fontfamily(families_for(text.get_text()))


def in_any_script(plot: _Plot) -> _Plot:
    """For a function that returns its axes."""

    @functools.wraps(plot)
    def with_fonts(*args: Any, **kwargs: Any) -> Any:
        axes = plot(*args, **kwargs)
        for ax in np.ravel(axes):
            give_fonts(ax)
        return axes

    return cast(_Plot, with_fonts)


def _file_of(family: str) -> str:
    return font_manager.findfont(font_manager.FontProperties(family=[family]))


def _has(file: str, letter: str) -> bool:
    try:
        return bool(font_manager.get_font(file).get_char_index(ord(letter)))
    except (OSError, RuntimeError):  # matplotlib's list of fonts may be out of date.
        return False


@functools.cache
def _installed() -> list[font_manager.FontEntry]:
    """matplotlib keeps its first list of fonts, and so misses any that were installed since."""
    manager = font_manager.fontManager
    for file in {*font_manager.findSystemFonts()} - {font.fname for font in manager.ttflist}:
        with contextlib.suppress(OSError, RuntimeError):  # such as a font of bitmaps
            manager.addfont(file)
    return manager.ttflist


@functools.cache
def _family_with(letter: str) -> list[str]:
    """The last resort has a box for every letter."""
    fonts = sorted(_installed(), key=lambda f: ("Sans" not in f.name, f.name))
    usable = (f for f in fonts if f.style == "normal" and not f.name.startswith("Last Resort"))
    return next(([font.name] for font in usable if _has(font.fname, letter)), [])
