"""Each richer leaf model from `bcart fit` to its predictions, exports and pictures."""

import io
import json
from typing import NamedTuple

import duckdb
import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats
from scipy.special import logsumexp

from bcart_jax import BayesianCARTClassifier, BayesianCARTRegressor, load, plots
from bcart_jax._cli import main
from bcart_jax._data import prepare
from bcart_jax._model.problem import in_units, make_problem
from bcart_jax._sampler.diagnostics.evidence import stepping_stones
from tests import listing
from tests.leaf_problems import CASES, LIMITS, QUASI, arguments, table

FRAME = table()
every_leaf = pytest.mark.parametrize("name", CASES)


def bcart(*words):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


class Fit(NamedTuple):
    model: object
    X: pd.DataFrame
    printed: str
    folder: object

    def predict(self, X, *flags):
        X.to_csv(self.folder / "new.csv", index=False)
        printed = bcart("predict", self.folder / "fit.npz", self.folder / "new.csv", *flags)
        return pd.read_csv(io.StringIO(printed))


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    fits = {}

    def fitted(name):
        if name not in fits:
            folder, (_, y, task, leaf) = tmp_path_factory.mktemp("leaf"), arguments(name)
            model = {"predictors": ["flag", "colour", "dose"], "leaf": leaf, "task": task, **LIMITS}
            (folder / "model.json").write_text(json.dumps(model))
            FRAME.to_csv(folder / "table.csv", index=False)
            # The two glm families share all that the sampler sees, so one is summed exactly.
            how = (
                ["--sampler", "exact"]
                if name == "log-linear"
                else ["--restarts", 16, "--steps", 2048]
            )
            flags = "--target", y.name, "--model", folder / "model.json", "--quiet", *how
            flags += ("--no-short-tree",)
            printed = bcart("fit", folder / "table.csv", *flags, "--out", folder / "fit.npz")
            loaded = load(folder / "fit.npz")
            fits[name] = Fit(loaded, FRAME[loaded.feature_names_in_], printed, folder)
        return fits[name]

    return fitted


def outputs(source, X):
    is_regression = getattr(source, "posterior_", source).domain.classes is None
    return source.predict(X) if is_regression else source.predict_proba(X)[:, 1]


@pytest.mark.slow
@every_leaf
def test_the_sampler_matches_a_listing_of_all_trees(fit, name):
    posterior = fit(name).model.posterior_
    assert_matches_a_listing(posterior, posterior.problem)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("target", ["level", "cured"])
def test_with_a_baseline_the_sampler_matches_a_listing_of_all_trees(target):
    """For numbers, the listing is of plain leaves for the errors, with arithmetic of its own."""
    X = FRAME[["flag", "colour", "dose"]].assign(model=FRAME["years"] / 5)
    kind = BayesianCARTRegressor if target == "level" else BayesianCARTClassifier
    model = kind(baseline="model", restarts=16, steps=2048, random_state=0, **LIMITS)
    posterior = model.fit(X, FRAME[target]).posterior_
    problem = posterior.problem
    if target == "level":
        errors = prepare(X.drop(columns="model"), FRAME[target] - X["model"], "regression")
        problem = make_problem(errors, **LIMITS)
    assert_matches_a_listing(posterior, problem)
    assert (model.leaves_["expected"] < 1).all()


def assert_matches_a_listing(posterior, problem):
    trees = listing.all_trees(problem)
    log_weights = listing.log_weights(problem, trees)
    shares, names = listing.probabilities(log_weights), problem.data.schema.names
    roots = [names[tree[1].column] if tree else "(no split)" for tree in listing.unpack(trees)]
    for found, by in (posterior.leaves, trees.n_leaves), (posterior.root, np.array(roots)):
        exact = pd.Series(shares).groupby(by).sum()
        assert (exact > 0.05).sum() > 1
        found = found.reindex(found.index.union(exact.index), fill_value=0)
        assert found["error"].max() < 0.02
        gaps = found["probability"].sub(exact, fill_value=0).abs()
        assert (gaps <= 4 * found["error"] + 0.002).all(), gaps
    if posterior.run is None:
        assert posterior.log_evidence == pytest.approx(logsumexp(log_weights), abs=1e-6)
    else:  # Too short a run to publish its evidence, but the ladder's part of it must be right.
        stones, allowed = stepping_stones(posterior.run), listing.log_priors(problem, trees)
        assert abs(stones.value + logsumexp(allowed) - logsumexp(log_weights)) < 4 * stones.error


