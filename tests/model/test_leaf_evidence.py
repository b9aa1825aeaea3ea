"""Each leaf model's evidence, mean and draws against numerical integration of its definition."""

import jax
import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import expit, logit, logsumexp
from sklearn.metrics import mean_tweedie_deviance

from bcart_jax._model.leaves.gp_kernel import NUGGETS
from bcart_jax._model.problem import in_units, log_likelihood, loss
from tests.leaf_problems import build, table, tiny

FRAME = table()
LEAVES = [FRAME["flag"].to_numpy() == side for side in (0, 1)]
DRAWS = 20_000


def integer_sums(problem, leaves=LEAVES):
    """With an empty leaf at the end, as in a padded tree."""
    return problem.statistics.T @ np.column_stack([*leaves, np.zeros_like(leaves[0])])


def scored(function, problem, leaves=LEAVES):
    with jax.enable_x64():
        return float(jax.jit(function)(problem.model, integer_sums(problem, leaves)))


def first_leaf(problem):
    """Its mean parameters `[parameter, 1]`, and draws `[parameter, draw, 1]`."""
    leaf, sums = problem.model.leaf, in_units(problem.model, integer_sums(problem))
    repeated = np.repeat(sums[:, None], DRAWS, axis=1)
    draws = leaf.draw_parameters(repeated, np.random.default_rng(0))
    return leaf.parameters(sums)[:, :1], draws[..., :1]


def assert_draws_match(draws, values, log_weights):
    """The draws have the mean and variance of `values` on a weighted grid."""
    weights = np.exp(log_weights - logsumexp(log_weights))
    mean = (weights * values).sum()
    variance = (weights * (values - mean) ** 2).sum()
    assert abs(draws.mean() - mean) < 4 * np.sqrt(variance / DRAWS)
    assert draws.var() == pytest.approx(variance, rel=0.06)
    return mean


def standardised(values):
    values = np.asarray(values, float)
    return (values - values.mean()) / values.std()


@pytest.mark.parametrize("variance", ["shared", "leaf"])
def test_linear_evidence_is_an_integral_over_intercept_slope_and_variance(variance):
    problem = tiny("linear", variance=variance, shrinkage=0.5, shape=2.0, rate=7.0, mean=99.0)
    x, y = standardised(FRAME["dose"]), FRAME["level"].to_numpy()
    axes = np.linspace(-12, 14, 131), np.linspace(-12, 12, 121), np.linspace(-6, 1, 57)
    a, b, log_precision = np.meshgrid(*axes, indexing="ij", sparse=True)
    sd = np.exp(-log_precision / 2)
    on_precision = stats.gamma.logpdf(sd**-2, 2.0, scale=1 / 7) + log_precision + np.log(0.125)
    on_line = stats.norm.logpdf(a, 0, sd / 0.5**0.5) + stats.norm.logpdf(b, 0, sd / 0.5**0.5)

    def joint(rows):
        squares = sum(
            (y_i - 99 - a - b * x_i) ** 2 for x_i, y_i in zip(x[rows], y[rows], strict=True)
        )
        log_density = -squares / (2 * sd**2) - rows.sum() * np.log(sd * np.sqrt(2 * np.pi))
        return on_line + log_density + np.log(0.2 * 0.2)

    first, second = map(joint, LEAVES)
    other = logsumexp(second, axis=(0, 1))
    if variance == "leaf":
        other = logsumexp(other + on_precision)
    log_weights = first + other + on_precision
    assert scored(log_likelihood, problem) == pytest.approx(logsumexp(log_weights), abs=1e-4)

    mean, draws = first_leaf(problem)
    leaf, at = problem.model.leaf, np.array([[1.5]])
    expected = assert_draws_match(leaf.predict(draws, at), 99 + a + 1.5 * b, log_weights)
    assert leaf.predict(mean, at).item() == pytest.approx(expected, abs=1e-3)
    assert_draws_match(draws[-1], sd, log_weights)


