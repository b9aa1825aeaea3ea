"""The posterior on the plane of two columns: its prediction, its doubt and its borders."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array

from bcart_jax._data import MISSING, Column, n_rows
from bcart_jax._fitted import Ensemble
from bcart_jax._model.settings import one_of, whole_number
from bcart_jax._present.plots.canvas import (
    INK,
    axes_or_new,
    class_index,
    label,
    name_ticks,
    outcome_name,
    posterior_of,
    thinned,
)
from bcart_jax._present.plots.fonts import in_any_script
from bcart_jax._sampler.posterior import Posterior
from bcart_jax._summaries.rows import column_position, value_grid, with_column_from

_POINTS = 100
_DRAWS = 500
_MOST_DOTS = 2000


class _Side(NamedTuple):
    """One axis of the map. A number stands at its value, and anything else at its rank."""

    position: int
    column: Column
    sources: np.ndarray  # for each cell, a row of X that holds its value
    values: list[Any]

    @property
    def edges(self) -> np.ndarray:
        if not self.column.is_numeric:
            return np.arange(-0.5, len(self.values))
        values = np.array(self.values, float)
        finite = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
        values = values.clip(finite.min(), finite.max())
        margin = np.ptp(values) / 40 or 0.5
        middles = (values[1:] + values[:-1]) / 2
        return np.concatenate([[values[0] - margin], middles, [values[-1] + margin]])


@in_any_script
def partition(
    source: Any,
    X: Any,
    columns: Sequence[str | int] | None = None,
    *,
    show: str = "mean",
    probability_of: Any = None,
    row: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Map the prediction over two columns, by default the most important, with X's rows as dots.

    A line is as dark as it is probable that a border between leaves runs there. The colour is the
    posterior "mean", or with `show="sd"` its standard deviation. For classes it is the
    `probability_of` one, by default the last. The other columns are as in one `row` of X, counted
    from 0: by default the most typical.
    """
    posterior = posterior_of(source)
    one_of(show, ("mean", "sd"), "thing to show")
    domain, output = posterior.domain, class_index(posterior.domain, probability_of)
    codes = domain.schema.encode(X)
    across, up = _sides(posterior, X, columns)
    if row is None:
        row = _typical_row(posterior, codes, (across.position, up.position))
    table = _plane(X, whole_number(row, "row", 0, n_rows(X) - 1), across, up)
    mean, sd, leaves = _surfaces(thinned(posterior.ensemble, _DRAWS), table, output)

    ax, shape = axes_or_new(ax, 6.8, 5), (len(up.values), len(across.values))
    colours, name = (mean, "") if show == "mean" else (sd, "Standard deviation\n")
    style: dict[str, Any] = {"cmap": "Blues" if show == "mean" else "Oranges", "rasterized": True}
    mesh = ax.pcolormesh(across.edges, up.edges, colours.reshape(shape), alpha=0.7, **style)
    ax.figure.colorbar(mesh, ax=ax, label=name + outcome_name(domain, output))
    ax.add_collection(_borders(leaves.reshape(-1, *shape), across.edges, up.edges))
    rng = np.random.default_rng(0)
    dots = rng.permutation(n_rows(X))[:_MOST_DOTS]
    x, y = (_places(posterior, X, codes, side, rng)[dots] for side in (across, up))
    ax.scatter(x, y, np.clip(1200 / len(dots), 3, 14), "white", edgecolors=INK, linewidths=0.4)
    _name_axes(ax, across, up)
    if len(domain.schema.own_columns) > 2:
        ax.set_title(f"Other columns as in row {row:,}", loc="left", fontsize="medium")
    ax.set(xlim=across.edges[[0, -1]], ylim=up.edges[[0, -1]])
    return ax