@every_leaf
def test_the_command_line_predicts_what_the_estimator_does(fit, name):
    model, X, _, _ = fitted = fit(name)
    printed = fitted.predict(
        X.drop(columns="died", errors="ignore").iloc[:, ::-1], "--interval", "credible"
    )
    columns = [f"{what}_yes" for what in ("probability", "lower", "upper")]
    mean, lower, upper = printed[columns if name == "logistic" else printed.columns].T.to_numpy()
    np.testing.assert_allclose(mean, outputs(model, X), rtol=1e-12)
    np.testing.assert_allclose(mean[5], outputs(model, X.iloc[5:6])[0], rtol=1e-12)
    assert np.all((lower < mean) & (mean < upper))
    assert ("Laplace approximation" in fitted.printed) == (CASES[name][0]["kind"] == "glm")


@pytest.mark.parametrize(
    "name", ["linear", "poisson", "dispersed", "gamma", "tweedie", "log-linear", "gp"]
)
def test_predictive_intervals_are_wider_and_hold_most_outcomes(fit, name):
    model, X, _, _ = fit(name)
    credible, predictive = (model.predict_interval(X, 0.9, k) for k in ("credible", "predictive"))
    y = FRAME[CASES[name][1]]
    assert np.ptp(predictive, axis=1).mean() > 1.3 * np.ptp(credible, axis=1).mean()
    assert np.mean((predictive[:, 0] <= y) & (y <= predictive[:, 1])) > 0.8


@pytest.mark.parametrize("name", [name for name in CASES if name not in QUASI])
def test_densities_agree_with_the_evidence_of_one_more_row(fit, name):
    """Averaged over draws given the other rows, a row's density is a ratio of two evidences."""
    problem = fit(name).model.posterior_.problem
    leaf, both = problem.model.leaf, problem.statistics.cumsum(axis=0)[-2:].T
    draws = np.repeat(in_units(problem.model, both)[:, None, :1], 4000, axis=1)
    parameters = leaf.draw_parameters(draws, np.random.default_rng(0))
    if name == "linear":  # Its variance is drawn given every row, so compare with the formula.
        mean = leaf.predict(parameters, problem.features[:, -1:])[0]
        expected = stats.norm.logpdf(problem.data.y[-1], mean, parameters[-1])
        found = leaf.log_density(parameters, problem.features[:, -1:], problem.data.y[-1:])
        np.testing.assert_allclose(found, expected)
        return
    with jax.enable_x64():
        before, after = np.array(jax.jit(type(leaf).terms)(leaf, in_units(problem.model, both))[0])
    y = problem.data.y[-1]
    if name == "poisson":  # The terms leave out a factor for each row.
        after += y * np.log(FRAME["years"].iloc[-1] * leaf.unit) - np.log(np.arange(1, y + 1)).sum()
    if name == "survival":
        after += FRAME["died"].iloc[-1] * np.log(leaf.baseline[int(y > 0.5)])
    found = leaf.log_density(parameters, problem.features[:, -1:], problem.data.y[-1:])
    assert logsumexp(found) - np.log(4000) == pytest.approx(after - before, abs=0.06)


@pytest.mark.parametrize("name", [name for name in CASES if name != "gp"])
def test_sql_predicts_as_the_tree_does_even_with_missing_regressors(fit, name):
    model, X, _, _ = fit(name)
    tree = model.posterior_.modal_tree_by_leaves[3]
    new = X.assign(dose=X["dose"].mask(X.index % 5 == 0) * 1.1, colour=X["colour"].astype(object))
    sql = tree.to_sql(probability_of="yes" if name == "logistic" else None)
    found = duckdb.from_df(new).select(sql).fetchnumpy().popitem()[1]
    np.testing.assert_allclose(found, outputs(tree, new), rtol=1e-9)