def test_linear_leaves_with_many_collinear_regressors_match_the_dense_formulas():
    frame = table(60).assign(twice=lambda rows: 2 * rows["dose"] + 1e9)
    frame["colour"] = np.random.default_rng(1).normal(size=60)
    frame["flag"] = frame["twice"]
    problem = build("linear", frame, columns=None, variance="leaf", rate=5.0)
    y, leaves = frame["level"].to_numpy(), [np.arange(60) < 3, np.arange(60) >= 3]
    X = np.column_stack(
        [np.ones(60), *(standardised(frame[c]) for c in ("flag", "colour", "dose"))]
    )
    evidence = rss = 0.0
    for rows in leaves:
        shape = (np.eye(rows.sum()) + X[rows] @ X[rows].T / 0.1) * 5.0 / 1.5
        evidence += stats.multivariate_t(shape=shape, df=3).logpdf(y[rows] - y.mean())
        fit = X[rows] @ np.linalg.lstsq(X[rows], y[rows], rcond=1e-6)[0]
        rss += ((y[rows] - fit) ** 2).sum()
    assert scored(log_likelihood, problem, leaves) == pytest.approx(evidence, abs=1e-4)
    assert scored(loss, problem, leaves) == pytest.approx(rss, rel=1e-5)


def test_poisson_evidence_is_an_integral_over_the_rate():
    problem = tiny("poisson", shape=2.0, rate=3.0)
    rates = np.linspace(0, 8, 4001)[1:]
    y, years = FRAME["count"].to_numpy(), FRAME["years"].to_numpy()
    joints = [
        stats.gamma.logpdf(rates, 2, scale=1 / 3)
        + stats.poisson.logpmf(y[rows], rates[:, None] * years[rows]).sum(axis=1)
        + np.log(0.002)
        for rows in LEAVES
    ]
    assert scored(log_likelihood, problem) == pytest.approx(sum(map(logsumexp, joints)), abs=1e-8)
    mean, draws = first_leaf(problem)
    assert mean.item() == pytest.approx(assert_draws_match(draws[0], rates, joints[0]))

    best = sum(rows * years * y[rows].sum() / years[rows].sum() for rows in LEAVES)
    deviance = 2 * (stats.poisson.logpmf(y, y) - stats.poisson.logpmf(y, best)).sum()
    assert scored(loss, problem) == pytest.approx(deviance)


@pytest.mark.parametrize(
    ("name", "target", "power", "error"),
    [("dispersed", "visits", 1, 1e-6), ("gamma", "cost", 2, 1e-6), ("tweedie", "loss", 1.5, 0.1)],
)
def test_a_rates_evidence_is_an_integral_of_its_quasi_likelihood(name, target, power, error):
    """Up to a constant, so it is compared between two trees. The prior is worth two events."""
    problem = tiny(name, dispersion=3.0, shape=2.0)
    y, years = FRAME[target].to_numpy(), FRAME["years"].to_numpy()
    overall = y.sum() / years.sum()
    rates = overall * np.exp(np.linspace(-9, 9, 3601))

    def quasi(total, exposure):
        """With the Jacobian of the canonical parameter."""
        canonical = np.log(rates) if power == 1 else rates ** (1 - power) / (1 - power)
        cumulant = np.log(rates) if power == 2 else rates ** (2 - power) / (2 - power)
        return logsumexp(
            (total * canonical - exposure * cumulant) / 3 + (1 - power) * np.log(rates)
        )

    def evidence(rows):
        more = 2 * 3 * overall ** (power - 2)
        return quasi(y[rows].sum() + more * overall, years[rows].sum() + more) - quasi(
            more * overall, more
        )

    whole = np.ones(24, bool)
    gain = scored(log_likelihood, problem) - scored(log_likelihood, problem, [whole])
    assert gain == pytest.approx(sum(map(evidence, LEAVES)) - evidence(whole), abs=error)

    best = sum(rows * y[rows].sum() / years[rows].sum() for rows in LEAVES)
    deviance = (
        mean_tweedie_deviance(y / years, best, sample_weight=years, power=power) * years.sum()
    )
    assert scored(loss, problem) == pytest.approx(deviance)


