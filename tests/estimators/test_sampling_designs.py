"""Survey weights, copies, groups and strata, from `fit` to the report."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import stats
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.neighbors import KNeighborsRegressor

from bcart_jax import ShortTreeClassifier, ShortTreeRegressor, load
from bcart_jax.methods import compare
from tests.search.spaces import mixed_table
from tests.small_fits import assert_same_draws, regressor, steps_table, unconverged

pytestmark = unconverged
QUICK = {"max_leaves": 2, "resamples": 10, "random_state": 0}


def survey(seed=0, shift=0.0):
    """Forty schools in five regions, drawn with unequal chances. y steps up with `a`."""
    rng = np.random.default_rng(seed)
    school = np.arange(800) // 20
    X = pd.DataFrame(rng.random((800, 2)), columns=["a", "b"])
    y = 2.0 * (X["a"] > 0.5) + rng.normal(0, 0.5, 40)[school] + rng.normal(shift, 1, 800)
    return X, y, rng.lognormal(7, 0.6, 800), {"groups": school, "strata": school % 5}


X, y, WEIGHTS, LABELS = survey()


@pytest.fixture(scope="module")
def model():
    return ShortTreeRegressor(**QUICK).fit(X, y, WEIGHTS, **LABELS)


def test_the_scale_of_sampling_weights_changes_nothing(model):
    scaled = ShortTreeRegressor(**QUICK).fit(X, y, WEIGHTS / 1234.5, **LABELS)
    pd.testing.assert_frame_equal(scaled.leaves_, model.leaves_)
    pd.testing.assert_frame_equal(scaled.splits_, model.splits_)
    assert "read as sampling weights" in model.notices_[0]
    assert "40 groups in 5 strata" in model.notices_[1]


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_table_of_counts_gives_what_its_expanded_rows_give(class_weight):
    cells = pd.DataFrame(np.ndindex(2, 2, 3, 2), columns=["a", "b", "left out", "y"])
    counts = np.random.default_rng(0).poisson(40 + 90 * (cells["a"] & cells["y"]))
    rows = cells.iloc[np.arange(len(cells)).repeat(counts)].sample(frac=1, random_state=0)
    counted, expanded = (
        ShortTreeClassifier(class_weight=class_weight, **QUICK).fit(own[["a", "b"]], own["y"], n)
        for own, n in ((cells, counts), (rows, None))
    )
    assert counted.tree_.n_leaves == 2
    pd.testing.assert_frame_equal(counted.leaves_, expanded.leaves_)
    pd.testing.assert_frame_equal(counted.sizes_.iloc[:, 1:], expanded.sizes_.iloc[:, 1:])


def test_a_survey_of_discrete_answers_is_not_taken_for_a_table_of_counts():
    with pytest.raises(ValueError, match="large whole numbers"):
        ShortTreeClassifier().fit(X > 0.5, y > 1, WEIGHTS.round())


def test_rows_are_real_and_rates_are_the_populations(tmp_path):
    ShortTreeClassifier(**QUICK).fit(X, y > 1.5, WEIGHTS).save(tmp_path / "model")
    found = load(tmp_path / "model")
    table, by_leaf = found.leaf_table(), pd.DataFrame({"y": y > 1.5, "w": WEIGHTS})
    by_leaf = by_leaf.assign(wy=by_leaf["y"] * WEIGHTS).groupby(found.apply(X))
    np.testing.assert_array_equal(table["rows"], by_leaf.size())
    np.testing.assert_array_equal(table["events"], by_leaf["y"].sum())
    np.testing.assert_allclose(table["rate"], by_leaf["wy"].sum() / by_leaf["w"].sum(), 1e-6)


def test_a_posterior_takes_sampling_weights_at_their_effective_size(tmp_path):
    X, y = steps_table()
    weights = np.resize([1000.5, 3001.5], len(y))
    sampled = regressor().fit(X, y, weights)
    effective = weights * weights.sum() / (weights**2).sum()
    np.testing.assert_allclose(sampled.posterior_.problem.data.weights, effective, 1e-3)
    assert_same_draws(sampled, regressor().fit(X, y, weights / 7))
    sampled.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert (
        loaded.modal_tree_.leaf_sizes == np.unique(loaded.apply(X), return_counts=True)[1].tolist()
    )
    assert loaded.short_tree(2, resamples=0).leaves_["rows"].tolist() == [30, 30]


def test_copies_are_shown_as_rows_and_add_no_precision():
    once = ShortTreeRegressor(**QUICK).fit(X, y).leaves_
    with pytest.warns(UserWarning, match="3,200 of the 4,000 rows seem to be copies"):
        copied = ShortTreeRegressor(**QUICK).fit(pd.concat([X] * 5), pd.concat([y] * 5)).leaves_
    np.testing.assert_array_equal(copied["rows"], 5 * once["rows"])
    widths = [(table["upper"] - table["lower"]).sum() for table in (once, copied)]
    assert widths[1] == pytest.approx(widths[0], rel=0.35)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_few_copies_are_noted_with_no_warning():
    rows = np.append(np.arange(800), [0] * 5)
    model = ShortTreeRegressor(**QUICK).fit(X.iloc[rows], y.iloc[rows])
    assert "\nNote: 5 of the 805 rows seem to be copies" in model._describe()


def test_groups_are_refused_where_they_cannot_be_allowed_for():
    with pytest.raises(ValueError, match="only 3 groups"):
        ShortTreeRegressor().fit(X, y, groups=np.arange(800) % 3)
    with pytest.warns(UserWarning, match="only 8 groups"):
        ShortTreeRegressor(**QUICK).fit(X, y, groups=np.arange(800) % 8)
    with pytest.raises(ValueError, match="Fit a ShortTreeRegressor"):
        regressor().fit(X, y, **LABELS)


def test_groups_that_were_not_given_are_pointed_out():
    rng = np.random.default_rng(0)
    school = rng.permutation(LABELS["groups"])
    table = X.assign(size=rng.random(40)[school], urban=rng.integers(2, size=40)[school])
    outcome = rng.normal(rng.normal(0, 0.5, 40)[school])
    with pytest.warns(UserWarning, match="about 40 groups: within each, 'size', 'urban' stay"):
        noticed = ShortTreeRegressor(**QUICK).fit(table, outcome)
    assert "about 40 groups" in noticed.report()
    assert not ShortTreeRegressor(**QUICK).fit(table, rng.normal(size=800)).notices_
    ages = pd.DataFrame({"age": school, "band": school // 10, "square": (school - 20) ** 2})
    assert not ShortTreeRegressor(**QUICK).fit(ages, outcome).notices_
    coded = pd.DataFrame({"degree": rng.permutation(40)[school], "level": school})
    coded["degree"] = coded["degree"].map("degree {}".format)
    assert not ShortTreeRegressor(**QUICK).fit(coded, outcome).notices_


def test_routed_groups_reach_the_splitter_and_the_short_tree():
    options = {"cv": GroupKFold(2), "params": {"groups": LABELS["groups"]}}
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_validate(ShortTreeRegressor(**QUICK), X, y, return_estimator=True, **options)
        assert not regressor().get_metadata_routing().consumes("fit", ["groups"])
    assert "20 groups" in found["estimator"][0].notices_[0]


def test_validation_has_the_linearised_errors_of_a_survey(model):
    new_X, new_y, weights, labels = survey(1)
    found = model.validate(new_X, new_y, weights.round(), **labels)
    assert (found.rows, found.seen_share, found.shift) == (800, 0, None)
    for node, leaf in found.leaves.iterrows():
        own = weights.round() * (model.apply(new_X) == node)
        mean = own @ new_y / own.sum()
        totals = (
            (own * (new_y - mean) / own.sum()).groupby([labels["strata"], labels["groups"]]).sum()
        )
        error = np.sqrt(8 * totals.groupby(level=0).var().sum())
        assert leaf["new"] == pytest.approx(mean)
        assert leaf["new_upper"] - mean == pytest.approx(stats.t.ppf(0.95, 35) * error, rel=0.03)
    with pytest.warns(UserWarning, match="Give their groups too"):
        model.validate(new_X, new_y, weights)


def test_groups_make_calibration_rows_worth_fewer():
    fitted = ShortTreeRegressor(**QUICK).fit(X, y)
    new_X, new_y, _, labels = survey(1)
    noisy = new_y + np.random.default_rng(0).normal(0, 5, 40)[labels["groups"]]
    fitted.calibrate(new_X, noisy).predict_interval(X, 0.995, "calibrated")
    with pytest.raises(ValueError, match="needs 199 held-out rows"):
        fitted.calibrate(new_X, noisy, **labels).predict_interval(X, 0.995, "calibrated")


def test_the_first_sentence_tells_of_a_shifted_level(model):
    new_X, new_y, weights, labels = survey(1, shift=1.0)
    found = model.validate(new_X, new_y, weights, **labels)
    assert found.shift.observed - found.shift.predicted == pytest.approx(1, abs=0.3)
    assert "The level has shifted" in str(found)
    assert (
        "no longer hold: on 800 new rows 2 of its 2 leaves do not agree" in model.summary()["trust"]
    )


def test_validation_notices_the_training_rows(tmp_path):
    fitted = ShortTreeRegressor(**QUICK).fit(X[:400], y[:400])
    with pytest.warns(UserWarning, match="About 5[01]% of these rows seem to be training rows"):
        fitted.validate(X, y)
    assert "has not had a fair trial" in fitted.summary()["trust"]
    fitted.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.validate(X[400:], y[400:]).seen_share == 0
    with pytest.warns(UserWarning, match="All of these rows"):
        loaded.validate(X[:400], y[:400])


@pytest.mark.parametrize("table", [X[["a"]], X.round(1), X > 0.5], ids=["one", "coarse", "flags"])
def test_rows_that_only_coincide_are_not_taken_for_training_rows(table):
    fitted = ShortTreeClassifier(**QUICK).fit(table[:200], y[:200] > 1)
    assert fitted.validate(table[200:], y[200:] > 1).seen_share == 0


def test_compared_and_rival_trees_allow_for_groups():
    rng, school = np.random.default_rng(0), LABELS["groups"]
    table, noise = rng.random((80, 2))[school], rng.normal(rng.normal(0, 1, 40)[school])
    short = ShortTreeRegressor(resamples=0, random_state=0)
    assert compare({"short": short}, table, noise, groups=school, folds=2)["leaves"].item() == 1
    new = rng.random((40, 2))[school], rng.normal(rng.normal(0, 1, 40)[school])
    scores = short.fit(table, noise, groups=school).validate(*new, groups=school).scores
    assert scores["loss"]["pruned CART"] < 1.15 * scores["loss"]["no predictors"]


def test_compared_methods_never_see_a_held_out_rows_copy_or_group():
    methods = {"nearest": KNeighborsRegressor(1), "mean": DummyRegressor()}
    noise = np.random.default_rng(0).normal(size=200).repeat(4)
    copied, alike = X.iloc[np.arange(800) // 4], X.iloc[np.arange(800) // 4] + X.to_numpy() / 1e4
    for table, labels in (copied, {}), (alike, {"groups": np.arange(800) // 4}):
        found = compare(methods, table, noise, **labels)
        assert found["loss"].idxmin() == "mean"
        assert found["error"]["mean"] == pytest.approx(np.sqrt(1 / 400), rel=0.25)


def test_one_frequent_row_among_honest_pairs_is_no_copy():
    table, outcome = mixed_table(70, 3)
    fitted = ShortTreeClassifier(**QUICK).fit(table, pd.qcut(outcome, 3, labels=False))
    assert table.value_counts(dropna=False).max() >= 4
    assert not any("copies" in notice for notice in fitted.notices_)
