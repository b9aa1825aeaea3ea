"""Effect trees beyond a clean two-arm trial: few events, groups, more arms, rules, confounding."""

import duckdb
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import expit

from bcart_jax import load, plots
from bcart_jax._data import Design
from bcart_jax._effects import cross_fitting
from bcart_jax._effects.arms import _plain_control, plain_direction
from bcart_jax._effects.cross_fitting import shared_variance
from bcart_jax._effects.means import _for_few_units
from bcart_jax._effects.policy import Policy
from tests.effects.test_effects import fit, trial


def mailing(rows=1500, seed=0):
    """A letter works on the old, and a call at one site."""
    X, rng = trial(rows, seed=seed)[0], np.random.default_rng([seed, 1])
    X["arm"] = rng.choice(["none", "letter", "call"], rows)
    effects = np.column_stack([0.2 + 2 * (X["site"] == "a"), 1.2 * (X["age"] > 50)])
    y = X["age"] / 20 + rng.normal(0, 0.7, rows)
    return (
        X,
        y + (effects * (X[["arm"]] == "call").assign(b=X["arm"] == "letter")).sum(axis=1),
        effects,
    )


@pytest.fixture(scope="module")
def three_arms():
    return fit(*mailing()[:2], max_leaves=6, resamples=10, cost={"letter": 0.3, "call": 0.6})


@pytest.mark.parametrize(
    ("arms", "control"),
    [
        (["Letter", "No letter"], 1),
        (["call", "letter", "none"], 2),
        (["0_placebo", "1_indomethacin"], 0),
        ([False, True], 0),
        ([0, 5, 10], 0),
        (["comparison", "treated"], 0),
        (["No fee", "control"], 1),
        (["Nortriptyline", "Therapy"], None),
        (["No letter", "Standard letter"], None),
        (["A", "B"], None),
        ([1, 2], None),
    ],
)
def test_a_control_is_taken_only_where_it_is_plain(arms, control):
    assert _plain_control(arms) == control


def test_a_direction_is_taken_only_where_it_is_plain():
    assert plain_direction("spend", False, None) and plain_direction("time", False, "status")
    for unclear in ("bought", True, None), ("painScore", False, None), ("days", False, "healed"):
        assert plain_direction(*unclear) is None
    X, y, _ = trial(80)
    with pytest.raises(ValueError, match="higher_is_better"):
        fit(X, y > 8, cost=0)
    with pytest.raises(ValueError, match="higher_is_better"):
        fit(X, y > 8).predict_arm(X)
    assert set(fit(X, y, max_leaves=1, higher_is_better=False).predict_arm(X)) == {"placebo"}


@pytest.mark.filterwarnings("ignore:.*time limit", "ignore:.*not settled")
@pytest.mark.parametrize("events", [0, 1, 5])
@pytest.mark.parametrize("amount", [1, 30])
def test_few_events_get_their_mid_p_interval(events, amount):
    X = pd.DataFrame({"arm": np.repeat([1, 0], [100, 20_000])})
    y = np.isin(np.arange(len(X)), [*range(events), *range(100, 300)]) * amount

    def bound(tail):
        def excess(mean):
            return stats.poisson.cdf([events - 1, events], mean).mean() - tail

        return optimize.brentq(excess, 1e-9, 50) if excess(1e-9) > 0 else 0

    found = np.array(fit(X, y, max_time=1e-9).effect_[1:]) * 100 / amount + 1
    np.testing.assert_allclose(found, [bound(0.95), bound(0.05)], atol=0.3)


def test_a_difference_in_risk_stays_within_one():
    X = trial(120)[0]
    leaves = fit(X, (X["age"] > 50) == (X["arm"] == "drug")).leaves_
    assert (leaves["lower"].min(), leaves["upper"].max()) == (-1, 1)


@pytest.mark.parametrize("settings", [{"propensity": "chance"}, {"randomised": False}])
def test_rows_with_no_chance_of_an_arm_get_no_effect(settings, tmp_path):
    X, y, _ = trial(1000, chance=lambda X: np.where(X["site"] == "d", 0, 0.5))
    X = X.assign(chance=np.where(X["site"] == "d", 1e-3, 0.5)) if "propensity" in settings else X
    with pytest.warns(UserWarning, match="No effect is predicted where site = d"):
        fit(X, y, cost=0, **settings).save(tmp_path / "model")
    model = load(tmp_path / "model")
    effects = model.predict_effect(X.drop(columns="arm"))
    assert (np.isnan(effects) == (X["site"] == "d")).all()
    assert (model.predict_arm(X) == np.where(X["site"] == "d", "placebo", "drug")).all()
    assert model.leaves_["rows"].sum() == (X["site"] != "d").sum()
    np.testing.assert_allclose(duckdb.sql(model.tree_.to_query("X")).df()["prediction"], effects)