def test_survival_evidence_is_an_integral_over_the_hazards():
    problem = tiny("survival")
    time, died = FRAME["time"].to_numpy(), FRAME["died"].to_numpy()
    early = time <= 0.5
    overall = [
        died[early].sum() / np.minimum(time, 0.5).sum(),
        died[~early].sum() / (time[~early] - 0.5).sum(),
    ]
    factors = np.exp(np.linspace(-10, 4, 281))
    before, after = np.meshgrid(*np.outer(overall, factors), sparse=True)
    masses = stats.gamma.pdf(factors, 2, scale=1 / 2) * factors * 0.05
    # Half of the prior has a factor for each interval, and half one for both.
    prior = np.log((np.outer(masses, masses) + np.diag(masses)) / 2)

    def log_survival(t):
        return -before * min(t, 0.5) - after * max(t - 0.5, 0)

    def joint(rows):
        pairs = zip(time[rows], died[rows], strict=True)
        return sum(log_survival(t) + d * np.log(before if t <= 0.5 else after) for t, d in pairs)

    joints = [joint(rows) for rows in LEAVES]
    evidence = sum(logsumexp(prior + each) for each in joints)
    assert scored(log_likelihood, problem) == pytest.approx(evidence, abs=1e-6)
    assert scored(loss, problem) == pytest.approx(-2 * sum(map(np.max, joints)), abs=0.02)

    leaf, (mean, draws), posterior = problem.model.leaf, first_leaf(problem), prior + joints[0]
    times, sums = np.array([0.9]), in_units(problem.model, integer_sums(problem))
    alive = assert_draws_match(leaf.curves(draws, times), np.exp(log_survival(0.9)), posterior)
    assert leaf.mean_curves(sums, times)[0, 0] == pytest.approx(alive)
    lived = integrate.quad_vec(lambda t: np.exp(log_survival(t)), 0, time.max(), points=[0.5])[0]
    assert mean[0, 0] == pytest.approx(assert_draws_match(draws[0], lived, posterior))
    median = leaf.outcome_quantile(draws[:, 0], None, np.array([0.5]))
    assert leaf.curves(draws[:, 0], median).item() == pytest.approx(0.5)


@pytest.mark.parametrize("name", ["logistic", "log-linear"])
@pytest.mark.parametrize(("n_rows", "error"), [(5, 0.15), (20, 0.08), (200, 0.01)])
def test_glm_evidence_is_within_the_stated_error_of_the_integral(name, n_rows, error):
    frame = table(240)
    problem, rows = build(name, frame), np.arange(240) < n_rows
    x = standardised(frame["dose"])
    a, b = np.meshgrid(*[np.linspace(-8, 8, 321)] * 2, sparse=True)
    if name == "logistic":
        y, scale = (frame["cured"] == "yes").to_numpy(), 2.0
        links = (logit(y.mean()) + a + b * x[row] for row in range(n_rows))
        joint = sum(np.log(expit(link if y[row] else -link)) for row, link in enumerate(links))
    else:
        y, years, scale = frame["count"].to_numpy(), frame["years"].to_numpy(), 1.0
        means = (
            years[row] * y.sum() / years.sum() * np.exp(a + b * x[row]) for row in range(n_rows)
        )
        joint = sum(stats.poisson.logpmf(y[row], mean) for row, mean in enumerate(means))
    joint += stats.norm.logpdf(a, 0, scale) + stats.norm.logpdf(b, 0, scale) + np.log(0.05**2)
    found = problem.model.leaf.score(rows[None])[0, 0]
    assert found == pytest.approx(logsumexp(joint), abs=error)

    if n_rows == 200:
        sums = np.repeat(integer_sums(problem, [rows])[:, None, :1], DRAWS, axis=1)
        slopes = problem.model.leaf.draw_parameters(sums, np.random.default_rng(0))[1]
        weights = np.exp(joint - logsumexp(joint))
        spread = np.sqrt((weights * b**2).sum() - (weights * b).sum() ** 2)
        assert abs(slopes.mean() - (weights * b).sum()) < 0.1 * spread
        assert slopes.std() == pytest.approx(spread, rel=0.03)


def test_glm_modes_are_found_where_plain_newton_steps_overshoot():
    frame = table(60)
    frame["count"] = np.where(np.arange(60) < 2, 10**7, 0)
    frame["years"] = np.where(np.arange(60) < 2, 1e-3, 1e3)
    problem, rows = build("log-linear", frame, scale=30.0), np.arange(60) < 2
    leaf = problem.model.leaf
    parameters = leaf.parameters(integer_sums(problem, [rows]))[:, :1]
    fitted = leaf.predict(parameters, problem.features[:, rows])
    np.testing.assert_allclose(fitted, 1e7, rtol=1e-6)


