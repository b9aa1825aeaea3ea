"""Effect trees: their search and odds against the exact engine, their intervals and surface."""

import json
import pickle
from itertools import combinations

import duckdb
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats
from sklearn.base import clone

from bcart_jax import EffectTree, load, plots
from bcart_jax._cli import main
from bcart_jax._effects import selection
from bcart_jax._effects.evidence import Odds, Splits
from bcart_jax._effects.restricted_mean import pseudo_values
from bcart_jax._sampler.exact import solve
from bcart_jax._sampler.posterior.identity import identify
from bcart_jax._search.short import Ranks
from bcart_jax._search.short.fit import search_trees
from bcart_jax._search.short.space import Space
from bcart_jax._tree.arrays import stack
from bcart_jax._tree.rules import make_rule


def trial(rows=800, step=0.0, seed=0, chance=0.35):
    """Age predicts the outcome strongly in both arms. The effect is 1, and more at two sites."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.uniform(20, 80, rows), "site": rng.choice(list("abcd"), rows)})
    X["dose"] = np.where(rng.random(rows) < 0.1, np.nan, rng.integers(5, size=rows))
    treated = rng.random(rows) < (chance(X) if callable(chance) else chance)
    X["arm"] = np.where(treated, "drug", "placebo")
    effect = 1 + step * X["site"].isin(["a", "c"])
    y = 0.15 * X["age"] + 2 * np.sin(X["age"] / 8) + treated * effect + rng.normal(size=rows)
    return X, y.rename("score"), effect


def fit(X, y, sample_weight=None, groups=None, strata=None, **settings):
    settings = {"treatment": "arm", "resamples": 0, "max_leaves": 3, "random_state": 0} | settings
    return EffectTree(**settings).fit(X, y, sample_weight, groups=groups, strata=strata)


@pytest.fixture(scope="module")
def varied():
    return fit(*trial(step=1.5)[:2], resamples=10, cost=1.75)


@pytest.fixture(scope="module", params=[2, 3])
def study(request):
    X, y, _ = trial(120, step=3.0, chance=0.6)
    X["age"] = X["age"] // 20
    X["arm"] = X["arm"].mask((X["arm"] == "drug") & (X.index % 2 < request.param - 2), "more")
    model = EffectTree(treatment="arm", min_samples_arm=4, max_depth=3, max_leaves=4)
    return model._study(X, y, None, None, None, 0)


def test_each_sizes_tree_is_the_exact_engines(study):
    tiny = study.problem
    space = Space.of(tiny, Ranks.of(tiny.data), "posterior", 0, False, 0)
    found = search_trees(space, "cpu", None).by_size
    exact = identify(tiny, solve(tiny, 0, 1).modal).log_weight
    assert len(exact) == 4 and np.isfinite(exact).all()
    own = identify(tiny, stack([each.tree.tree for each in found])).log_weight
    np.testing.assert_allclose(own, exact, rtol=1e-9)


def test_the_odds_are_those_of_a_listing_of_every_split(study):
    data, scores, rng = study.problem.data, study.scores, np.random.default_rng(0)
    members = study.trial.arm == np.arange(study.trial.n_arms)[:, None]

    def ratio(left):
        """Only the gap between the sides tells, and its prior has a variance of 2."""
        information, departure = (each @ np.c_[left, ~left] for each in scores[1:3])
        gap, noise = (departure / information) @ [1, -1], (1 / information).sum(axis=1)
        return np.prod(
            stats.norm.pdf(gap, 0, (2 + noise) ** 0.5) / stats.norm.pdf(gap, 0, noise**0.5)
        )

    by_column = []
    for codes, column in zip(data.codes[:3], data.schema.columns, strict=False):
        held = np.unique(codes)
        sides = [np.isin(codes, own) for n in (1, 2, 3) for own in combinations(held[1:], n)]
        if not column.categorical:
            sides = [codes <= cut for cut in held[:-1]]
            sides += [own | (codes == held[-1]) for own in sides[:-1]] * column.has_missing
        sides = [s for s in sides if min(members[:, o].sum(axis=1).min() for o in (s, ~s)) >= 4]
        ratios = [ratio(own) for own in sides]
        by_column.append(np.average(ratios, weights=np.var(sides, axis=1)))
    odds = Odds(Splits(data, rng), scores.information, scores.departure, rng, members, 4)
    assert odds.log_odds() == pytest.approx(np.log(np.mean(by_column)), rel=1e-7)
    assert odds.log_odds_in(np.ones(data.n_rows)) == pytest.approx(odds.log_odds(), rel=1e-2)


def test_a_lone_splits_stability_is_its_columns_part_of_the_odds(study):
    odds, codes = study.odds, study.problem.data.codes
    weights, rules = np.exp(odds.log_weights()), {1: make_rule(np.int32(0), 1, 0, np.zeros(0))}
    exact = weights[odds.splits.columns == 0].sum() / (np.exp(odds.discount) + weights.sum())
    found = odds.chance_of_split(rules, 1, np.arange(120), codes, np.zeros(4, bool))
    assert found == pytest.approx(exact, rel=1e-7)


def test_stability_is_not_lowered_by_another_order_but_is_by_a_rival_column():
    X, y, _ = trial(1200, step=1.0)
    y += (X["arm"] == "drug") * (X["age"] > 50)
    assert (fit(X, y, max_leaves=4).splits_["stability"] > 0.95).tolist() == [True] * 3
    X, y, effect = trial(step=0.6)
    blurred = [effect.gt(1) ^ (X.index % 12 == at) for at in (0, 1, 2)]
    model = fit(X.drop(columns="site").assign(a=blurred[0], b=blurred[1], c=blurred[2]), y)
    assert model.splits_.loc[0, "stability"] < 0.9 < model.probability_varies_


def test_what_predicts_the_outcome_earns_no_split():
    model = fit(*trial()[:2])
    value, lower, upper = model.effect_
    assert model.tree_.n_leaves == 1 and model.probability_varies_ < 0.75
    # An unadjusted comparison's interval would be 0.7 wide.
    assert lower < 1 < upper < lower + 0.28
    assert model.leaves_.loc[0, "value"] == pytest.approx(value)
    first_line = model._describe().splitlines()[0]
    assert "no subgroup" in first_line and f"{value:.2f}" in first_line


def test_a_subgroup_is_found_with_its_effects(varied):
    X, y, effect = trial(step=1.5)
    leaves, nodes = varied.leaves_, varied.apply(X)
    assert leaves["rule"].tolist() == ["site in {a, c}", "site in {b, d}"]
    assert varied.probability_varies_ > 0.99 and varied.splits_.loc[0, "stability"] > 0.99
    np.testing.assert_allclose(leaves["value"], [2.5, 1], atol=0.25)
    np.testing.assert_allclose(varied.predict_effect(X.drop(columns="arm")), leaves["value"][nodes])
    by_arm = y.groupby([X["arm"], nodes])
    np.testing.assert_allclose(leaves["treated_outcome"], by_arm.mean()["drug"])
    assert leaves["control_rows"].tolist() == by_arm.size()["placebo"].tolist()
    assert leaves["treat"].tolist() == [True, False]
    truth = [np.mean((effect < 2) * 0.75), np.mean((effect > 2) * 0.75)]
    np.testing.assert_allclose(varied.gains_["gain"], truth, atol=0.12)


def test_an_outlier_makes_no_subgroup_and_no_leaf_lacks_an_arm():
    X, y, _ = trial(400)
    assert fit(X, y.mask(X.index == 0, 300)).tree_.n_leaves == 1
    leaves = fit(X, y + 20 * (X["arm"] == "drug") * (X["age"] > 72), min_samples_arm=30).leaves_
    assert len(leaves) > 1 and leaves[["control_rows", "treated_rows"]].min(axis=None) >= 30


def test_a_huge_step_neither_hides_a_small_one_nor_invents_others():
    X = trial(400)[0]
    effect = 10.0 * (X["age"] > 50) + 0.5 * (X["site"] == "a")
    y = (X["arm"] == "drug") * effect + np.random.default_rng(1).normal(0, 0.1, 400)
    model = fit(X.assign(rare=[1.0] + [np.nan] * 399), y, max_leaves=6)
    np.testing.assert_allclose(sorted(model.leaves_["value"]), [0, 0.5, 10, 10.5], atol=0.1)


def test_intervals_cover_the_estimates_that_passed_a_threshold():
    draws = stats.truncnorm.rvs(1, np.inf, size=500, random_state=0)
    _, lower, upper = np.array([selection.Mean(z, 1).estimate(low=1 - z) for z in draws]).T
    assert np.mean((lower < 0) & (upper > 0)) == pytest.approx(0.9, abs=0.04)
    assert np.mean(draws < 1.645) < 0.75


def test_an_estimate_at_a_border_stays_inside_its_interval():
    value, lower, upper = selection.Mean(0, 1).estimate(selection.border(lambda at: at >= 0, -1))
    assert lower < value < 0 < upper


def test_a_barely_supported_subgroup_is_drawn_back():
    model = fit(*trial(step=0.35)[:2])
    assert 0.75 < model.probability_varies_ < 0.95
    high = model.leaves_.loc[model.leaves_["value"].idxmax()]
    assert high["value"] - high["lower"] > 1.5 * (high["upper"] - high["value"])


def test_pseudo_values_average_to_the_area_under_kaplan_meier():
    rng = np.random.default_rng(0)
    times, seen, arm = rng.integers(1, 12, 200) * 1.0, *(rng.random((2, 200)) < 0.5)
    values, _ = pseudo_values(times, seen, arm.astype(np.uint8), 8)
    for rows in arm, ~arm:
        data = stats.CensoredData.right_censored(times[rows], ~seen[rows])
        assert values[rows].mean() == pytest.approx(stats.ecdf(data).sf.evaluate(range(8)).sum())


def test_censored_times_give_a_difference_in_restricted_means():
    X, _, effect = trial(2000, step=5.0)
    rng = np.random.default_rng(1)
    times, lost = rng.exponential(np.where(X["arm"] == "drug", effect, 1)), rng.exponential(2, 2000)
    model = fit(X.assign(died=times < lost), np.minimum(times, lost), event="died", horizon=2)
    means = [scale * -np.expm1(-2 / scale) for scale in (6, 1)]
    np.testing.assert_allclose(model.leaves_["value"], [means[0] - means[1], 0], atol=0.15)
    assert model.tree_.apply(X).shape == (2000,)


def test_the_user_names_the_control_and_the_event_and_weights_are_repeats():
    X, y, _ = trial(80)
    labels, weights = np.where(y > y.median(), "yes", "no"), np.arange(80) % 3
    plain = fit(X, labels, weights, max_leaves=1, weight_kind="repeats")
    assert (plain.design_["control"], plain.design_["event"]) == ("placebo", "yes")
    rows = X.index.repeat(weights)
    for other in {"control": "drug"}, {"event": "no"}:
        turned = fit(X.loc[rows], labels[rows], max_leaves=1, weight_kind="repeats", **other)
        assert turned.effect_.value == pytest.approx(-plain.effect_.value, abs=0.01)


def test_a_treatment_that_columns_predict_needs_its_propensity():
    X, y, _ = trial(chance=lambda X: X["age"] / 100)
    with pytest.warns(UserWarning, match="'age' predicts the treatment"):
        fit(X, y, max_leaves=1)
    model = fit(X.assign(chance=X["age"] / 100), y, propensity="chance")
    assert model.tree_.n_leaves == 1 and not model._effects.cautions
    assert model.effect_.value == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({}, {"treatment": None}, "Name the column"),
        ({}, {"treatment": "arms"}, "Did you mean 'arm'"),
        ({"arm": np.arange(100) % 9}, {}, "2 to 8 arms, but the treatment 'arm' has 9"),
        ({}, {"treatment": "site"}, "not plain which arm of 'site' is the control"),
        ({}, {"budget": 30}, "up to 1, not 30"),
        ({}, {"cost": {"placebo": 1}}, "no entry for the arm 'drug'"),
        ({"arm": "drug"}, {}, "8 arms, but the treatment 'arm' has 1"),
        ({"arm": [None, *[0, 1] * 49, 0]}, {}, "not known in 1 row"),
        ({}, {"control": "sham"}, "not an arm"),
        ({}, {"min_samples_arm": 50}, "The arm 'drug' has only"),
        ({"p": 1.0}, {"propensity": "p"}, "between 0 and 1"),
        ({"p": 0.9}, {"propensity": "p"}, "chance of getting the arm 'drug'"),
        ({}, {"event": "dose"}, "not 0 or 1"),
        ({"died": False, "y": 1.0}, {"event": "died"}, "no event"),
        ({"died": [0, 1] * 50}, {"event": "died", "horizon": 99}, "past the end"),
        ({}, {"horizon": 3}, "event column"),
    ],
)
def test_bad_input_is_named(columns, settings, message):
    X, y, _ = trial(100)
    with pytest.raises(ValueError, match=message):
        fit(X.assign(**columns), y.abs(), **settings)


def test_it_is_cloned_pickled_saved_and_exported(varied, tmp_path):
    X = trial(50, seed=1)[0]
    assert clone(varied).get_params() == varied.get_params()
    varied.save(tmp_path / "model.npz")
    for other in load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(varied)):
        assert other._describe() == varied._describe()
        pd.testing.assert_frame_equal(other.leaves_, varied.leaves_)
    in_sql = duckdb.sql(f"SELECT {varied.tree_.to_sql()} AS effect FROM X").df()["effect"]
    np.testing.assert_allclose(in_sql, varied.predict_effect(X))


def test_the_forest_plot_has_each_leafs_interval(varied):
    _, forest = plots.effects(varied)
    ends = np.array(forest.collections[0].get_segments())[..., 0]
    np.testing.assert_allclose(ends, varied.leaves_[["lower", "upper"]])
    plt.close(forest.figure)


def test_the_command_line_fits_predicts_and_reports(tmp_path, monkeypatch):
    def run(line):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    monkeypatch.chdir(tmp_path)
    X, y, _ = trial(500, step=2.0)
    X.replace("drug", "<b>drug").assign(score=y).to_csv("trial.csv", index=False)
    X.drop(columns="arm").to_csv("new.csv", index=False)
    flags = "--treatment arm --predictor site --predictor age --cost 2 --resamples 0 --max-leaves 2"
    found = json.loads(
        run(f"fit trial.csv --target score {flags} --holdout 0.3 --json --out m.npz")
    )
    assert [leaf["treat"] for leaf in found["effect_tree"]["leaves"]] == [True, False]
    assert run("predict m.npz new.csv").startswith("effect,lower,upper,treat\n")
    run("report m.npz")
    page = (tmp_path / "report.html").read_text()
    assert "On new rows" in page and found["validation"]["slope"]["lower"] > 0
    assert "The data support 2 subgroups" in page and "<b>drug" not in page
