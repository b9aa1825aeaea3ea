"""A leaf model answers for itself, so the one in docs/leaves.md needs no other edit."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import mean_poisson_deviance

from bcart_jax import ShortTreeRegressor, load
from tests.small_fits import unconverged

pytestmark = unconverged
_GUIDE = (Path(__file__).parents[2] / "docs" / "leaves.md").read_text()
_NAMES = {"np": np, "__name__": __name__}
exec(re.search(r"(?s)import jax.numpy.*?(?=\nmodel = )", _GUIDE)[0], _NAMES)


class RateLeaf(_NAMES["ExponentialLeaf"]):
    """Its parameter is not its value, and a draw has a parameter more."""

    kind = "exponential by rate"

    def parameters(self, sums):
        return 1 / super().parameters(sums)

    def draw_parameters(self, sums, rng):
        return np.concatenate([1 / super().draw_parameters(sums, rng), np.ones_like(sums[:1])])

    def predict(self, parameters, features):
        return 1 / parameters[:1]

    def log_density(self, parameters, features, y):
        return np.log(parameters[0] * parameters[1]) - y * parameters[0]


def waits(seed, rows=400):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"busy": rng.integers(0, 2, rows), "noise": rng.integers(0, 5, rows)})
    return X, rng.exponential(np.where(X["busy"], 0.08, 0.02))


@pytest.fixture(scope="module", params=["exponential", "exponential by rate"])
def model(request):
    fitted = ShortTreeRegressor(leaf=request.param, max_leaves=2, resamples=20, random_state=0)
    fitted.fit(*waits(0)).validate(*waits(1))
    return fitted


@pytest.mark.slow
def test_its_held_out_loss_is_its_own_deviance(model):
    # Cross-validation adds about two for each parameter, where Poisson's deviance is 1,600 away.
    excess = model.sizes_["held_out_loss"] - model.sizes_["loss"]
    assert model.splits_["column"].tolist() == ["busy"] and excess.between(-2, 15).all()


@pytest.mark.slow
def test_its_leaves_have_their_means_and_intervals(model):
    (X, y), leaves = waits(0), model.leaves_
    groups = pd.Series(y).groupby(X["busy"])
    np.testing.assert_allclose(leaves["value"], groups.mean(), rtol=0.02)
    np.testing.assert_allclose(leaves["upper"] - leaves["lower"], 3.3 * groups.sem(), rtol=0.5)
    assert model.predict_interval(X).min() > 0


@pytest.mark.slow
def test_it_is_validated_by_its_own_density(model):
    (X, y), scores = waits(1), model.validation_.scores
    expected = -stats.expon.logpdf(y, scale=model.predict(X)).mean()
    assert scores["loss"]["short tree"] == pytest.approx(expected)
    assert ("forest" in scores.index) == (model.leaf == "exponential")
    assert scores["gain"]["short tree"] > 4 * scores["gain_error"]["short tree"]


@pytest.mark.slow
def test_it_is_reported_and_saved(model, tmp_path):
    model.save(tmp_path / "model")
    loaded, X = load(tmp_path / "model"), waits(2)[0]
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    assert loaded.report() == model.report() and "Do not rely" not in model.report()


@pytest.mark.slow
def test_counts_are_validated_by_their_deviance():
    """The few rows of vast exposure would decide an RMSE."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"young": rng.integers(0, 2, 2000), "years": rng.lognormal(0, 1.5, 2000)})
    y = rng.poisson(X["years"] * (0.1 + 0.15 * X["young"]))
    leaf = {"kind": "poisson", "exposure": "years"}
    model = ShortTreeRegressor(leaf=leaf, max_leaves=2, resamples=10, random_state=0)
    found = model.fit(X[:1000], y[:1000]).validate(X[1000:], y[1000:])
    expected = mean_poisson_deviance(y[1000:], model.predict(X[1000:]))
    assert found.loss_name == "deviance"
    assert found.scores["loss"]["short tree"] == pytest.approx(expected)
    assert "Do not rely" not in model.report()


def test_a_log_scale_is_validated_on_that_scale():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"large": rng.integers(0, 2, 600)})
    y = rng.lognormal(X["large"], 1.5)
    model = ShortTreeRegressor(leaf="lognormal", resamples=0, random_state=0).fit(X[:300], y[:300])
    own = model.validate(X[300:], y[300:]).scores.loc["short tree"]
    errors = np.log(y[300:] / model.predict(X[300:]))
    assert own["loss"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert own["gain"] > 2 * own["gain_error"]
