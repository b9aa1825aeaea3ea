"""How predictions fare on new rows: calibration, and lift, the Lorenz curve or residuals."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from bcart_jax._present.plots.canvas import GREY, PALETTE, label, open_frame, percent_ticks
from bcart_jax._present.plots.fonts import in_any_script
from bcart_jax._summaries.validation.result import USERS_MODEL, Validation


@in_any_script
def validation(source: Any, *, axes: Sequence[Axes] | None = None) -> np.ndarray:
    """Draw the calibration on new rows, and the lift, Lorenz curve or residuals, on two `axes`."""
    found = getattr(source, "validation_", source)
    if not isinstance(found, Validation):
        raise ValueError("There is no validation to draw. Call the model's validate(X, y) first.")
    found = found._about("")
    if not (charts := charts_of(found)):
        raise ValueError("Censored times have no calibration to draw. Print the validation.")
    if axes is None:
        size = 4.6 * len(charts), 4.0
        axes = plt.subplots(1, len(charts), figsize=size, layout="constrained")[1]
    panels = np.ravel(np.array(axes))
    for chart, ax in zip(charts, panels, strict=False):
        chart(found, ax=ax)
    return panels


def charts_of(found: Validation) -> list[Any]:
    charts = calibration, lift, residuals if found.lorenz is None else lorenz
    return [chart for chart in charts if getattr(found, chart.__name__) is not None]


def calibration(found: Validation, *, ax: Axes, subject: str = "") -> Axes:
    assert found.calibration is not None
    _points(ax, found, "calibration", "observed")
    ends = found.calibration["predicted"].agg(["min", "max"])
    ax.plot(ends, ends, color=GREY, linewidth=0.8, linestyle="--")
    if "class" in found.leaves:
        subject = f"rate of {subject or found.event}" if found.event else "share right"
        percent_ticks(ax.xaxis)
        percent_ticks(ax.yaxis)
    return _framed(ax, f"Predicted {subject}", f"Observed {subject}")


def lift(found: Validation, *, ax: Axes, subject: str = "") -> Axes:
    _curves(ax, found, "lift")
    return _framed(ax, "Share of rows, riskiest first", f"Share of {subject or found.event} found")


def lorenz(found: Validation, *, ax: Axes, subject: str = "") -> Axes:
    _curves(ax, found, "lorenz")
    across = "the baseline" if USERS_MODEL in found.scores.index else "exposure"
    return _framed(ax, f"Share of {across}, lowest first", f"Share of {subject or 'the total'}")


def _curves(ax: Axes, found: Validation, table: str) -> None:
    for model, own in getattr(found, table).groupby("model", sort=False):
        points = (np.append(0, own[name]) for name in ("share", "captured"))
        ax.plot(*points, color=_colour(found, model), label=model, linewidth=1.4)
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle="--")
    percent_ticks(ax.xaxis)
    percent_ticks(ax.yaxis)


def residuals(found: Validation, *, ax: Axes, subject: str = "") -> Axes:
    _points(ax, found, "residuals", "mean")
    ax.axhline(0, color=GREY, linewidth=0.8, linestyle="--")
    return _framed(ax, f"Predicted {subject}", "Observed less predicted")


def _points(ax: Axes, found: Validation, table: str, value: str) -> None:
    for model, own in getattr(found, table).groupby("model", sort=False):
        colour = _colour(found, model)
        ax.vlines(own["predicted"], own["lower"], own["upper"], colour, linewidth=1, alpha=0.6)
        ax.plot(own["predicted"], own[value], "o", color=colour, markersize=4.5, label=model)
    ax.locator_params(nbins=4)
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter(lambda value, _: f"{round(value, 12):,.10g}")


def _colour(found: Validation, model: str) -> str:
    return PALETTE[found.scores.index.get_loc(model)]


def _framed(ax: Axes, across: str, up: str) -> Axes:
    above: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderpad": 0}
    ax.legend(frameon=False, fontsize="small", ncols=3, columnspacing=1, handlelength=1, **above)
    return open_frame(ax, xlabel=label(across.strip(), 40), ylabel=label(up.strip(), 32))