def test_a_gp_leaf_has_no_sql(fit):
    with pytest.raises(ValueError, match="gp"):
        fit("gp").model.modal_tree_.to_sql()


def test_a_linear_leaf_prints_its_line_in_the_users_units(fit):
    tree = fit("linear").model.posterior_.modal_tree_by_leaves[1]
    intercept, sign, slope, times, name = tree.nodes[0].label.split()
    assert (sign, times, name) == ("+", "*", "dose")
    expected = np.polyfit(FRAME["dose"], FRAME["level"], 1)
    np.testing.assert_allclose([float(slope), float(intercept)], expected, rtol=0.01)


@pytest.mark.parametrize("name", ["linear", "logistic", "gp"])
def test_a_missing_regressor_stands_at_its_training_mean(fit, name):
    model, X, _, _ = fit(name)
    tree = model.posterior_.modal_tree_by_leaves[1]
    np.testing.assert_allclose(
        outputs(tree, X.assign(dose=np.nan)), outputs(tree, X.assign(dose=X["dose"].mean()))
    )


@pytest.mark.parametrize("name", ["poisson", "tweedie", "log-linear"])
def test_a_mean_count_is_proportional_to_the_exposure(fit, name):
    model, X, _, _ = fit(name)
    np.testing.assert_allclose(model.predict(X), model.predict(X.assign(years=1)) * X["years"])
    assert model.posterior_.inclusion["probability"].get("years", 0) == 0
    with pytest.raises(ValueError, match="exposure 'years' is not a number of 0 or more in 24"):
        model.predict(X.assign(years=np.nan))


@pytest.mark.slow
def test_survival_curves_need_no_event_column_and_integrate_to_the_prediction(fit):
    model, X, _, _ = fitted = fit("survival")
    new, times = X.drop(columns="died"), np.linspace(0, FRAME["time"].max(), 201)
    curves = model.predict_survival(new, times)
    np.testing.assert_array_equal(curves, model.predict_survival(X.assign(died=False), times))
    np.testing.assert_allclose(np.trapezoid(curves, times), model.predict(new), rtol=2e-3)
    assert np.all(np.diff(curves) < 0)

    printed = fitted.predict(new, "--time", 0.25, "--time", 1, "--interval", "credible")
    np.testing.assert_allclose(printed["survival_1"], model.predict_survival(new, 1)[:, 0])
    assert (printed["survival_lower_0.25"] < printed["survival_0.25"]).all()
    assert (printed["survival_0.25"] < printed["survival_upper_0.25"]).all()
    with pytest.raises(ValueError, match="finite numbers of 0 or more"):
        model.predict_survival(new, [-1])
    with pytest.raises(ValueError, match="yet now missing:\n- dose"):
        model.predict(X.drop(columns="dose"))
    with pytest.raises(ValueError, match="linear leaves have no survival curve"):
        fit("linear").model.predict_survival(fit("linear").X, [1])


def test_the_survival_plot_draws_each_leafs_curve_over_its_kaplan_meier_curve(fit):
    model, X, _, _ = fit("survival")
    ax = plots.survival(model)
    lines, places = ax.get_lines(), model.apply(X)
    assert len(lines) == 2 * model.modal_tree_.n_leaves == 2 * len(ax.get_legend().get_texts())
    for place, steps, curve in zip(np.unique(places), lines[::2], lines[1::2], strict=True):
        rows = FRAME[places == place]
        expected = stats.ecdf(stats.CensoredData.right_censored(rows["time"], ~rows["died"])).sf
        np.testing.assert_allclose(steps.get_ydata(), expected.evaluate(steps.get_xdata()))
        mean_time = model.modal_tree_.nodes[place].prediction
        assert np.trapezoid(*curve.get_data()[::-1]) == pytest.approx(mean_time, rel=0.01)
    plt.close(ax.figure)