def test_a_second_outcome_is_named():
    X, y, _ = trial(400)
    with pytest.warns(UserWarning, match="further than chance would. Column 'later'"):
        fit(X.assign(later=y + X["arm"].eq("drug")), y, max_leaves=1)


def test_randomised_groups_have_the_error_of_their_means():
    rng, room = np.random.default_rng(0), np.repeat(np.arange(60), 20)
    X = pd.DataFrame({"arm": room % 2, "teacher": rng.normal(size=60)[room]})
    y = 0.2 * X["arm"] + rng.normal(size=60)[room] + rng.normal(size=1200)
    model, means = fit(X, y, groups=room), y.groupby(room).mean()
    exact = stats.ttest_ind(means[1::2], means[::2]).confidence_interval(0.9)
    assert model.tree_.n_leaves == 1 and not model._effects.cautions
    np.testing.assert_allclose(model.effect_[1:], exact, atol=0.1)
    assert np.ptp(model.effect_[1:]) == pytest.approx(np.ptp(exact), rel=0.05)
    stepped = fit(X, y + 4 * X["arm"] * (X["teacher"] > 0), groups=room)
    assert ((stepped.predict_effect(X) > 2) == (X["teacher"] > 0)).all()


def test_groups_of_very_unequal_sizes_have_the_exact_expected_variance():
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(20), 2 + rng.lognormal(1.5, 1.3, 20).astype(int))
    ones, shares = np.ones(len(group)), np.bincount(group) / len(group)
    values = rng.normal(size=20)[group] + rng.normal(size=len(group))
    design, shared = Design("repeats", ones, ones, group), shared_variance(group, values)
    factor, degrees = _for_few_units(design, 0 * group, ones, values)
    means = np.diag(shared + (1 - shared) / np.bincount(group))
    residuals = shares[:, None] * (np.eye(20) - shares)
    assert factor * np.trace(residuals @ means @ residuals.T) == pytest.approx(
        shares @ means @ shares
    )
    assert factor > 1.1 and degrees < 5


def test_an_outlier_with_a_slim_estimated_chance_is_kept():
    X, y, _ = trial(600, chance=lambda X: expit((X["age"] - 50) / 20))
    X.loc[:1, "age"] = -60
    model = fit(X, y, randomised=False, max_leaves=1)
    assert model.leaves_["rows"].sum() == 600 and "do not bear that out" in model._describe()


def test_a_rare_treatment_among_many_unlike_controls_has_its_chances_and_its_effect():
    X, y, _ = trial(3000, chance=lambda X: expit((X["age"] - 76) / 1.5) * (X["site"] == "a") / 1.5)
    with pytest.warns(UserWarning, match="predicted only where"):
        model = fit(X, y, randomised=False, max_leaves=1)
    assert model.effect_.lower < 1 < model.effect_.upper < model.effect_.lower + 1.5
    assert X[~np.isnan(model.predict_effect(X))].eval("age > 65 and site == 'a'").all()


def test_sampling_weights_give_the_populations_effect_at_any_scale():
    X, y, effect = trial(step=2.0)
    weights = np.where(effect > 1, 4.5, 0.5)
    model = fit(X, y, weights)
    assert model.effect_.value == pytest.approx(np.average(effect, weights=weights), abs=0.2)
    assert model.leaves_["rows"].tolist() == [sum(effect > 1), sum(effect == 1)]
    np.testing.assert_allclose(fit(X, y, weights * 1000.1).effect_, model.effect_, 1e-6)


def test_strata_with_their_own_shares_have_their_own_chances():
    X, y, _ = trial(chance=lambda X: np.where(X["site"] == "a", 0.8, 0.3))
    site = X.pop("site")
    _, lower, upper = fit(X, y + 5 * (site == "a"), strata=site).effect_
    assert lower < 1 < upper < lower + 0.6


def test_each_leaf_has_each_arms_effect_and_the_best(three_arms):
    X, _, effects = mailing()
    leaves, predicted = three_arms.leaves_, three_arms.predict_effect(X)
    assert three_arms.design_["treated"] == three_arms.effect_.index.tolist() == ["call", "letter"]
    assert np.mean(np.abs(predicted - effects)) < 0.12
    np.testing.assert_allclose(
        predicted, leaves.loc[three_arms.apply(X), ["value_call", "value_letter"]]
    )
    best = np.c_[np.zeros(len(X)), effects - [0.6, 0.3]]
    arms = three_arms.predict_arm(X)
    assert np.mean(arms == np.array(["none", "call", "letter"])[best.argmax(axis=1)]) > 0.97
    assert leaves["agreement"].min() > 0.8
    assert three_arms.gains_.loc["none", "gain"] == pytest.approx(best.max(axis=1).mean(), abs=0.1)
    stated = three_arms.tree_.intervals().xs("letter", level="term")
    np.testing.assert_array_equal(stated, leaves[["value_letter", "lower_letter", "upper_letter"]])
    queried = duckdb.sql(three_arms.tree_.to_query("X")).df()
    assert (queried["chosen_arm"] == arms).all() and (queried["treat"] == (arms != "none")).all()
    pd.testing.assert_frame_equal(
        queried[[*three_arms.tree_.outputs]], three_arms.tree_.table(X), False
    )


