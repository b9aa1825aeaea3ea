"""The search for slanted directions, at the nodes of a few shallow, greedy pilot trees."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bcart_jax._model.oblique.gains import (
    LEAST_SIDE,
    Gain,
    Sample,
    curve_gain,
    cut_gains,
    step_gain,
)

MAX_TERMS = 10
_PILOT_DEPTH = 4
_LEAST_NODE = 6 * LEAST_SIDE
_PAIR_SLOPES = (-2.4, -1, -0.4, 0.4, 1, 2.4)
_NEW_TERM_SIZES = (-0.7, -0.3, -0.1, 0.1, 0.3, 0.7)
_POLISH_SCALES = (0.2, 0.1, 0.05, 0.025, 0.012)
_TRIES_PER_SCALE = 32
_NEIGHBOURS = 8


@dataclass(frozen=True)
class _Search:
    """For unit vectors over the first `width` of a node's columns."""

    sample: Sample
    width: int
    gain: Gain
    rng: np.random.Generator

    def scores(self, directions: np.ndarray) -> np.ndarray:
        """A normal log likelihood, less the cost of choosing each term and its coefficient."""
        gains = self.gain(self.sample, directions @ self.sample.values[: self.width])
        n_rows = self.sample.weights.sum()
        cost = np.log(self.width) + np.log(n_rows) / 2
        return -n_rows / 2 * np.log(1.001 - gains) - cost * np.count_nonzero(directions, axis=1)

    def best(self, *candidates: np.ndarray) -> np.ndarray:
        directions = _unit(np.vstack(candidates))
        return directions[self.scores(directions).argmax()]

    def nudged(self, direction: np.ndarray, scale: float) -> np.ndarray:
        noise = self.rng.standard_normal((_TRIES_PER_SCALE, self.width)) * (direction != 0)
        return _unit(direction + scale * noise / np.sqrt(np.count_nonzero(direction)))

    def polish(self, direction: np.ndarray) -> np.ndarray:
        for scale in _POLISH_SCALES:
            direction = self.best(direction, self.nudged(direction, scale))
        return direction

    def climb(self, *starts: np.ndarray) -> np.ndarray:
        """From the best start, add or drop one term at a time for as long as that pays."""
        axes = np.eye(self.width)
        direction = self.polish(self.best(*starts))
        while True:
            used = direction != 0
            changed = [direction * (1 - axes[used])] if used.sum() > 1 else []
            if used.sum() < min(MAX_TERMS, self.width):
                changed += [direction + size * axes[~used] for size in _NEW_TERM_SIZES]
            rivals = np.vstack([self.polish(direction), self.polish(self.best(*changed))])
            direction = rivals[self.scores(rivals).argmax()]
            if np.array_equal(direction != 0, used):
                return direction

    def neighbours(self, direction: np.ndarray) -> np.ndarray:
        """Directions on the same columns, drawn in proportion to their likelihood."""
        near = np.vstack([self.nudged(direction, scale) for scale in _POLISH_SCALES])
        keys = self.scores(near) + self.rng.gumbel(size=len(near))
        return np.vstack([direction, near[np.argsort(-keys)[:_NEIGHBOURS]]])


def find_directions(sample: Sample, width: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Unit vectors with two or more terms among the first `width` columns, the root's first.

    The pilot tree may also split on any later column alone.
    """
    axes = np.eye(width)
    pairs = [a + slope * b for a, b in itertools.combinations(axes, 2) for slope in _PAIR_SLOPES]
    nodes = [(sample, np.array(pairs), 1)]
    for node, starts, depth in nodes:
        if node.weights.sum() < _LEAST_NODE or not np.ptp(node.targets, axis=1).any():
            continue
        for gain in (curve_gain, step_gain):
            search = _Search(node, width, gain, rng)
            direction = search.climb(axes, starts, _least_squares(node, width))
            starts = np.vstack([starts, direction])
            pays_for_a_cut = search.scores(direction[None])[0] > np.log(node.weights.sum())
            if np.count_nonzero(direction) > 1 and pays_for_a_cut:
                yield from search.neighbours(direction)
        if depth < _PILOT_DEPTH:
            nodes += [(child, starts, depth + 1) for child in _children(node, direction)]


def _least_squares(node: Sample, width: int) -> np.ndarray:
    """For each output, its slopes cut down to the largest one, the largest two, and so on."""
    values = node.values[:width]
    gram = np.cov(values, aweights=node.weights, ddof=0) + 1e-6 * np.eye(width)
    slopes = np.linalg.solve(gram, values @ node.residuals().T).T
    ranks = np.argsort(np.argsort(-np.abs(slopes)))
    starts = np.vstack([slopes * (ranks <= last) for last in range(min(width, MAX_TERMS))])
    return starts[starts.any(axis=1)]


def _children(node: Sample, direction: np.ndarray) -> list[Sample]:
    projections = np.vstack([direction @ node.values[: len(direction)], node.values])
    gains, ordered = cut_gains(node, projections)
    which, cut = np.unravel_index(gains.argmax(), gains.shape)
    left = projections[which] <= ordered[which, cut]
    return [node.take(left), node.take(~left)] if gains.any() else []


def _unit(directions: np.ndarray) -> np.ndarray:
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)