def test_gp_evidence_is_an_integral_over_variance_length_and_nugget():
    lengths = [{"dose": 8.0}, {"dose": 40.0}]
    problem = build("gp", length_scales=lengths, shape=2.0, rate=3.0, mean=99.0)
    dose, y = FRAME["dose"].to_numpy(), FRAME["level"].to_numpy() - 99
    log_variance = np.linspace(-6, 20, 521)
    variance = np.exp(log_variance)
    prior = (
        stats.invgamma.logpdf(variance, 2, scale=3) + log_variance + np.log(0.05 / 2 / len(NUGGETS))
    )

    def on_grid(rows, length, nugget):
        """The log joint density, and the process's mean and variance at a dose of 33."""
        x = np.append(dose[rows], 33.0)
        kernel = 4 + np.exp(-(((x[:, None] - x) / length) ** 2) / 2)
        covariance = kernel[:-1, :-1] + nugget * np.eye(rows.sum())
        solved = np.linalg.solve(covariance, np.column_stack([y[rows], kernel[-1, :-1]]))
        log_det = np.linalg.slogdet(covariance)[1] + rows.sum() * np.log(2 * np.pi * variance)
        joint = prior - (log_det + y[rows] @ solved[:, 0] / variance) / 2
        mean, explained = kernel[-1, :-1] @ solved
        return joint, np.full_like(joint, 99 + mean), (5 - explained) * variance

    grids = [
        np.concatenate([on_grid(rows, at["dose"], g) for at in lengths for g in NUGGETS], axis=1)
        for rows in LEAVES
    ]
    evidence = sum(logsumexp(grid[0]) for grid in grids)
    assert scored(log_likelihood, problem) == pytest.approx(evidence, abs=1e-8)

    joint, means, variances = grids[0]
    leaf, (mean, draws) = problem.model.leaf, first_leaf(problem)
    at = np.array([[(33 - dose.mean()) / dose.std()]])
    values = means + np.sqrt(variances) * [[-1], [1]]
    expected = assert_draws_match(leaf.predict(draws, at), values, np.stack([joint, joint]))
    assert leaf.predict(mean, at).item() == pytest.approx(expected)


def test_gp_loss_is_the_rss_of_its_fit():
    problem = tiny("gp")
    leaf, y, rss = problem.model.leaf, FRAME["level"].to_numpy(), 0.0
    parameters = leaf.parameters(in_units(problem.model, integer_sums(problem)))
    for index, rows in enumerate(LEAVES):
        own = np.repeat(parameters[:, [index]], rows.sum(), axis=1)
        rss += ((y[rows] - leaf.predict(own, problem.features[:, rows])[0]) ** 2).sum()
    assert scored(loss, problem) == pytest.approx(rss, rel=0.1)


@pytest.mark.parametrize("name", ["linear", "poisson", "dispersed", "gamma", "tweedie", "survival"])
def test_a_weight_counts_repeats_of_a_row(name):
    weights = np.arange(24) % 3 + 1
    repeated = FRAME.loc[FRAME.index.repeat(weights)]
    leaves = [repeated["flag"].to_numpy() == side for side in (0, 1)]
    assert scored(log_likelihood, build(name, weights=weights)) == pytest.approx(
        scored(log_likelihood, build(name, repeated), leaves), abs=1e-9
    )


def test_linear_sums_keep_exact_products_under_fractional_weights():
    problem = build("linear", weights=np.linspace(0.1, 3.3, 24))
    for count, x, z, xx, xz, zz in problem.statistics.tolist():
        units = problem.model.units
        assert count * xx * (units[0] * units[3] / units[1] ** 2) == pytest.approx(x * x, rel=1e-15)
        assert xz * count * (units[0] * units[4] / units[1] / units[2]) == pytest.approx(
            x * z, rel=1e-15
        )
        assert count * zz * (units[0] * units[5] / units[2] ** 2) == pytest.approx(z * z, rel=1e-15)
