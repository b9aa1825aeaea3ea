"""What the pictures share: their source, their axes, their colours and their labels."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from bcart_jax._errors import suggest
from bcart_jax._fitted import Domain, Ensemble
from bcart_jax._formatting import abridged, brief
from bcart_jax._sampler.posterior import Posterior

# Okabe and Ito's colours, which colour-blind readers can tell apart.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#9C8F00", "#999999")
BLUE, ORANGE = PALETTE[:2]
INK, GREY, PALE_BLUE = "#1f2328", "#6e7781", "#e3edf5"


def posterior_of(source: Any) -> Posterior:
    if isinstance(source, BaseEstimator):
        check_is_fitted(source)
    posterior = getattr(source, "posterior_", source)
    if not isinstance(posterior, Posterior):
        raise TypeError(
            f"A {type(source).__name__} has no posterior. Pass a fitted BayesianCARTRegressor or "
            "BayesianCARTClassifier, or its posterior_."
        )
    return posterior


def thinned(draws: Ensemble, most: int) -> Ensemble:
    """Evenly spaced ones of equally weighted draws."""
    size = min(most, len(draws))
    chosen = draws.take(np.arange(size) * len(draws) // size)
    return replace(chosen, weights=np.full(size, 1 / size))


def class_index(domain: Domain, probability_of: Any) -> int:
    """Which output to draw: the mean, the class named, or else the last class."""
    if domain.classes is None:
        if probability_of is not None:
            raise ValueError("A regression has no classes. Leave out probability_of.")
        return 0
    classes = domain.classes.tolist()
    if probability_of is not None and probability_of not in classes:
        raise ValueError(f"There is no class {probability_of!r}.{suggest(probability_of, classes)}")
    return len(classes) - 1 if probability_of is None else classes.index(probability_of)


def outcome_name(domain: Domain, output: int) -> str:
    if domain.classes is None:
        return label(f"Predicted {domain.target_name}", 36)
    return label(f"Probability that {domain.target_name} is {domain.classes[output]}", 36)


def axes_or_new(ax: Axes | None, width: float = 6.4, height: float = 4.0) -> Axes:
    return ax or plt.subplots(figsize=(width, height), layout="constrained")[1]


def open_frame(ax: Axes, **labels: Any) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    ax.set(**labels)
    return ax


def legend_above(ax: Axes, *entries: Any) -> None:
    """Where it can hide no data."""
    spacing: dict[str, Any] = {
        "columnspacing": 1.0,
        "handlelength": 1.4,
        "handletextpad": 0.4,
        "borderpad": 0,
    }
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 4}
    ax.legend(*entries, frameon=False, fontsize="small", **place, **spacing)


def percent_ticks(axis: Axis) -> None:
    axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")


def name_ticks(axis: Axis, values: Sequence[Any], most: int, width: int) -> None:
    """For values that stand at 0, 1, 2 and so on."""
    places = np.linspace(0, len(values) - 1, min(most, len(values))).round().astype(int)
    axis.set_ticks(places, [label(brief(values[at]), width) for at in places], fontsize="small")


def lines_of(value: Any, width: int, most: int) -> list[str]:
    """Wrapped text, abridged if it is too long."""
    text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(value))
    text = re.sub(r"(?<= )(<=|>|=|-|\+) ", "\\1\xa0", text)  # A sign stays with its number.
    room = width * most
    while True:
        lines = textwrap.wrap(abridged(text, room), width, break_on_hyphens=False)
        if len(lines) <= most:
            return [line.replace("\xa0", " ") for line in lines] or [""]
        room -= 2


def label(value: Any, width: int = 48, most: int = 2) -> str:
    """A user's text for matplotlib, which reads a formula between dollar signs."""
    return "\n".join(lines_of(value, width, most)).replace("$", r"\$")
