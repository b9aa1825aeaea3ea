"""Tied survival times, against Kaplan-Meier and against integrals; and each leaf's score."""

import itertools
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

from bcart_jax._fitted.survival import curve_bands, mean_curves
from bcart_jax._model.leaves.concordance import concordance
from bcart_jax._model.leaves.discrete_survival import DiscreteSurvivalLeaf
from tests.grown import cut, ensemble_of, problem_of

SPLIT = {1: cut(0, 0)}
GROUPS = np.array([[0, 1], [0, 0]], np.uint16)  # codes: one row of each group


def fitted(lifetimes, censoring, group, splits=SPLIT, **settings):
    X = pd.DataFrame({"group": group, "left": lifetimes <= censoring})
    leaf = {"kind": "survival", "event": "left", **settings}
    problem = problem_of(X, np.minimum(lifetimes, censoring) * 1.0, leaf=leaf)
    return problem, ensemble_of(problem, [splits])


def renewals(rng, rate):
    """Months, and a third of those who are left go at 12 and at 24."""
    months = rng.geometric(rate)
    return np.minimum(months, rng.choice([12, 24, 99], len(rate), p=[1 / 3, 2 / 9, 4 / 9]))


LIFETIMES = {
    "halving": lambda rng, group: rng.geometric(np.where(group, 0.5, 0.8)),
    "from zero": lambda rng, group: rng.geometric(np.where(group, 0.5, 0.1)) - 1,
    "crossing": lambda rng, group: np.where(group, rng.geometric(0.3, 4000), rng.poisson(3, 4000)),
    "renewals": lambda rng, group: renewals(rng, np.where(group, 0.06, 0.02)),
    "one tie": lambda rng, group: np.minimum(rng.exponential(np.where(group, 5, 20)), 10),
}


@pytest.mark.parametrize("name", LIFETIMES)
def test_each_leaf_agrees_with_kaplan_meier(name):
    rng, group = np.random.default_rng(0), np.arange(4000) % 2
    lifetimes, censoring = LIFETIMES[name](rng, group), rng.integers(1, 40, 4000)
    problem, ensemble = fitted(lifetimes, censoring, group)
    times = np.arange(0, min(25, problem.data.y.max()), 0.5)
    for side, found in enumerate(mean_curves(ensemble, GROUPS, times, "learned")):
        rows = group == side
        observed = problem.data.y[rows], (lifetimes > censoring)[rows]
        expected = stats.ecdf(stats.CensoredData.right_censored(*observed)).sf.evaluate(times)
        np.testing.assert_allclose(found, expected, atol=0.025)


def test_times_are_discrete_only_where_ties_matter_or_on_request():
    rng, group = np.random.default_rng(0), np.arange(300) % 2
    days, years = rng.geometric(0.002, 300), rng.geometric(0.3, 300)
    for times, settings, is_discrete in (
        (days, {}, False),
        (years, {}, True),
        (days, {"discrete": True}, True),
        (years, {"discrete": False}, False),
    ):
        leaf = fitted(times, 10_000, group, **settings)[0].model.leaf
        assert isinstance(leaf, DiscreteSurvivalLeaf) == is_discrete


@pytest.mark.parametrize(("n_rows", "error"), [(12, 0.15), (60, 0.06), (600, 0.01)])
def test_evidence_and_predictions_match_the_integrals(n_rows, error, x64):
    rng, group = np.random.default_rng(n_rows), np.arange(n_rows) % 2
    lifetimes = rng.geometric(np.where(group, 0.3, 0.6))
    problem, ensemble = fitted(lifetimes, 2, group, discrete=True)
    leaf, sums = problem.model.leaf, ensemble.sums[:, :, :1]
    factors = np.exp(np.linspace(-8, 4, 601))
    masses = stats.gamma.pdf(factors, 2, scale=1 / 2) * factors * 0.02
    prior = np.log((np.outer(masses, masses) + np.diag(masses)) / 2)
    overall = [(lifetimes > period).sum() / (lifetimes >= period).sum() for period in (1, 2)]
    first, second = np.meshgrid(*(share**factors for share in overall), sparse=True)
    chances = 1 - first, first * (1 - second), first * second
    counts = np.bincount(lifetimes[group == 0].clip(max=3), minlength=4)[1:]
    joint = sum(count * np.log(chance) for count, chance in zip(counts, chances, strict=True))

    found = jax.jit(lambda leaf, sums: (leaf.terms(sums)[0], leaf.loss(sums)))(leaf, sums)
    assert found[0].item() == pytest.approx(logsumexp(prior + joint), abs=error)
    assert found[1].item() == pytest.approx(-2 * joint.max(), abs=0.05)
    posterior = np.exp(prior + joint - logsumexp(prior + joint))
    alive = [1, (posterior * first).sum(), (posterior * first * second).sum()]
    times = np.array([0.9, 1, 2])
    np.testing.assert_allclose(leaf.mean_curves(sums, times).ravel(), alive, atol=error / 5)
    assert leaf.parameters(sums)[0].item() == pytest.approx(1 + alive[1], abs=error / 5)

    draws = leaf.draw_parameters(sums.repeat(20_000, axis=1), rng)
    drawn = leaf.curves(draws, times).mean(axis=(1, 2))
    np.testing.assert_allclose(drawn, leaf.mean_curves(sums, times).ravel(), atol=0.005)
    outcomes = leaf.outcome_quantile(draws, None, rng.random((20_000, 1)))
    assert [(outcomes > time).mean() for time in times] == pytest.approx(drawn, abs=0.012)
    densities = leaf.log_density(draws[:, :1], np.array([[1, 1, 0]]), np.array([1.0, 2, 2]))
    assert np.exp(densities).sum() == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.parametrize("discrete", [True, False])
def test_bands_cover_the_true_curve(discrete):
    rng, group, times = np.random.default_rng(1), np.arange(400) % 2, np.array([1.0, 2, 4])
    truth, covered = 0.75**times, []
    for _ in range(100):
        lifetimes = rng.exponential(-1 / np.log(0.75), 400)
        ensemble = fitted(np.ceil(lifetimes) if discrete else lifetimes, 6, group, {})[1]
        ensemble = replace(ensemble, sums=ensemble.sums[..., :1])  # Padding would slow it.
        low, high = curve_bands(ensemble, GROUPS, times, 0.9, "learned")[0].T
        covered.append((low <= truth) & (truth <= high))
    assert np.mean(covered, axis=0) == pytest.approx([0.9] * 3, abs=0.09)  # 3 standard errors


def test_concordance_counts_every_comparable_pair():
    rng = np.random.default_rng(0)
    times, seen, predicted, weights = (rng.integers(top, size=60) * 1.0 for top in (6, 2, 11, 4))
    pairs = [
        (weights[i] * weights[j], (1 + np.sign(predicted[j] - predicted[i])) / 2)
        for i, j in itertools.product(range(60), repeat=2)
        if seen[i] and (times[i] < times[j] or (times[i] == times[j] and not seen[j]))
    ]
    counts, agreements = np.transpose(pairs)
    found = concordance(times, seen, predicted, weights)
    assert found == pytest.approx(np.average(agreements, weights=counts))
