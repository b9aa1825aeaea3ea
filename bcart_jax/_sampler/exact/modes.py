"""Each size's most probable tree.

With a shared variance, a tree's score is a line in the precision, and the modal tree has the
highest line at its own best precision. The upper envelope of those lines is convex, so between two
precisions it lies below their chord. Where the chord leaves room for a better tree, the search
goes on at the point where the two ends' lines cross.
"""

from typing import NamedTuple

import numpy as np

from bcart_jax._sampler.exact.recursion import LANES, fill, spread_out, walk
from bcart_jax._sampler.exact.scores import Scores, SharedVariance
from bcart_jax._sampler.exact.slots import Slots
from bcart_jax._tree.arrays import Tree, concatenate, take

_TOLERANCE = 1e-7  # in log weight
_ROUNDING = 1e-13


class _Lines(NamedTuple):
    """The best tree of each size at some precisions, in rising order."""

    precision: np.ndarray  # [lane, 1]
    value: np.ndarray  # [lane, size]
    gain: np.ndarray  # [lane, size]
    trees: Tree  # [lane, size]

    @property
    def intercept(self) -> np.ndarray:
        return self.value - self.precision * self.gain


def modal_trees(slots: Slots, scores: Scores, most_gain: float) -> Tree:
    shared = scores.shared
    if shared is None:
        return take(_best_at(slots, scores, np.zeros(1)).trees, 0)
    low, high = shared.best_precision(0), shared.best_precision(most_gain)
    lines = _best_at(slots, scores, np.unique(np.geomspace(low, high, LANES)))
    while True:
        peak = shared.best_precision(lines.gain)
        weight = lines.intercept + peak * lines.gain + shared.log_kernel(peak)
        pending = _crossings(shared, lines, weight.max(axis=0))
        if not len(pending):
            return take(lines.trees, (weight.argmax(axis=0), np.arange(len(slots.roots))))
        lines = _merged(lines, _best_at(slots, scores, spread_out(pending, LANES)))


def _best_at(slots: Slots, scores: Scores, precisions: np.ndarray) -> _Lines:
    filled = fill(slots, scores.at(precisions), add=False)
    lane, size = np.indices((len(precisions), len(slots.roots)))
    trees, leaf_sets = walk(filled, size.ravel() + 1, lane.ravel())
    gain = np.where(leaf_sets >= 0, scores.gain[leaf_sets], 0).sum(axis=1)
    gain, trees = take((gain, trees), np.arange(lane.size).reshape(lane.shape))
    return _Lines(precisions[:, None], filled.values[slots.roots].T, gain, trees)


def _crossings(shared: SharedVariance, lines: _Lines, best: np.ndarray) -> np.ndarray:
    """The new precisions at which some size may have a tree that beats its best so far."""
    low, high = lines.precision[:-1], lines.precision[1:]
    slope = np.diff(lines.value, axis=0) / (high - low)
    peak = shared.best_precision(slope).clip(low, high)
    at_most = lines.value[:-1] + (peak - low) * slope + shared.log_kernel(peak)
    turn = np.diff(lines.gain, axis=0)
    is_open = (at_most > best + _TOLERANCE + _ROUNDING * high * shared.base) & (turn > 0)
    crossing = -np.diff(lines.intercept, axis=0) / np.where(is_open, turn, 1)
    return np.unique(crossing[is_open & (low < crossing) & (crossing < high)])


def _merged(first: _Lines, second: _Lines) -> _Lines:
    precision, value, gain = map(np.vstack, zip(first[:3], second[:3], strict=True))
    lines = _Lines(precision, value, gain, concatenate([first.trees, second.trees]))
    return take(lines, np.argsort(lines.precision[:, 0]))
