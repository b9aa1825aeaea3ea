"""What the short and the Bayesian estimators share: intervals, draws and calibration."""

from typing import Any, Self

import numpy as np

from bcart_jax._data import Sampling, n_rows, target
from bcart_jax._data.tables import check_paired
from bcart_jax._data.weights import read_weights
from bcart_jax._estimators.base import TreeEstimator, TreeRegressor
from bcart_jax._estimators.contract import check_is_fitted
from bcart_jax._estimators.validating import Validated
from bcart_jax._fitted import Ensemble
from bcart_jax._fitted.calibration import Calibration, Floats, can_calibrate
from bcart_jax._fitted.draws import KINDS, Draws
from bcart_jax._fitted.survival import curve_bands, mean_curves
from bcart_jax._model.settings import one_of, whole_number
from bcart_jax._summaries.validation.overlap import check_new_rows
from bcart_jax._summaries.validation.rows import Rows

_CENSORED = "Censored times cannot be calibrated. Use predict_survival_band."


class Uncertain(TreeEstimator):
    _calibration_: Calibration | None = None

    def predict_interval(self, X: Any, level: float = 0.9, kind: str = "credible") -> np.ndarray:
        """Bounds as `[rows, 2]`, or `[rows, classes, 2]` for class probabilities.

        A "credible" interval is for the mean, and a "predictive" one for a new outcome. Both are
        equal-tailed, and trust the model. A "calibrated" one is for a new outcome too, and holds
        whatever the model. It rests on the fit's out-of-sample errors, or on those of `calibrate`.
        """
        X = self._checked(X)
        if one_of(kind, (*KINDS, "calibrated"), "kind of interval") == "calibrated":
            bounds = self._checked_calibration().interval(self._ensemble, X, level)
        else:
            bounds = self._draws().interval(X, level, kind, self._missing)
            if self._task != "regression":
                return bounds
            bounds = bounds[:, 0]
        ends = self._outcome_range  # A leaf that holds a regression may pass them.
        return bounds.clip(*ends) if ends is not None and self._domain.leaf.is_constant else bounds

    def predict_draws(self, X: Any, kind: str = "credible", draws: int | None = None) -> np.ndarray:
        """`[draws, rows]`, or `[draws, rows, classes]`, for the interval of a total or a contrast.

        They are of the means or the probabilities or, if "predictive", of new outcomes. Every call
        gives the same draws, so those of two tables pair up. By default there are about 2,000.
        """
        X, count = self._checked(X), None if draws is None else whole_number(draws, "draws", 1)
        found = self._draws(count).predictions(X, kind, self._missing)
        return found[..., 0] if self._task == "regression" else found

    def _checked_calibration(self) -> Calibration:
        if self._task != "regression":
            raise ValueError("A class has no calibrated interval: ask for a credible one.")
        if not can_calibrate(self._domain):
            raise ValueError(_CENSORED)
        if (calibration := self._calibration_ or self._own_calibration) is None:
            raise ValueError(
                "This model is not calibrated, since its fit made no cross-validation. Fit it with "
                "resamples or --holdout, or call `calibrate` with rows that it has not seen."
            )
        if (used := calibration.missing) != self._missing:
            raise ValueError(
                f"It was calibrated with missing={used!r}. Use that, or calibrate anew."
            )
        return calibration

    @property
    def _own_calibration(self) -> Calibration | None:
        """From the training rows' out-of-sample errors."""
        return None

    @property
    def _outcome_range(self) -> Any:
        return None

    def _draws(self, count: int | None = None) -> Draws:
        return Draws.of(self._ensemble, count)

    @property
    def _missing(self) -> str:
        return getattr(self, "missing", "learned")

    @property
    def _ensemble(self) -> Ensemble:
        raise NotImplementedError

    def _training_errors(self) -> Floats:
        raise NotImplementedError


class CalibratedRegressor(TreeRegressor, Validated, Uncertain):
    def calibrate(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, strata: Any = None
    ) -> Self:
        """Learn `predict_interval(kind="calibrated")` from rows that the fit has not seen."""
        check_is_fitted(self)
        trees = self._ensemble
        if not can_calibrate(trees.domain):
            raise ValueError(_CENSORED)
        sampling = Sampling(self.weight_kind, groups, strata)
        rows = Rows.read(trees.domain, self._checked(X), y, sample_weight, sampling)
        check_new_rows(self.tree_, self._training, rows)
        errors = self._training_errors()
        self._calibration_ = Calibration.of(
            trees, errors, self._missing, rows.X, rows.y, rows.design
        )
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², but for counts and amounts D², and for survival leaves Harrell's concordance.

        D² is the share of the deviance that is explained. The concordance needs X's event column.
        """
        check_paired(X, y=y, sample_weight=sample_weight)
        predicted, domain = self.predict(X), self._domain
        name, values = target.read_target(y, n_rows(X))
        values, weights = target.as_numbers(name, values), read_weights(sample_weight, len(values))
        target.check_usable(name, target.unusable_targets(values))
        features = domain.leaf.features(domain.schema, X)
        return domain.leaf.score_predictions(values, predicted, features, weights)

    def predict_survival(self, X: Any, times: Any) -> np.ndarray:
        """`[rows, times]`: with survival leaves, the probability of no event by each time."""
        X = self._checked(X)
        codes = self._domain.schema.encode(X)
        return mean_curves(self._ensemble, codes, times, self._missing)

    def predict_survival_band(self, X: Any, times: Any, level: float = 0.9) -> np.ndarray:
        """`[rows, times, 2]`: equal-tailed credible bounds on `predict_survival`, at each time."""
        X = self._checked(X)
        codes = self._domain.schema.encode(X)
        return curve_bands(self._ensemble, codes, times, level, self._missing)
