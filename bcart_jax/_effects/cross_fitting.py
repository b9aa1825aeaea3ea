"""Predictions for each row from models that never saw its group: splines, and then boosting."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray
from scipy.special import expit, logit

from bcart_jax._data import MISSING, TrainingData
from bcart_jax._effects.clock import Clock

_FOLDS = 5
_MOST_FEATURES, _MOST_LEVELS, _COLUMNS_IN_PRODUCTS = 300, 100, 6
_MOST_LEARNT = 100_000  # More rows would hardly lessen the scores' noise.
_EVIDENCE_STEPS, _MOST_NEWTON_STEPS, _UNDERSMOOTHING = 5, 12, 10
_STEP_LENGTHS, _SETTLED = 0.5 ** np.arange(6), 0.002  # a share of the deviance
_ROWS_FOR_BOOSTING, _BOOSTING_BINS, _BLOCK_ROWS = 100, 64, 1 << 18
_WORTH_BOOSTING = 0.005  # the share of the first fold's errors that it must explain
_MOST_SHARED = 0.9  # of the outcome's variance, within a group
_SHARE_OF_TIME = 0.25  # after which no further booster is begun

Floats = NDArray[np.float64]


class _Block(NamedTuple):
    """Features that share a penalty: a number for each row, or else `[feature, code]`."""

    source: Callable[[], NDArray[Any]]
    table: Floats | None = None

    def features(self, rows: NDArray[np.intp]) -> Floats:
        own = self.source()[rows]
        return own[None] if self.table is None else self.table[:, own]

    def total(self, weights: Floats, fold: NDArray[np.uint8]) -> Floats:
        """For every row, under its fold's `[fold, feature]`."""
        if self.table is None:
            return weights[fold, 0] * self.source()
        return (weights @ self.table)[fold, self.source()]


