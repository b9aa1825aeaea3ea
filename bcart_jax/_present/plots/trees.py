"""A tree with the support for its splits, and its rivals beside it."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.base import BaseEstimator

from bcart_jax._fitted import FittedTree
from bcart_jax._formatting import leaves_in_words, percent
from bcart_jax._model.settings import whole_number
from bcart_jax._present.plots.canvas import posterior_of
from bcart_jax._present.plots.tree_drawing import (
    CHANCE,
    STABILITY,
    SUPPORT,
    UNCONVERGED_SUPPORT,
    TreeDrawing,
)
from bcart_jax._present.posterior import rivals_of
from bcart_jax._sampler.posterior import Posterior
from bcart_jax._search.short.result import Rival, ShortTree
from bcart_jax._summaries.rivals import differences

_LEAST_INCHES, _MOST_INCHES = (3.0, 0.5), 80
_TITLE_INCHES = 0.35
_Panel = tuple[FittedTree, Sequence[int], str]  # a tree, its marked nodes and its title


def tree(
    source: Any, *, support: Any = True, max_depth: int | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a single tree, a model's `tree_`, or a posterior's modal tree.

    Each fork shows a short tree's stability, or else its support: the share of the posterior's
    trees that make that split. That holds under the model, and has a question mark if the run did
    not converge. For a single tree, pass the model or the posterior as `support`. False leaves it
    out. Levels below `max_depth` are left out too.
    """
    shown, posterior = getattr(source, "tree_", source), getattr(source, "posterior_", None)
    if not isinstance(shown, FittedTree):
        posterior = _posterior_with_trees(source)
        shown = posterior.modal_tree
    if support is not True:
        posterior = posterior_of(support) if support else None
    depth = shown.depth if max_depth is None else whole_number(max_depth, "max_depth", 0)
    shares = {} if posterior is None else _support(posterior, shown)
    meaning = SUPPORT if posterior is None else meaning_of_support(posterior)
    if support is True and (short := getattr(source, "_fitted", None)):
        shares = short.stability_by_node
        meaning = CHANCE if hasattr(type(source), "_effects") else STABILITY
    drawing = TreeDrawing(shown, shares, max_depth=depth, meaning=meaning)
    return drawing.draw(ax or fitting_axes(plt.figure(), [drawing])[0])


def meaning_of_support(posterior: Posterior) -> str:
    return SUPPORT if posterior.verdict.converged else UNCONVERGED_SUPPORT


def rivals(
    source: Any, trees: int | Sequence[FittedTree] = 3, *, axes: Sequence[Axes] | None = None
) -> np.ndarray:
    """Draw the best tree and its rivals, or the trees given, side by side, each on one of `axes`.

    Trees that divide the rows almost alike are one rival, so there may be fewer than were asked
    for. A split has an orange edge if the first tree lacks it. A question mark follows the
    probabilities of a run that did not converge.
    """
    if short := getattr(source, "_fitted", None):
        shown = _rivals_of_short(short, whole_number(trees, "trees", 1))
    else:
        shown = _rivals_of_posterior(posterior_of(source), trees)
    drawings = [TreeDrawing(each, {}, marked) for each, marked, _ in shown]
    panels = fitting_axes(plt.figure(), drawings) if axes is None else np.ravel(np.array(axes))
    if len(panels) < len(shown):
        raise ValueError(f"{len(shown)} trees need as many axes, but {len(panels)} were given.")
    for drawing, (*_, title), ax in zip(drawings, shown, panels, strict=False):
        drawing.draw(ax).set_title(title, fontsize="medium")
    for ax in panels[len(shown) :]:
        ax.set_axis_off()
    return panels


def _rivals_of_posterior(posterior: Posterior, trees: int | Sequence[FittedTree]) -> list[_Panel]:
    if isinstance(trees, Sequence):
        best, *given = trees
        if any(each.domain.schema != posterior.domain.schema for each in trees):
            raise ValueError("The trees and the model come from different tables. Fit all on one.")
        others = list(zip(given, differences(posterior.problem, best, given), strict=True))
    else:
        best, others = (
            posterior.modal_tree,
            rivals_of(posterior, whole_number(trees, "trees", 1) - 1),
        )
    marked = [(best, []), *((each, list(change.added)) for each, change in others)]
    return [(each, nodes, standing(posterior, each)) for each, nodes in marked]


def _rivals_of_short(short: ShortTree, count: int) -> list[_Panel]:
    shown = [Rival(short.tree, short.share, [], ""), *short.rivals][:count]
    return [
        (
            each,
            added,
            leaves_in_words(each.n_leaves) + f", {percent(share)} of resamples" * (share >= 0),
        )
        for each, share, added, _ in shown
    ]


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


def standing(posterior: Posterior, shown: FittedTree) -> str:
    if not shown.probability:
        return leaves_in_words(shown.n_leaves)
    doubt = "" if posterior.verdict.converged else "?"
    return f"{leaves_in_words(shown.n_leaves)}, probability {percent(shown.probability)}{doubt}"


def _posterior_with_trees(source: Any) -> Posterior:
    fitted = isinstance(source, BaseEstimator) and hasattr(source, "schema_")
    if fitted and not hasattr(source, "posterior_"):
        raise TypeError(
            f"A {type(source).__name__} has no single tree of yes-or-no rules to draw. If it is "
            "made of many trees, pass one of them."
        )
    return posterior_of(source)