def _sides(posterior: Posterior, X: Any, columns: Sequence[str | int] | None) -> list[_Side]:
    own = posterior.domain.schema.own_columns
    if columns is None:
        ranked = posterior.importance().sort_values("importance", ascending=False, kind="stable")
        usable = {column.name for column in own if column.n_bins > 1}
        columns = [name for name in ranked.index if name in usable][:2]
    positions = [] if isinstance(columns, str) else [column_position(own, c) for c in columns]
    if len(positions) != 2 or len(set(positions)) != 2:
        raise ValueError(
            f"A map needs two columns, not {columns!r}. For one, use partial_dependence."
        )
    return [_Side(at, own[at], *value_grid(own[at], X, at, _POINTS)) for at in positions]


def _typical_row(posterior: Posterior, codes: np.ndarray, mapped: tuple[int, int]) -> int:
    """The nearest to each column's median or commonest level, by how often the trees use it."""
    distances = np.zeros(codes.shape[1])
    for position, use in enumerate(posterior.inclusion["probability"]):
        column, own = posterior.domain.schema.columns[position], codes[position].astype(int)
        if position in mapped:
            continue
        if column.categorical:
            distances += use * (own != np.bincount(own).argmax())
        else:
            distances += use * (np.abs(own - np.median(own)) / column.n_bins).clip(max=1)
    return int(distances.argmin())


def _plane(X: Any, row: int, across: _Side, up: _Side) -> Any:
    """One row of X for each cell of the map, line by line."""
    width, height = len(across.sources), len(up.sources)
    rows = np.append(np.full(width, row), up.sources)
    parts = with_column_from(X, rows, across.position, np.append(across.sources, up.sources))
    line, place = np.indices((height, width)).reshape(2, -1)
    return with_column_from(parts, place, up.position, width + line)


def _surfaces(draws: Ensemble, table: Any, output: int) -> tuple[np.ndarray, ...]:
    """Each cell's mean, its standard deviation, and its leaf in every draw."""
    leaf, (codes, features) = draws.domain.leaf, draws.domain.encode(table)
    parameters = draws.draw_parameters(np.random.default_rng(0))
    chunks = draws.evaluate(leaf.predict, parameters, codes, features)
    sd = np.concatenate([chunk[output].std(axis=0) for chunk in chunks])[: codes.shape[1]]
    return draws.average_of_codes(codes, features)[:, output], sd, draws.leaves_of_codes(codes)


def _borders(leaves: np.ndarray, x: np.ndarray, y: np.ndarray) -> LineCollection:
    """From `[draw, line, place]`."""
    corners = np.stack(np.meshgrid(x, y), axis=-1)
    upright = np.stack([corners[:-1, 1:-1], corners[1:, 1:-1]], axis=2).reshape(-1, 2, 2)
    level = np.stack([corners[1:-1, :-1], corners[1:-1, 1:]], axis=2).reshape(-1, 2, 2)
    shares = np.append(*((np.diff(leaves, axis=axis) != 0).mean(axis=0) for axis in (2, 1)))
    seen = shares > 0.01
    colours = to_rgba_array([INK] * seen.sum(), shares[seen])
    segments = list(np.concatenate([upright, level])[seen])
    return LineCollection(segments, colors=colours, linewidths=1.6, capstyle="butt")


def _places(
    posterior: Posterior, X: Any, codes: np.ndarray, side: _Side, rng: np.random.Generator
) -> np.ndarray:
    """Where each row's dot goes on one axis; NaN if its value is missing."""
    if side.column.is_numeric:
        return posterior.domain.schema.numeric(X, [side.position])[:, 0]
    own = codes[side.position]
    # Cells may share a bin, and then a dot goes anywhere among them.
    first, last = (np.searchsorted(own[side.sources], own, end) for end in ("left", "right"))
    spread = rng.uniform(0.15, 0.85, len(own)) * (last - first)
    return np.where(own == MISSING, np.nan, first - 0.5 + spread)


def _name_axes(ax: Axes, across: _Side, up: _Side) -> None:
    for axis, side in (ax.xaxis, across), (ax.yaxis, up):
        axis.set_label_text(label(side.column.name, 44))
        if not side.column.is_numeric:
            name_ticks(axis, side.values, 10 if side.column.levels else 5, 20)
    if not across.column.is_numeric:
        plt.setp(ax.get_xticklabels(), rotation=50, ha="right", rotation_mode="anchor")
