"""Figures as SVG images inside a page. Inside an image, no text can act on the page."""

import base64
import io
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

from bcart_jax._fitted import FittedTree
from bcart_jax._posterior import Posterior
from bcart_jax._views.tree_drawing import SUPPORT, TreeDrawing
from bcart_jax._views.trees import fitting_axes

_PIXELS_PER_INCH = 96
_TREE_INCHES = (12, 11)
# Text stays text, and the same model gives the same file.
_SVG: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "bcart"}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


class Picture(NamedTuple):
    source: str
    width: int  # in pixels
    partial: bool = False  # a tree's lower levels are left out


def chart(
    plot: Callable[..., Any], posterior: Posterior, height: float = 3.4, **options: Any
) -> Picture:
    figure = Figure((7, height), layout="constrained")
    plot(posterior, ax=figure.subplots(), **options)
    return _embedded(figure)


def tree_picture(
    tree: FittedTree,
    support: Mapping[int, float] | None = None,
    marked: Collection[int] = (),
    meaning: str = SUPPORT,
) -> Picture:
    """Of as many levels as can be read on the page."""
    depth, figure = min(1, tree.depth), Figure()
    while depth < tree.depth and all(TreeDrawing(tree, {}, (), depth + 1).inches <= _TREE_INCHES):
        depth += 1
    drawing = TreeDrawing(tree, support or {}, marked, depth, meaning)
    drawing.draw(fitting_axes(figure, [drawing])[0])
    return _embedded(figure)._replace(partial=depth < tree.depth)


def _embedded(figure: Figure) -> Picture:
    file = io.BytesIO()
    with matplotlib.rc_context(_SVG):
        figure.savefig(file, format="svg", metadata=_NO_METADATA)
    source = f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"
    return Picture(source, round(figure.get_figwidth() * _PIXELS_PER_INCH))
