import json

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn import ensemble
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

import bcart_jax
from bcart_jax import datasets, methods, plots
from bcart_jax._cli import main
from bcart_jax._estimators.classic import METHODS
from bcart_jax._tree import padding

# The search compiles the sampler's moves, so it has a file of its own.
GREEDY = ["cart", "chaid", "bumping", "bagging", "forest", "boosting"]


def small(name, classifies, **settings):
    model = METHODS[name][classifies](random_state=0)
    quick = {"n_estimators": 8, "folds": 3}
    return model.set_params(**{k: v for k, v in quick.items() if hasattr(model, k)} | settings)


def outputs(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def numbers(n_rows=250, seed=0):
    """No ties, and few enough values that every cut is on offer."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4)).astype(np.float32)
    return X, X[:, 0] * X[:, 1] + 2 * X[:, 2] + rng.normal(size=n_rows)


def messy(classifies):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.normal(size=120), "site": rng.choice(list("abcd"), 120)})
    X = X.mask(rng.random(X.shape) < 0.1)
    y = 2.0 * X["site"].isin(["a", "c"]) + X["dose"].fillna(2) + rng.normal(0, 0.3, 120)
    return X, (np.where(y > 1, "high", "low") if classifies else y.to_numpy())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["cart", "chaid", "forest", "boosting"])
@pytest.mark.parametrize("classifies", [False, True])
def test_scikit_learns_checks(name, classifies, monkeypatch):
    # One roomy shape for all of their tables spares many compilations.
    bucket, roomier = padding.bucket, {padding.row_bucket(1): 384, padding.column_bucket(1): 32}
    monkeypatch.setattr(padding, "bucket", lambda size, least: bucket(size, roomier[least]))
    model = small(name, classifies, max_leaves=16)
    check_estimator(model.set_params(learning_rate=0.5) if name == "boosting" else model)


@pytest.mark.parametrize("name", GREEDY)
@pytest.mark.parametrize("classifies", [False, True])
def test_weights_are_repeats_in_any_order(name, classifies):
    X, y = messy(classifies)
    rng = np.random.default_rng(1)
    weights = rng.integers(3, size=120)
    rows = rng.permutation(np.arange(120).repeat(weights))
    weighted = small(name, classifies).fit(X, y, weights)
    repeated = small(name, classifies).fit(X.iloc[rows], y[rows])
    np.testing.assert_array_equal(outputs(weighted, X), outputs(repeated, X))


@pytest.mark.parametrize("name", GREEDY)
@pytest.mark.parametrize("classifies", [False, True])
def test_the_command_line_saves_what_python_fits(name, classifies, tmp_path):
    X, y = messy(classifies)
    table, saved, settings = (str(tmp_path / file) for file in ("t.csv", "m.npz", "m.json"))
    X.assign(y=y).to_csv(table, index=False)
    model = small(name, classifies).fit(X, y)
    (tmp_path / "m.json").write_text(json.dumps(model.get_params() | {"prior": "depth"}))
    fit = ["fit", table, "--target", "y", "--method", name, "--model", settings]
    result = CliRunner().invoke(main, [*fit, "--out", saved, "--json"])
    assert json.loads(result.stdout)["method"] == name
    assert "ignores the model file's 'prior'" in result.stderr
    loaded = bcart_jax.load(saved)
    np.testing.assert_allclose(outputs(loaded, X), outputs(model, X))
    assert loaded._describe() == model._describe()
    assert len(CliRunner().invoke(main, ["predict", saved, table]).stdout.splitlines()) == 121
    assert model.score(X, y) > 0.6
    assert model.feature_importances_.sum() == pytest.approx(1)
    tree = loaded.tree_ if hasattr(loaded, "tree_") else loaded.trees_[1]
    assert "CASE" in tree.to_sql()
    assert plots.tree(tree, ax=plt.Figure().subplots()).texts


@pytest.mark.parametrize("name", GREEDY)
def test_degenerate_tables_give_a_constant(name):
    X, y = numbers(120)
    for rows, target in ((120, np.full(120, 0.1)), (1, y)):
        model = small(name, False).fit(X[:rows], target[:rows])
        np.testing.assert_allclose(model.predict(X), target[0])
    assert small(name, True).fit(X, ["only"] * 120).predict_proba(X) == pytest.approx(1)
    assert np.ptp(small(name, False).fit(X * 0, y).predict(X)) == 0


@pytest.mark.parametrize("name", GREEDY)
def test_the_targets_units_do_not_matter(name):
    X, y = numbers(120)
    plain = small(name, False, min_samples_leaf=5).fit(X, y).predict(X)
    for scale, shift in ((1e-9, 0), (1e9, 0), (1, 1e9)):
        model = small(name, False, min_samples_leaf=5).fit(X, y * scale + shift)
        np.testing.assert_allclose((model.predict(X) - shift) / scale, plain, atol=1e-5)


def test_cart_at_a_given_alpha_is_scikit_learns():
    X, y = numbers()
    for alpha in (0, 0.01, 0.2):
        ours = methods.CARTRegressor(ccp_alpha=alpha).fit(X, y)
        theirs = DecisionTreeRegressor(min_samples_leaf=5, ccp_alpha=alpha).fit(X, y)
        np.testing.assert_allclose(ours.predict(X), theirs.predict(X))
    path = DecisionTreeRegressor(min_samples_leaf=5).cost_complexity_pruning_path(X, y)
    np.testing.assert_allclose(ours.pruning_path_["ccp_alpha"], path.ccp_alphas, rtol=1e-5)
    assert [ours.subtree(size).n_leaves for size in ours.pruning_path_.index] == list(
        ours.pruning_path_.index
    )


@pytest.mark.parametrize("classifies", [False, True])
def test_carts_held_out_losses_are_those_of_refits(classifies):
    X, y = numbers(40)
    X, y = X[:, 2:3], (y > 0 if classifies else y)
    cuts = {"x0": np.linspace(-2, 2, 200).tolist()}
    model = small("cart", classifies, folds=40, cuts=cuts).fit(X, y)
    alphas = model.pruning_path_["ccp_alpha"].to_numpy()
    losses = []
    for row in range(40):
        refit = small("cart", classifies, ccp_alpha=np.sqrt(alphas[-2] * alphas[-1]), cuts=cuts)
        found = outputs(refit.fit(X, y, np.arange(40) != row), X[[row]])[0]
        losses.append(
            -np.log(max(found[int(y[row])], 1e-3)) if classifies else (found - y[row]) ** 2
        )
    assert model.pruning_path_["cv_loss"].iloc[-2] == pytest.approx(np.mean(losses))


def test_cross_validation_finds_the_five_leaves():
    table = datasets.load("five_leaf")
    model = methods.CARTRegressor(one_standard_error=True, random_state=0)
    model.fit(table.drop(columns="y"), table["y"])
    path = model.pruning_path_
    best = path.loc[path["cv_loss"].idxmin()]
    close = path.index[path["cv_loss"] <= best["cv_loss"] + best["cv_error"]]
    assert model.tree_.n_leaves == close.min()
    assert 5 <= model.tree_.n_leaves <= 7
    assert best["cv_loss"] == pytest.approx(4, rel=0.15)


def test_bumping_solves_the_parity_that_greed_misses():
    X, _ = numbers()
    y = (X[:, 0] > 0) ^ (X[:, 1] > 0)
    greedy = methods.CARTClassifier(ccp_alpha=0).fit(X, y).subtree(5)
    bumped = methods.BumpingClassifier(n_leaves=5, random_state=0).fit(X, y).tree_
    assert bumped.n_leaves <= 5 and min(bumped.leaf_sizes) >= 5
    assert bumped.loss < greedy.loss / 3


def test_the_out_of_bag_error_foretells_the_error_on_new_rows():
    (X, y), (new_X, new_y) = numbers(1000), numbers(2000, seed=1)
    forest = methods.ForestRegressor(n_estimators=60, random_state=0).fit(X, y)
    assert forest.oob_error_ == pytest.approx(np.std(forest.predict(new_X) - new_y), rel=0.1)
    assert forest.oob_error_ > 2 * np.std(forest.predict(X) - y)
    forest = methods.ForestClassifier(n_estimators=60, random_state=0).fit(X, y > 0)
    assert forest.oob_error_ == pytest.approx(1 - forest.score(new_X, new_y > 0), abs=0.05)


def test_random_columns_vary_the_structure():
    X, y = numbers()
    bagging = methods.BaggingRegressor(n_estimators=60, random_state=0).fit(X, y).variation_
    forest = methods.ForestRegressor(n_estimators=60, max_features=1, random_state=0).fit(X, y)
    assert bagging["root"]["x2"] == 1
    assert all(0.1 < forest.variation_["root"][name] < 0.4 for name in ("x0", "x1", "x2", "x3"))
    assert 0 < forest.variation_["same_leaf"] < bagging["same_leaf"] < 1


def test_least_squares_boosting_is_scikit_learns():
    X, y = numbers()
    settings = {"n_estimators": 30, "min_samples_leaf": 5}
    ours = methods.BoostingRegressor(**settings).fit(X, y)
    theirs = ensemble.GradientBoostingRegressor(**settings).fit(X, y)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-6)


def test_adaboost_is_scikit_learns():
    X, y = numbers()
    y = np.digitize(y, [-1, 1])
    settings, limits = {"n_estimators": 15, "learning_rate": 0.5}, {"max_depth": 2}
    ours = methods.BoostingClassifier(**settings, **limits, min_samples_leaf=10).fit(X, y)
    tree = DecisionTreeClassifier(**limits, min_samples_leaf=10)
    theirs = ensemble.AdaBoostClassifier(tree, **settings, random_state=0).fit(X, y)
    np.testing.assert_allclose(ours.ensemble_.weights, theirs.estimator_weights_)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize(
    ("name", "setting", "message"),
    [
        ("cart", {"criterion": "gini"}, "Unknown criterion 'gini'"),
        ("cart", {"ccp_alpha": -1}, "ccp_alpha must be 0 or more"),
        ("cart", {"folds": 1}, "folds must be a whole number from 2"),
        ("chaid", {"alpha": 5}, "alpha must be a finite number above 0 and below 1"),
        ("forest", {"max_features": "all"}, "max_features must be a count"),
        ("forest", {"n_estimators": 10**9}, "n_estimators must be a whole number from 1 to 10,000"),
        ("boosting", {"learning_rate": 0}, "learning_rate must be"),
        ("search", {"penalty": -1}, "penalty must be 0 or more"),
    ],
)
def test_bad_settings_are_named(name, setting, message):
    with pytest.raises(ValueError, match=message):
        small(name, False, **setting).fit(*numbers(120))
