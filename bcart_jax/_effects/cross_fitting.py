"""Predictions for each row from models that never saw it: additive splines, then boosting."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from bcart_jax._data import MISSING, TrainingData

_FOLDS = 5
_MOST_FEATURES, _MOST_CELLS, _MOST_LEVELS = 300, 50_000_000, 100
_EVIDENCE_STEPS = 6
_ROWS_FOR_BOOSTING = 100

Floats = NDArray[np.float64]


class CrossFitter:
    """If the columns are too many for the splines, those that say most about `outcome` get them."""

    def __init__(
        self, data: TrainingData, propensity: Floats, outcome: Floats, rng: np.random.Generator
    ) -> None:
        fold = rng.permutation(data.n_rows) % _FOLDS
        self._held = [fold == each for each in range(_FOLDS)]
        self._seed, self._codes = int(rng.integers(2**31)), data.codes
        blocks = [np.ones((1, data.n_rows)), *_blocks_that_fit(data, propensity, outcome)]
        self._basis = np.vstack(blocks).T
        self._block = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
        grams = [(part := self._basis[held]).T @ part for held in self._held]
        self._grams = np.sum(grams, axis=0) - grams

    def additive(self, target: Floats) -> Floats:
        """Drawn towards the mean, by as much as serves the held-out rows."""
        predicted = np.empty(len(target))
        for held, fitted in self._additive_fits(target):
            predicted[held] = fitted[held] - target[~held].mean()
        return target.mean() + _useful_part(predicted, target - target.mean())

    def with_interactions(self, target: Floats) -> Floats:
        from sklearn.ensemble import HistGradientBoostingRegressor  # Slow to import.

        booster = HistGradientBoostingRegressor(
            learning_rate=0.2,
            max_leaf_nodes=int(np.clip(len(target) ** (1 / 3) / 1.5, 4, 31)),
            min_samples_leaf=10,
            max_bins=63,
            early_stopping=True,
            validation_fraction=0.2,
            n_iter_no_change=6,
            random_state=self._seed,
        )
        codes = self._codes[np.ptp(self._codes, axis=1) > 0]
        # The booster fails on a column that has no value in the rows that it draws.
        is_sparse = (codes != MISSING).sum(axis=1, keepdims=True) < _ROWS_FOR_BOOSTING / 2
        columns = np.where(codes == MISSING, np.where(is_sparse, -1, np.nan), codes)
        additive, rest = np.zeros((2, len(target)))
        for held, fitted in self._additive_fits(target):
            additive[held] = fitted[held]
            if len(target) >= _ROWS_FOR_BOOSTING:
                table = np.vstack([columns, fitted]).T
                booster.fit(table[~held], (target - fitted)[~held])
                rest[held] = booster.predict(table[held])
        return additive + _useful_part(rest, target - additive)

    def _additive_fits(self, target: Floats) -> Iterator[tuple[NDArray[np.bool_], Floats]]:
        """Each fold's rows, and every row's prediction from the other folds."""
        for held, gram in zip(self._held, self._grams, strict=True):
            own = target[~held]
            centred = (target - own.mean()) * ~held
            weights = _ridge(gram, centred @ self._basis, centred @ centred, self._block)
            yield held, (own.mean() + self._basis @ weights).clip(own.min(), own.max())


def _ridge(gram: Floats, products: Floats, squares: float, block: NDArray[np.intp]) -> Floats:
    """Each block of features has the penalty that its evidence favours, by MacKay's updates."""
    n_rows, tiny = gram[0, 0], float(np.finfo(float).tiny)
    penalties, weights = np.full(len(block), n_rows / 10), np.zeros(len(block))
    for _ in range(_EVIDENCE_STEPS):
        inverse = np.linalg.inv(gram + np.diag(penalties))
        weights = inverse @ products
        freedom = np.bincount(block, 1 - penalties * inverse.diagonal()).clip(1e-9)
        residual = squares - weights @ (2 * products - gram @ weights)
        noise = max(float(residual), tiny) / max(float(n_rows - freedom.sum()), 1)
        sizes = np.bincount(block, weights**2) + noise * 1e-20
        penalties = (noise * freedom / sizes.clip(tiny)).clip(1e-8 * n_rows, 1e6 * n_rows)[block]
    return weights


def _useful_part(predicted: Floats, target: Floats) -> Floats:
    size = predicted @ predicted
    return predicted * np.clip(predicted @ target / size, 0, 1) if size > 0 else predicted


def _blocks_that_fit(data: TrainingData, propensity: Floats, outcome: Floats) -> Iterator[Floats]:
    """Standardised `[feature, row]`, in blocks that share a penalty."""
    room = min(_MOST_FEATURES, _MOST_CELLS // data.n_rows)
    usable = np.flatnonzero(np.ptp(data.codes, axis=1)).tolist()
    usable.sort(key=lambda at: -_association(data.codes[at], outcome))
    for position in [None, *usable]:
        for block in [propensity[None]] if position is None else _blocks(data, position):
            varying = block[np.ptp(block, axis=1) > 0][:room]
            room -= len(varying)
            if len(varying):
                yield (varying - varying.mean(axis=1)[:, None]) / varying.std(axis=1)[:, None]
        if not room:
            return


def _association(codes: NDArray[np.uint16], outcome: Floats) -> float:
    """The chi-squared of the bins' means, as a normal deviate."""
    rows, sums = np.bincount(codes), np.bincount(codes, outcome - outcome.mean())
    freedom = np.count_nonzero(rows) - 1
    explained = (sums**2 / rows.clip(1)).sum() / (outcome.var() or 1)
    return float((explained - freedom) / np.sqrt(freedom))


def _blocks(data: TrainingData, position: int) -> Iterator[Floats]:
    column, codes = data.schema.columns[position], data.codes[position]
    missing = codes == MISSING
    yield missing[None].astype(float)
    if column.categorical:
        common = np.argsort(-np.bincount(codes[~missing]), kind="stable")[:_MOST_LEVELS]
        yield (codes == common[:, None]).astype(float)
        return
    values = codes.astype(float)
    if column.is_numeric:
        raw = data.schema.numeric(data.X, [position])[:, 0]
        if not np.isinf(raw).any():
            values = raw / (np.nanmax(np.abs(raw)) or 1)
    values[missing] = np.median(values[~missing])
    yield values[None]
    shares = np.linspace(0, 1, int(np.clip(len(values) ** (1 / 3) / 2, 3, 10)) + 2)[1:-1]
    knots = np.unique(np.quantile(values[~missing], shares, method="lower"))
    yield np.maximum(values - knots[knots > values.min(), None], 0)
