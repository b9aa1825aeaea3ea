"""How large the trees are, and how well each size fits."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bcart_jax._present.plots.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALE_BLUE,
    axes_or_new,
    legend_above,
    open_frame,
    percent_ticks,
    posterior_of,
    thinned,
)
from bcart_jax._sampler.posterior import Posterior
from bcart_jax._search.greedy import cart_sequence

_VISIBLE = 0.001  # of the likeliest size's probability
_SCORED_DRAWS = 1000
_FEWEST_FOR_A_BOX = 5
_POINTS: dict[str, Any] = {"marker": "o", "markersize": 7, "linestyle": "none", "zorder": 3}


def leaf_count(source: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the probability of each number of leaves, with two Monte Carlo errors on each side."""
    posterior, ax = posterior_of(source), axes_or_new(ax)
    table = posterior.leaves.loc[slice(*_size_range(posterior))]
    ax.bar(table.index, table["probability"], color=BLUE)
    if (table["error"] > 0).any():
        ax.errorbar(table.index, table["probability"], 2 * table["error"], fmt="none", ecolor=INK)
    percent_ticks(ax.yaxis)
    ax.set_ylim(bottom=0)
    return _by_size(ax, *_size_range(posterior), "Probability")


def fit_by_size(source: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the training loss of the sampled trees by size, against greedy CART's pruned trees.

    A box holds the middle half of one size's draws, and is wider the likelier that size is.
    """
    posterior, ax = posterior_of(source), axes_or_new(ax)
    low, high = _size_range(posterior)
    _draw_boxes(ax, posterior)
    cart = {tree.n_leaves: tree for tree in cart_sequence(posterior.problem)}
    # CART's sequence skips sizes, so it may have none among the posterior's.
    nearest = min(cart, key=lambda size: abs(size - (low + high) / 2))
    low, high = min(low, nearest), max(high, nearest)
    series = (
        ("Greedy CART", cart, {"marker": "x", "color": ORANGE, "linestyle": "--", "linewidth": 1}),
        ("Most probable", posterior.modal_tree_by_leaves, {"color": BLUE, "fillstyle": "none"}),
        ("Best fit found", posterior.best_fit_by_leaves, {"marker": ".", "color": INK}),
    )
    for name, trees, style in series:
        sizes = sorted(size for size in trees if low <= size <= high)
        losses = [trees[size].loss for size in sizes]
        ax.plot(sizes, losses, label=name, **_POINTS | style)
    legend_above(ax)
    loss = "Residual sum of squares" if posterior.domain.leaf.loss_name == "rss" else "Deviance"
    return _by_size(ax, low, high, f"{loss} (lower is closer)")


def _draw_boxes(ax: Axes, posterior: Posterior) -> None:
    draws, shares = thinned(posterior.ensemble, _SCORED_DRAWS), posterior.leaves["probability"]
    losses = np.array([draws.tree(index).loss for index in range(len(draws))])
    sizes, counts = np.unique(draws.trees.n_leaves, return_counts=True)
    sizes = sizes[counts >= _FEWEST_FOR_A_BOX]
    if len(sizes):
        ax.boxplot(
            [losses[draws.trees.n_leaves == size] for size in sizes],
            positions=sizes,
            widths=(0.85 * shares[sizes] / shares.max()).clip(lower=0.08).to_numpy(),
            whis=(5, 95),
            showfliers=False,
            showcaps=False,
            patch_artist=True,
            manage_ticks=False,
            label="Sampled trees",
            boxprops={"facecolor": PALE_BLUE, "edgecolor": GREY},
            whiskerprops={"color": GREY},
            medianprops={"color": GREY},
        )


def _size_range(posterior: Posterior) -> tuple[int, int]:
    shares = posterior.leaves["probability"]
    sizes = shares.index[shares >= _VISIBLE * shares.max()]
    return sizes.min(), sizes.max()


def _by_size(ax: Axes, low: int, high: int, ylabel: str) -> Axes:
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    return open_frame(ax, xlim=(low - 0.9, high + 0.9), xlabel="Number of leaves", ylabel=ylabel)