class CrossFitter:
    """If the columns are too many for the splines, those that say most about `outcome` get them."""

    def __init__(
        self,
        data: TrainingData,
        numbers: Sequence[Floats],
        outcome: Floats,
        rng: np.random.Generator,
        clock: Clock,
    ) -> None:
        clusters, size = data.design.clusters, data.n_rows
        n_units = size if clusters is None else int(clusters.max()) + 1
        fold = (rng.permutation(n_units) % _FOLDS).astype(np.uint8)
        self._fold, self._clock = fold if clusters is None else fold[clusters], clock
        self._seed, self._codes = int(rng.integers(2**31)), data.codes
        self._learnt = rows = np.sort(rng.choice(size, min(size, _MOST_LEARNT), replace=False))
        self._training = [self._fold[rows] != each for each in range(_FOLDS)]
        self._blocks = list(_blocks_that_fit(data, numbers, outcome, rows))
        widths = [1, *(1 if block.table is None else len(block.table) for block in self._blocks)]
        self._block = np.repeat(np.arange(len(widths)), widths)
        basis = np.vstack([np.ones(len(rows)), *(block.features(rows) for block in self._blocks)])
        self._means, self._spreads = basis.mean(axis=1), basis.std(axis=1)
        self._means[0], self._spreads[0] = 0, 1
        basis -= self._means[:, None]
        basis /= self._spreads[:, None]
        self._basis = basis.T
        self._apart = _decorrelating(None if clusters is None else clusters[rows], outcome[rows])
        self._independent = self._apart(self._basis)
        grams = [(part := self._independent[~own]).T @ part for own in self._training]
        self._grams = np.sum(grams, axis=0) - grams

    def additive(self, target: Floats) -> Floats:
        """Drawn towards the mean, by as much as serves the held-out rows."""
        weights, means, ends = self._least_squares(target)
        predicted = self._predict(weights, ends) - means[self._fold]
        return target.mean() + _useful_part(predicted, target - target.mean())

    def with_interactions(self, target: Floats, may_confound: bool) -> tuple[Floats, float]:
        """The predictions, and a guess at the variance of the signal that they miss.

        That is the splines' own error, and as much again as boosting found. What shrinkage leaves
        of a confounder is a bias, which is worse than a little noise.
        """
        weights, _, ends = self._least_squares(target, _UNDERSMOOTHING if may_confound else 1)
        additive, mean = self._predict(weights, ends), target.mean()
        fitted, learnt = (self._basis @ weights.T).clip(*ends).T, target[self._learnt]
        optimism = np.mean((learnt - additive[self._learnt]) ** 2)
        optimism -= np.mean((learnt - fitted) ** 2, where=self._training)
        additive = additive if may_confound else mean + _useful_part(additive - mean, target - mean)
        rest = self._boosted(target, additive, fitted)
        return additive + rest, max(float(optimism), 0) / 2 + float(np.mean(rest**2))

    def chance_of(self, flags: NDArray[np.bool_]) -> Floats:
        weights = np.array([self._logistic(flags[self._learnt], own) for own in self._training])
        index = self._predict(weights, np.outer([-12, 12], np.ones(_FOLDS)))
        chance = expit(index)
        rest = self._boosted(flags.astype(float), chance, expit(weights @ self._basis.T))
        return expit(index + rest / np.maximum(chance * (1 - chance), np.abs(rest) / 2 + 1e-9))

    def _least_squares(self, target: Floats, lenience: float = 1) -> tuple[Floats, Floats, Floats]:
        """By fold: the features' weights, the mean, and the least and the greatest target."""
        target, found = target[self._learnt], []
        for training, gram in zip(self._training, self._grams, strict=True):
            own = target[training]
            centred = self._apart(target - own.mean()) * training
            sums = gram, centred @ self._independent, centred @ centred
            weights = _ridge(*sums, len(own), self._block, lenience)
            weights[0] += own.mean()
            found.append((weights, own.mean(), (own.min(), own.max())))
        weights, means, ends = map(np.array, zip(*found, strict=True))
        return weights, means, ends.T

    def _logistic(self, flags: NDArray[np.bool_], training: NDArray[np.bool_]) -> Floats:
        basis, size = self._basis, int(training.sum())
        start, weights = logit((flags[training].sum() + 0.5) / (size + 1)), np.zeros(basis.shape[1])
        signs, before = np.where(flags, -1, 1)[training], np.inf
        for _ in range(_MOST_NEWTON_STEPS):
            chance = expit(start + (index := basis @ weights))
            root = np.sqrt(chance * (1 - chance)).clip(0.01)
            scaled = self._apart(basis * (root * training)[:, None])
            target = self._apart((root * index + (flags - chance) / root) * training)
            sums = scaled.T @ scaled, target @ scaled, float(target @ target)
            step = _ridge(*sums, size, self._block) - weights
            # For a rare arm, a whole step overshoots so far that the next ones never return.
            tried = (start + index + np.outer(_STEP_LENGTHS, basis @ step))[:, training]
            losses = np.logaddexp(0, signs * tried).sum(axis=1)
            weights += _STEP_LENGTHS[losses.argmin()] * step
            if losses.min() > (1 - _SETTLED) * before:
                break
            before = losses.min()
        weights[0] += start
        return weights

    def _predict(self, weights: Floats, ends: Floats) -> Floats:
        weights = weights / self._spreads
        predicted = (weights[:, 0] - weights @ self._means)[self._fold]
        for place, block in enumerate(self._blocks, 1):
            predicted += block.total(weights[:, self._block == place], self._fold)
        return predicted.clip(*ends[:, self._fold])

    def _boosted(self, target: Floats, additive: Floats, fitted: Floats) -> Floats:
        """What the additive predictions miss. `fitted` has each fold's, of the learnt rows."""
        rows, rest = self._learnt, np.zeros(len(target))
        if len(rows) < _ROWS_FOR_BOOSTING or self._clock.is_past(_SHARE_OF_TIME):
            return rest
        from sklearn.ensemble import HistGradientBoostingRegressor  # Slow to import.

        booster = HistGradientBoostingRegressor(
            learning_rate=0.2,
            max_leaf_nodes=int(np.clip(len(rows) ** (1 / 3) / 1.5, 4, 31)),
            min_samples_leaf=10,
            max_bins=_BOOSTING_BINS + 1,
            early_stopping=True,
            validation_fraction=0.2,
            n_iter_no_change=6,
            random_state=self._seed,
        )
        learnt = self._codes[:, rows]
        # The booster fails on a column that has no value in the rows that it draws.
        is_sparse = (learnt != MISSING).sum(axis=1, keepdims=True) < _ROWS_FOR_BOOSTING / 2
        varying = np.ptp(learnt, axis=1) > 0
        widths = (
            learnt.max(axis=1, where=learnt != MISSING, initial=0)[:, None] // _BOOSTING_BINS + 1
        )
        edges = np.quantile(additive[rows], np.arange(1, _BOOSTING_BINS) / _BOOSTING_BINS)

        def table(own: NDArray[np.intp], predicted: Floats) -> Floats:
            """Binned already, which spares the booster a third of its time."""
            codes = self._codes[:, own]
            columns = np.where(codes == MISSING, np.where(is_sparse, -1, np.nan), codes // widths)
            return np.vstack([columns[varying], edges.searchsorted(predicted)]).T

        for fold, training in enumerate(self._training):
            if self._clock.is_past(_SHARE_OF_TIME):
                break
            self._clock.show(f"cross-fitting fold {fold + 1} of {_FOLDS}")
            own, held = fitted[fold, training], np.flatnonzero(self._fold == fold)
            booster.fit(table(rows[training], own), target[rows[training]] - own)
            for start in range(0, len(held), _BLOCK_ROWS):
                block = held[start : start + _BLOCK_ROWS]
                rest[block] = booster.predict(table(block, additive[block]))
            missed = target[held] - additive[held]
            useful = _useful_part(rest[held], missed)
            if not fold and useful @ missed < _WORTH_BOOSTING * (missed @ missed):
                return np.zeros(len(target))
        return _useful_part(rest, target - additive)


def shared_variance(groups: NDArray[np.int32], values: Floats) -> float:
    """The intraclass correlation. The labels run from 0, with none unused."""
    means = np.bincount(groups, values) / np.bincount(groups)
    within = ((values - means[groups]) ** 2).sum() / max(len(groups) - len(means), 1)
    return float(np.clip(1 - within / (values.var() or 1), 0, _MOST_SHARED))


def _decorrelating(groups: NDArray[np.int32] | None, outcome: Floats) -> Callable[[Floats], Floats]:
    """Takes out of `[row, ...]` what a group's rows share, as a model of random effects does.

    Otherwise a column that is constant in each group would seem to explain the groups' own noise.
    """
    if groups is None:
        return lambda values: values
    groups = np.unique(groups, return_inverse=True)[1].astype(np.int32)
    sizes = np.bincount(groups)
    means = scipy.sparse.csr_array((1 / sizes[groups], (groups, np.arange(len(groups)))))
    shared = shared_variance(groups, outcome)
    parts = scipy.sparse.diags_array(1 - (1 + sizes * shared / (1 - shared)) ** -0.5) @ means
    return lambda values: values - (parts @ values)[groups]


def _ridge(
    gram: Floats,
    products: Floats,
    squares: float,
    n_rows: int,
    block: NDArray[np.intp],
    lenience: float = 1,
) -> Floats:
    """Each block of features has the penalty that its evidence favours, by MacKay's updates."""
    size, tiny = gram[0, 0], float(np.finfo(float).tiny)
    penalties, weights = np.full(len(block), size / 10), np.zeros(len(block))
    for _ in range(_EVIDENCE_STEPS):
        inverse = np.linalg.inv(gram + np.diag(penalties))
        weights = inverse @ products
        freedom = np.bincount(block, 1 - penalties * inverse.diagonal()).clip(1e-9)
        residual = squares - weights @ (2 * products - gram @ weights)
        noise = max(float(residual), tiny) / max(float(n_rows - freedom.sum()), 1)
        sizes = np.bincount(block, weights**2) + noise * 1e-20
        penalties = (noise * freedom / sizes.clip(tiny)).clip(1e-8 * size, 1e6 * size)[block]
    return np.linalg.solve(gram + np.diag(penalties / lenience), products)


def _useful_part(predicted: Floats, target: Floats) -> Floats:
    size = predicted @ predicted
    return predicted * np.clip(predicted @ target / size, 0, 1) if size > 0 else predicted


def _blocks_that_fit(
    data: TrainingData, numbers: Sequence[Floats], outcome: Floats, rows: NDArray[np.intp]
) -> Iterator[_Block]:
    """Only features that vary among these rows."""
    room, codes = _MOST_FEATURES, data.codes[:, rows]
    usable = np.flatnonzero(np.ptp(codes, axis=1)).tolist()
    usable.sort(key=lambda at: -_association(codes[at], outcome[rows]))
    for block in itertools.chain(
        (_Block(own.view) for own in numbers),
        _products(data, usable[:_COLUMNS_IN_PRODUCTS], rows),
        *(_blocks(data, position, rows) for position in usable),
    ):
        varying = np.flatnonzero(np.ptp(block.features(rows), axis=1) > 1e-12)[:room]
        room -= len(varying)
        if len(varying):
            yield block if block.table is None else block._replace(table=block.table[varying])
        if not room:
            return


def _products(data: TrainingData, positions: list[int], rows: NDArray[np.intp]) -> Iterator[_Block]:
    """Of two columns' centred ranks. Boosting learns a smooth interaction slowly."""
    ranks = {}
    for position in positions:
        column = data.schema.columns[position]
        if not column.categorical or column.n_bins == 2:
            sizes = np.bincount(data.codes[position, rows], minlength=column.n_bins)[
                : column.n_bins
            ]
            ranks[position] = np.append((sizes.cumsum() - sizes / 2) / sizes.sum() - 0.5, 0)

    def product(*pair: int) -> Floats:
        first, second = (ranks[at].take(data.codes[at], mode="clip") for at in pair)
        return first * second

    for pair in itertools.combinations(ranks, 2):
        yield _Block(functools.partial(product, *pair))


def _association(codes: NDArray[np.uint16], outcome: Floats) -> float:
    """The chi-squared of the bins' means, as a normal deviate."""
    rows, sums = np.bincount(codes), np.bincount(codes, outcome - outcome.mean())
    freedom = np.count_nonzero(rows) - 1
    explained = (sums**2 / rows.clip(1)).sum() / (outcome.var() or 1)
    return float((explained - freedom) / np.sqrt(freedom))


def _blocks(data: TrainingData, position: int, rows: NDArray[np.intp]) -> Iterator[_Block]:
    """A slope is of the raw values. All else is looked up by bin, which is quick on long tables."""
    column = data.schema.columns[position]
    bins = np.arange(column.n_bins + 1)
    all_codes = functools.partial(np.minimum, data.codes[position], column.n_bins)
    codes = all_codes()[rows]
    sizes, present = np.bincount(codes, minlength=len(bins)), codes < column.n_bins
    yield _Block(all_codes, (bins == column.n_bins)[None] * 1.0)
    if column.categorical:
        common = np.argsort(-sizes[:-1], kind="stable")[:_MOST_LEVELS]
        yield _Block(all_codes, (bins == common[:, None]) * 1.0)
        return

    def numbers() -> Floats:
        raw = (
            data.schema.numeric(data.X, [position])[:, 0] if column.is_numeric else np.array(np.inf)
        )
        raw = all_codes() * 1.0 if np.isinf(raw).any() else raw / (np.nanmax(np.abs(raw)) or 1)
        raw[data.codes[position] == MISSING] = np.median(raw[rows][present])
        return raw

    source = functools.cache(numbers) if len(rows) == data.n_rows else numbers
    yield _Block(source)
    values = source()[rows]
    held = np.flatnonzero(sizes)
    by_bin = np.interp(bins, held, np.bincount(codes, values)[held] / sizes[held])
    shares = np.linspace(0, 1, int(np.clip(len(values) ** (1 / 3) / 2, 3, 10)) + 2)[1:-1]
    knots = np.unique(np.quantile(by_bin[codes[present]], shares, method="lower"))
    yield _Block(all_codes, np.maximum(by_bin - knots[knots > by_bin[codes].min(), None], 0))
    if len(held) > 2:
        yield _Block(all_codes, (by_bin > knots[:, None]).astype(float))
