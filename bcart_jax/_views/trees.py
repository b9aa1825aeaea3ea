"""A tree with the support for its splits, and its rivals beside it."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.base import BaseEstimator

from bcart_jax._fitted import FittedTree
from bcart_jax._model.settings import whole_number
from bcart_jax._posterior import Posterior
from bcart_jax._posterior.markup import leaves_in_words, percent
from bcart_jax._views.canvas import posterior_of
from bcart_jax._views.tree_drawing import TreeDrawing

_LEAST_INCHES, _MOST_INCHES = (3.0, 0.5), 80
_TITLE_INCHES = 0.35


def tree(
    source: Any, *, support: Any = True, max_depth: int | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a single tree, a model's `tree_`, or a posterior's modal tree.

    Each fork shows its support: the share of the posterior's trees that make that split. For a
    single tree, pass the model or the posterior as `support`. False leaves the support out.
    Levels below `max_depth` are left out too.
    """
    shown, posterior = getattr(source, "tree_", source), None
    if not isinstance(shown, FittedTree):
        posterior = _posterior_with_trees(source)
        shown = posterior.modal_tree
    if support is not True:
        posterior = posterior_of(support) if support else None
    depth = shown.depth if max_depth is None else whole_number(max_depth, "max_depth", 0)
    shares = {} if posterior is None else _support(posterior, shown)
    drawing = TreeDrawing(shown, shares, max_depth=depth)
    return drawing.draw(ax or fitting_axes(plt.figure(), [drawing])[0])


def rivals(
    source: Any, trees: int | Sequence[FittedTree] = 3, *, axes: Sequence[Axes] | None = None
) -> np.ndarray:
    """Draw the most probable trees, or the trees given, side by side, each on one of `axes`.

    A box has an orange edge if the first tree has none with the same rules. A question mark
    follows the probabilities of a run that did not converge.
    """
    posterior = posterior_of(source)
    if not isinstance(trees, Sequence):
        trees = posterior.top_trees[: whole_number(trees, "trees", 1)]
    drawings = compared(trees)
    panels = fitting_axes(plt.figure(), drawings) if axes is None else np.ravel(np.array(axes))
    if len(panels) < len(trees):
        raise ValueError(f"{len(trees)} trees need as many axes, but {len(panels)} were given.")
    for drawing, ax in zip(drawings, panels, strict=False):
        drawing.draw(ax).set_title(standing(posterior, drawing.tree), fontsize="medium")
    for ax in panels[len(trees) :]:
        ax.set_axis_off()
    return panels


def _support(posterior: Posterior, shown: FittedTree) -> dict[int, float]:
    if shown.domain.schema != posterior.domain.schema:
        raise ValueError("The tree and its support come from different tables. Fit both on one.")
    return dict(posterior.split_support(shown)["support"].items())


def fitting_axes(figure: Figure, drawings: Sequence[TreeDrawing]) -> np.ndarray:
    """Size an empty figure so that the trees stand side by side, with their text at full size."""
    widths, heights = np.clip([each.inches for each in drawings], _LEAST_INCHES, _MOST_INCHES).T
    height = heights.max() + 2 * _TITLE_INCHES
    figure.set_size_inches(min(widths.sum(), _MOST_INCHES), height)
    margins = {"bottom": _TITLE_INCHES / height, "top": 1 - _TITLE_INCHES / height}
    grid = {"left": 0, "right": 1, "wspace": 0, "width_ratios": widths, **margins}
    return figure.subplots(1, len(drawings), squeeze=False, gridspec_kw=grid)[0]


def compared(trees: Sequence[FittedTree]) -> list[TreeDrawing]:
    known = set(_paths(trees[0]))
    return [
        TreeDrawing(each, {}, [at for at, path in enumerate(_paths(each)) if path not in known])
        for each in trees
    ]


def standing(posterior: Posterior, shown: FittedTree) -> str:
    if not shown.probability:
        return leaves_in_words(shown.n_leaves)
    doubt = "" if posterior.verdict.converged else "?"
    return f"{leaves_in_words(shown.n_leaves)}, probability {percent(shown.probability)}{doubt}"


def _paths(shown: FittedTree) -> list[frozenset[str]]:
    """By node: the rules on the way to it, in any order."""
    paths = [frozenset[str]()]
    for node in shown.nodes[1:]:
        paths.append(paths[node.parent or 0] | {str(node.condition)})
    return paths


def _posterior_with_trees(source: Any) -> Posterior:
    fitted = isinstance(source, BaseEstimator) and hasattr(source, "schema_")
    if fitted and not hasattr(source, "posterior_"):
        raise TypeError(
            f"A {type(source).__name__} has no single tree of yes-or-no rules to draw. If it is "
            "made of many trees, pass one of them."
        )
    return posterior_of(source)
