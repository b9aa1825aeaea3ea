"""The estimators' own methods, and their place among scikit-learn's tools."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from bcart_jax._tree import padding
from tests.small_fits import (
    assert_same_draws,
    classifier,
    kyphosis,
    regressor,
    steps_table,
    unconverged,
)

pytestmark = unconverged
X, y = steps_table()


@pytest.fixture(scope="module")
def model():
    return regressor().fit(X, y)


@pytest.fixture(scope="module")
def class_model():
    return classifier().fit(*kyphosis())


@pytest.mark.slow
@parametrize_with_checks([regressor(restarts=4, steps=256), classifier(restarts=4, steps=256)])
def test_scikit_learns_checks(estimator, check, monkeypatch):
    # One roomy shape for all of their tables spares many compilations, and changes no draw.
    bucket, roomier = padding.bucket, {padding.row_bucket(1): 384, padding.column_bucket(1): 32}
    monkeypatch.setattr(padding, "bucket", lambda size, least: bucket(size, roomier[least]))
    check(estimator)


def test_a_pipeline_that_scales_changes_no_draw(class_model):
    pipeline = make_pipeline(StandardScaler(), classifier()).fit(*kyphosis())
    assert_same_draws(pipeline[-1], class_model)


@pytest.mark.slow
def test_a_grid_search_in_two_processes_finds_the_needed_depth():
    folds = KFold(2, shuffle=True, random_state=0)
    search = GridSearchCV(regressor(), {"max_depth": [1, 2]}, cv=folds, n_jobs=2).fit(X, y)
    assert search.best_params_ == {"max_depth": 2}
    assert search.best_score_ > 0.8


def test_a_pickle_predicts_alike_and_a_clone_is_unfitted(model):
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    for name in "modal_tree_", "converged_", "feature_importances_":
        with pytest.raises(NotFittedError):
            getattr(clone(model), name)


def test_an_unseeded_fit_is_repeated_by_its_seed():
    first = regressor(random_state=None).fit(X, y)
    assert_same_draws(first, regressor(random_state=first.seed_).fit(X, y))


def test_importances_are_shares_of_the_explained_variance(model):
    by_x, by_group = 10**2 / 4, 4**2 * 2 / 9
    expected = np.array([by_x, by_group, 0]) / (by_x + by_group)
    np.testing.assert_allclose(model.feature_importances_, expected, atol=0.02)


def test_the_single_trees_recover_the_four_cells(model):
    cells = pd.factorize(2 * (X["x"] >= 30) + (X["group"] == "b"))[0]
    np.testing.assert_array_equal(pd.factorize(model.apply(X))[0], cells)
    assert (model.decision_path(X).sum(axis=1) == 3).all()
    np.testing.assert_allclose(model.nearest_tree_.predict(X), model.predict(X), atol=0.3)


def test_a_predictive_interval_holds_the_credible_one_and_most_outcomes(model):
    (low, high), (least, most) = (
        model.predict_interval(X, 0.9, kind).T for kind in ("credible", "predictive")
    )
    assert (np.diff([least, low, model.predict(X), high, most], axis=0) > 0).all()
    assert ((least < y) & (y < most)).mean() >= 0.9


def test_costs_move_the_threshold(class_model):
    table, _ = kyphosis()
    present = class_model.predict_proba(table)[:, 1]
    expected = np.where(present > 1 / 6, "present", "absent")
    labelled = pd.DataFrame([[0, 5], [1, 0]], ["present", "absent"], ["present", "absent"])
    for costs in [[0, 1], [5, 0]], labelled:
        np.testing.assert_array_equal(class_model.predict(table, costs=costs), expected)
    assert (class_model.predict(table) != expected).any()
    with pytest.raises(ValueError, match="2 x 2"):
        class_model.predict(table, costs=[1, 5])


def test_an_unconverged_run_warns_and_shows_its_progress(capsys):
    with pytest.warns(ConvergenceWarning):
        fitted = regressor(steps=200, verbose=True).fit(X, y)
    printed = capsys.readouterr()
    assert not fitted.converged_
    assert "100%" in printed.err
    assert not printed.out


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"sampler": "temperd"}, "Did you mean 'tempered'"),
        ({"prior": {"kind": "poisson", "rat": 3}}, "Did you mean 'rate'"),
        ({"leaf": "categorical"}, "do not suit regression"),
        ({"missing": "surrogates"}, "Did you mean 'surrogate'"),
        ({"steps": 0}, "steps must be a whole number"),
        ({"random_state": -1}, "random_state must be"),
    ],
)
def test_bad_settings_are_named(params, message):
    with pytest.raises(ValueError, match=message):
        regressor(**params).fit(X, y)


@pytest.mark.slow
def test_importing_changes_no_jax_setting():
    script = (
        "import jax; before = dict(jax.config.values); from bcart_jax import *; "
        "assert before.items() <= jax.config.values.items()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
