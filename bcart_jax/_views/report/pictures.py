"""Figures as SVG images inside a page. Inside an image, no text can act on the page."""

import base64
import io
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

from bcart_jax._fitted import FittedTree
from bcart_jax._posterior import Posterior
from bcart_jax._views.tree_drawing import TreeDrawing
from bcart_jax._views.trees import fitting_axes

_PIXELS_PER_INCH = 96
_MOST_DRAWN_LEAVES = 40
_WIDEST_TREE_INCHES = 13  # A wider one is too small to read on the page.
# Text stays text, and the same model gives the same file.
_SVG: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "bcart"}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


class Picture(NamedTuple):
    source: str
    width: int  # in pixels


def chart(
    plot: Callable[..., Any], posterior: Posterior, height: float = 3.4, **options: Any
) -> Picture:
    figure = Figure((7, height), layout="constrained")
    plot(posterior, ax=figure.subplots(), **options)
    return _embedded(figure)


def tree_picture(
    tree: FittedTree, support: Mapping[int, float] | None = None, marked: Collection[int] = ()
) -> Picture | None:
    """None for a tree too large to read as a picture."""
    drawing, figure = TreeDrawing(tree, support or {}, marked), Figure()
    if tree.n_leaves > _MOST_DRAWN_LEAVES or drawing.inches[0] > _WIDEST_TREE_INCHES:
        return None
    drawing.draw(fitting_axes(figure, [drawing])[0])
    return _embedded(figure)


def _embedded(figure: Figure) -> Picture:
    file = io.BytesIO()
    with matplotlib.rc_context(_SVG):
        figure.savefig(file, format="svg", metadata=_NO_METADATA)
    source = f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"
    return Picture(source, round(figure.get_figwidth() * _PIXELS_PER_INCH))
