"""A tree with the support for its splits, and its rivals beside it."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator

from bcart_jax._fitted import FittedTree
from bcart_jax._model.settings import whole_number
from bcart_jax._posterior import Posterior
from bcart_jax._views.canvas import GREY, axes_or_new, leaves_in_words, percent, posterior_of
from bcart_jax._views.tree_drawing import TreeDrawing

_SMALLEST_INCHES, _LARGEST_INCHES = (3.2, 1.0), 80
_TITLES_INCHES = np.array([0.15, 0.65])


def tree(source: Any, *, support: Any = True, ax: Axes | None = None) -> Axes:
    """Draw a single tree, a model's `tree_`, or a posterior's modal tree.

    Each fork shows its support: the share of the posterior's trees that make that split. For a
    single tree, pass the model or the posterior as `support`. False leaves the support out.
    """
    shown, posterior = getattr(source, "tree_", source), None
    if not isinstance(shown, FittedTree):
        posterior = _posterior_with_trees(source)
        shown = posterior.modal_tree
    if support is not True:
        posterior = posterior_of(support) if support else None
    drawing = TreeDrawing(shown, {} if posterior is None else support_of(posterior, shown))
    return draw_tree(drawing, axes_or_new(ax, *inches_for(drawing)))


def rivals(
    source: Any, trees: int | Sequence[FittedTree] = 3, *, axes: Sequence[Axes] | None = None
) -> np.ndarray:
    """Draw the most probable trees, or the trees given, side by side, each on one of `axes`.

    A box has an orange edge if the first tree has none with the same rules.
    """
    posterior = posterior_of(source)
    if not isinstance(trees, Sequence):
        trees = posterior.top_trees[: whole_number(trees, "trees", 1)]
    drawings = compared(trees)
    if axes is None:
        widths, heights = np.transpose([inches_for(drawing) for drawing in drawings])
        size = min(widths.sum(), _LARGEST_INCHES), heights.max()
        figure = plt.figure(figsize=size, layout="constrained")
        axes = figure.subplots(1, len(trees), width_ratios=widths, squeeze=False)[0]
    panels = np.ravel(np.array(axes, object))
    if len(panels) < len(trees):
        raise ValueError(f"{len(trees)} trees need as many axes, but {len(panels)} were given.")
    for drawing, ax in zip(drawings, panels, strict=False):
        drawing.draw(ax).set_title(standing(posterior, drawing.tree), fontsize="medium")
    for ax in panels[len(trees) :]:
        ax.set_axis_off()
    return panels


def support_of(posterior: Posterior, shown: FittedTree) -> dict[int, float]:
    if shown.domain.schema != posterior.domain.schema:
        raise ValueError("The tree and its support come from different tables. Fit both on one.")
    return dict(posterior.split_support(shown)["support"].items())


def inches_for(drawing: TreeDrawing) -> np.ndarray:
    return np.maximum(drawing.inches + _TITLES_INCHES, _SMALLEST_INCHES).clip(max=_LARGEST_INCHES)


def draw_tree(drawing: TreeDrawing, ax: Axes) -> Axes:
    if drawing.support:
        ax.set_xlabel("At each fork: the share of trees with that split", color=GREY, fontsize=8)
    return drawing.draw(ax)


def compared(trees: Sequence[FittedTree]) -> list[TreeDrawing]:
    known = set(_paths(trees[0]))
    return [
        TreeDrawing(each, {}, [at for at, path in enumerate(_paths(each)) if path not in known])
        for each in trees
    ]


def standing(posterior: Posterior, shown: FittedTree) -> str:
    if not shown.probability:
        return leaves_in_words(shown.n_leaves)
    doubt = "" if posterior.verdict.converged else " (unreliable)"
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