def test_new_rows_bear_out_real_subgroups_and_no_others(three_arms, tmp_path):
    X, y, _ = mailing(900, seed=1)
    assert three_arms.validate(X, y.sample(frac=1, random_state=0).to_numpy()).slope.upper < 0.4
    assert three_arms.validate(X, y).slope.value == pytest.approx(1, abs=0.2)
    three_arms.save(tmp_path / "model")
    assert load(tmp_path / "model").summary() == three_arms.summary()
    assert "The subgroups hold up" in three_arms.report()
    with pytest.raises(ValueError, match="The new rows have the arms"):
        three_arms.validate(X[X["arm"] != "call"], y[X["arm"] != "call"])
    with pytest.warns(UserWarning, match="seem to be the training rows"):
        three_arms.validate(*mailing()[:2])


def test_a_budgets_rule_is_the_linear_programs():
    rng = np.random.default_rng(0)
    effects, sizes = rng.normal(size=(3, 8)), rng.dirichlet(np.ones(8))
    policy = Policy((0.1, 0.2, 0.3), True, 0.3)
    (arms, shares), gains = policy.rule(effects, sizes), policy.net_benefit(effects) * sizes
    limits = np.tile(np.vstack([sizes, np.eye(8)]), 3)
    exact = optimize.linprog(-gains.ravel(), limits, [0.3, *[1] * 8])
    assert shares @ gains[arms - 1, np.arange(8)] == pytest.approx(-exact.fun)


def test_a_budget_is_kept_and_its_gain_is_drawn():
    X, y, effect = trial(step=1.5)
    model = fit(X, y, budget=0.3)
    treated = model.predict_arm(X) == "drug"
    assert 0.29 < treated.mean() <= 0.3 and effect[treated].min() == 2.5
    curve = model.gain_curve_
    off = curve.loc[[0.3, 1], "gain"] - [0.75, effect.mean()]
    assert (
        curve.loc[0, "gain"] == 0
        and (off.abs() < (curve["upper"] - curve["lower"])[off.index]).all()
    )
    ax = plots.gains(model)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), curve["gain"])
    plt.close(ax.figure)


def test_with_a_cost_few_leaves_go_to_the_split_that_changes_the_decision():
    X, y, _ = trial(1000)
    y += (X["arm"] == "drug") * np.where(X["age"] > 50, 20 * (X["site"] == "a"), -2)
    assert fit(X, y, max_leaves=2).splits_["column"].tolist() == ["site"]
    assert fit(X, y, max_leaves=2, cost=0.2).splits_["column"].tolist() == ["age"]


def test_confounding_by_the_columns_is_taken_out():
    X, y, _ = trial(2000, chance=lambda X: expit((X["age"] - 50) / 15))
    model = fit(X, y, randomised=False)
    assert np.diff(y.groupby(X["arm"]).mean())[0] < -3
    assert model.effect_.lower < 1 < model.effect_.upper and model.tree_.n_leaves == 1
    before, after = model.balance_.loc["age"]
    assert before > 0.8 and after < 0.1 and model.overlap_["rows"].sum() == 2000
    assert "not randomised" in model._describe().splitlines()[0]


@pytest.mark.filterwarnings("ignore:.*time limit", "ignore:.*not settled")
def test_a_confounder_of_the_stated_strength_explains_the_effect():
    rng = np.random.default_rng(0)
    hidden, own, noise = rng.normal(size=(3, 20_000))
    arm = hidden + 1.5 * own > 0
    share = np.corrcoef(hidden, arm)[0, 1] ** 2
    y = hidden * share**0.5 + noise * (1 - share) ** 0.5
    model = fit(pd.DataFrame({"arm": arm}), y, randomised=False, max_time=1e-9)
    assert model.sensitivity_["effect"].iloc[0] == pytest.approx(share, abs=0.03)


def test_a_long_table_is_scored_by_models_of_some_of_its_rows(monkeypatch):
    X, y, _ = trial(3000, step=1.0)
    whole = fit(X, y).leaves_[["value", "lower", "upper"]]
    monkeypatch.setattr(cross_fitting, "_MOST_LEARNT", 1000)
    monkeypatch.setattr(cross_fitting, "_BLOCK_ROWS", 250)
    np.testing.assert_allclose(fit(X, y).leaves_[whole.columns], whole, atol=0.04)
