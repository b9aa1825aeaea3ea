"""How the sampler moved: traces of the restarts, and the ladder's health."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from bcart_jax._model.settings import one_of
from bcart_jax._present.plots.canvas import (
    BLUE,
    GREY,
    PALETTE,
    axes_or_new,
    legend_above,
    open_frame,
    percent_ticks,
    posterior_of,
)
from bcart_jax._present.plots.fonts import in_any_script

_QUANTITIES = {"leaves": "Number of leaves", "log_weight": "Log weight"}
_COLOURED_RESTARTS, _MOST_RESTARTS = 4, 64
_MOST_POINTS = 250
_NAMED_RUNGS = 8


@in_any_script
def trace(
    source: Any, quantity: str = "leaves", *, running_mean: bool = False, ax: Axes | None = None
) -> Axes:
    """Draw each restart's "leaves" or "log_weight" after warm-up: four in colour, others in grey.

    Restarts that agree wander over one range, and their running means close up into one line.
    """
    posterior = posterior_of(source)
    name = _QUANTITIES[one_of(quantity, tuple(_QUANTITIES), "quantity")]
    if posterior.run is None:
        raise ValueError("The exact engine runs no chains, so there is no trace to draw.")
    if (kept := posterior.run.kept) is None:
        raise ValueError("The run was too short to keep a draw. Allow more steps.")
    values = (kept.draws.n_leaves if quantity == "leaves" else kept.log_weights)[:_MOST_RESTARTS]
    if running_mean:
        values = values.cumsum(axis=1) / np.arange(1, values.shape[1] + 1)
    ax, shown = axes_or_new(ax), slice(None, None, -(-values.shape[1] // _MOST_POINTS))
    for restart, line in enumerate(values[:, shown]):
        style: dict[str, Any] = {"color": "#d0d7de", "zorder": 1, "linewidth": 0.6}
        if restart < _COLOURED_RESTARTS:
            style = {"color": PALETTE[restart], "label": f"Restart {restart}", "linewidth": 1}
        ax.plot(kept.draw_steps[shown], line, marker="." * (len(line) == 1), **style)
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    if quantity == "leaves" and not running_mean:
        ax.yaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    legend_above(ax)
    return open_frame(ax, xlabel="Step", ylabel=name + ", mean so far" * running_mean)


def ladder(source: Any, *, ax: Axes | None = None) -> Axes:
    """Draw how often each pair of neighbouring rungs refused to swap places.

    A healthy ladder has bars of about one height, none near 100%, and many round trips.
    """
    posterior = posterior_of(source)
    table, trips = posterior.ladder, posterior.verdict.round_trips
    if len(table) < 2:
        raise ValueError(f'The "{posterior.sampler}" sampler has no ladder. Only "tempered" does.')
    ax, rejection = axes_or_new(ax), table["rejection"].to_numpy()[:-1]
    ax.bar(np.arange(len(rejection)) + 0.5, rejection, 0.85, color=BLUE)
    rungs = np.linspace(0, len(rejection), min(len(table), _NAMED_RUNGS)).round().astype(int)
    ax.set_xticks(rungs, [f"{beta:.2g}" for beta in table["beta"].iloc[rungs]])
    percent_ticks(ax.yaxis)
    title = f"{len(table)} rungs"
    if trips is not None:
        title += f"; {trips / posterior.effort.restarts:,.1f} round trips a restart"
    ax.set_title(title, loc="left", color=GREY, fontsize="medium")
    xlabel = "Power of the likelihood, from the posterior (1) to the prior (0)"
    return open_frame(ax, ylim=(0, 1), xlabel=xlabel, ylabel="Swaps refused")
