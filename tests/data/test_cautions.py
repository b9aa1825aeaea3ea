"""Warnings that are due, and numbers that must not mislead."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import d2_tweedie_score, r2_score

from bcart_jax import load
from bcart_jax._formatting import abridged
from bcart_jax._model.leaves.concordance import concordance
from bcart_jax.methods import CARTRegressor
from tests.grown import cut, problem_of, tree_of
from tests.small_fits import regressor, steps_table

pytestmark = pytest.mark.filterwarnings(
    "error::UserWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)
X, y = steps_table()


@pytest.mark.parametrize("estimator", [regressor, CARTRegressor])
@pytest.mark.parametrize("total", [1, 9])
def test_weights_that_forbid_every_split_are_pointed_out(estimator, total):
    with pytest.warns(UserWarning, match=f"weights of these 60 rows stand for only {total} in all"):
        settings = {"sampler": "exact", "weight_kind": "repeats"} if estimator is regressor else {}
        estimator(**settings).fit(X, y, np.full(60, total / 60))


def test_weights_past_what_can_be_summed():
    with pytest.warns(UserWarning, match="those of 59 rows are rounded"):
        problem_of(X, y > 5, "classification", np.r_[1e12, np.ones(59)])
    for weight in 1e300, 1e308, 1e-300:
        with pytest.raises(ValueError, match="Scale the weights"):
            problem_of(X, y, weights=np.full(60, weight))
    problem_of(X, y, weights=np.r_[1e-30, np.full(59, 1e6)])


@pytest.mark.parametrize("extremes", [[200], [-1e4, 2e4], np.arange(9990, 10_000)])
@pytest.mark.parametrize("share_of_zeros", [0, 0.93])
def test_targets_that_hold_most_of_the_sum_of_squares_are_pointed_out(extremes, share_of_zeros):
    x = np.random.default_rng(0).random(1000)
    target = np.where(x < share_of_zeros, 0, 3 + x)
    problem_of(x[:, None], target)
    target[: len(extremes)] = extremes
    with pytest.warns(UserWarning, match="extreme targets set the scale"):
        problem_of(x[:, None], target)


def test_skewed_targets_and_rare_signals_get_no_warning():
    rng = np.random.default_rng(0)
    for target in rng.exponential(size=60), rng.normal(size=6), np.arange(60) < 2:
        problem_of(X[: len(target)], target * 1.0)


def test_names_at_only_one_of_fit_and_predict_are_pointed_out():
    numbers = X[["x", "noise"]].set_axis([2023, 2024], axis="columns")
    named, unnamed = (CARTRegressor().fit(table, y) for table in (numbers, numbers.to_numpy()))
    assert "2023 <= 29.5" in str(named.tree_)
    with pytest.warns(UserWarning, match="X does not have valid feature names"):
        named.predict(numbers.to_numpy())
    with pytest.warns(
        UserWarning, match="X has feature names, but CARTRegressor was fitted without"
    ):
        unnamed.predict(numbers)
    unnamed.predict(numbers.set_axis(["x0", "x1"], axis="columns"))


@pytest.mark.parametrize(("offset", "level"), [(0, 0), (20240301, 0), (-1.7e12, 5e8), (2024, 1e9)])
def test_a_printed_formula_gives_the_prediction(offset, level):
    table = pd.DataFrame({"due day": X["x"] + offset, "noise": X["noise"] * 1e-6})
    tree = tree_of(problem_of(table, y + level, leaf="linear"), {})
    assert np.abs(table.eval(tree.nodes[0].label) - tree.predict(table)).max() < y.std() / 100
    assert offset or len(tree.nodes[0].label) < 50


def test_rare_risks_print_apart():
    weights = [4, 9994, 39, 9959]
    problem = problem_of([[0], [0], [1], [1]], ["buy", "no"] * 2, "classification", weights)
    labels = [node.label for node in tree_of(problem, {1: cut(0, 0)}).nodes[1:]]
    assert labels == ["no (0.99950)", "no (0.9960)"]


@pytest.mark.parametrize("room", [50, 61, 90])
def test_a_long_list_loses_whole_levels(room):
    levels = [f"New Town {number}" for number in range(40)]
    shown = abridged(f"site in {{{', '.join(levels)}}}", room)
    assert len(shown) <= room
    assert set(shown.removeprefix("site in {").removesuffix("}").split(", ")) - set(levels) == {"…"}


@pytest.mark.slow
def test_each_leaf_model_has_a_score_that_suits_it(tmp_path):
    table, weights = X[["x"]].assign(died=X.index % 4 > 0), X.index % 3 + 1.0
    counts = np.where(X["x"] < 30, 1, 4) + X.index % 2
    for leaf, measure in (
        ("normal", lambda found: r2_score(counts, found, sample_weight=weights)),
        ("poisson", lambda found: d2_tweedie_score(counts, found, sample_weight=weights, power=1)),
        (
            {"kind": "survival", "event": "died"},
            lambda found: concordance(
                counts, table["died"].to_numpy(float), found, weights.to_numpy()
            ),
        ),
    ):
        model = regressor(leaf=leaf, sampler="exact", max_leaves=2).fit(table, counts)
        assert model.score(table, counts, weights) == pytest.approx(measure(model.predict(table)))
    with pytest.raises(ValueError, match="X needs that column"):
        model.score(table[["x"]], counts)
    model.save(tmp_path / "discrete.npz")
    assert load(tmp_path / "discrete.npz").score(table, counts) == model.score(table, counts) > 0.7
