"""The verdict never claims more than a run has shown. scripts/benchmark has the full sweep."""

import functools
import itertools
from dataclasses import replace

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from bcart_jax._present.posterior import ToldPosterior
from bcart_jax._sampler.diagnostics.errors import distance_bound, standard_error
from bcart_jax._sampler.diagnostics.evidence import Estimate, contradiction
from bcart_jax._sampler.diagnostics.mixing import r_hat_and_effective_draws
from bcart_jax._sampler.diagnostics.verdict import MOST_BOUND, judge
from bcart_jax._sampler.posterior import assessment
from bcart_jax._sampler.run import Settings
from scripts.benchmark.cases import distance
from scripts.benchmark.stepping import fit_with_the_papers_moves
from tests.problems import fit_posterior, reference


@functools.cache
def fitted(steps, seed=0):
    return fit_posterior(reference("ozone")[0], Settings(steps=steps, seed=seed))


def with_samples(group, change):
    segments = tuple(part._replace(sample=change(part.sample)) for part in group.segments)
    return replace(group, segments=segments)


def with_round_trips(group, each):
    """In each segment, all by the first ladder."""
    trips = each * (np.arange(group.restarts) == 0)
    return with_samples(group, lambda sample: sample._replace(round_trips=trips))


def verdict_with_last_group(change):
    run = fitted(16_384).run
    changed = replace(run, groups=(*run.groups[:-1], change(run.groups[-1])))
    return judge(reference("ozone")[0].data.schema, changed)


@pytest.mark.parametrize("steps", [100, 400])
def test_a_short_run_is_not_converged_and_gives_no_evidence(steps):
    posterior = fitted(steps)
    assert not posterior.verdict.converged
    assert posterior.log_evidence is None
    assert "log_evidence" not in posterior.summary()


def test_a_long_run_converges_to_within_its_bound_and_says_what_that_cannot_show():
    posterior = fitted(16_384)
    assert posterior.verdict.converged
    assert distance(posterior.summary(), reference("ozone")[1]) < posterior.verdict.bound
    assert "4 independent groups" in posterior.verdict.headline
    assert "cannot rule out" in posterior.verdict.headline
    assert "found by 4 of 4 groups" in str(posterior)


def test_each_group_needs_round_trips_of_its_own():
    verdict = verdict_with_last_group(lambda group: with_round_trips(group, 1))
    assert not verdict.converged
    assert "and it needs 64." in str(verdict)


def test_one_restart_in_128_that_stays_on_another_root_fails_the_verdict():
    def stuck(sample):
        roots = sample.roots.copy()
        roots[0] = roots[0].sum() * (np.arange(roots.shape[1]) == roots.shape[1] - 1)
        return sample._replace(roots=roots)

    verdict = verdict_with_last_group(lambda group: with_samples(group, stuck))
    assert not verdict.converged
    assert "1 of 128 restarts stayed at another root" in str(verdict)


def test_errors_see_what_the_restarts_of_a_group_share():
    rng = np.random.default_rng(0)
    means = rng.normal(size=(4, 4000)).repeat(32, axis=0) + 0.1 * rng.normal(size=(128, 4000))
    assert np.mean(standard_error(means) ** 2) == pytest.approx(means.mean(axis=0).var(), rel=0.1)


@pytest.mark.parametrize("shared", [0, 1])
@pytest.mark.parametrize("outcomes", [2, 6])
def test_the_bound_holds_when_a_run_stops_at_its_first_good_look(outcomes, shared):
    rng, held = np.random.default_rng(0), []
    for _ in range(300):
        total = np.zeros((16, outcomes))
        for looks in itertools.count(1):
            noise = rng.normal(size=(16, outcomes))
            noise += shared * rng.normal(size=(4, outcomes)).repeat(4, axis=0)
            total += 0.25 / outcomes / (1 + shared) * (noise - noise.mean(axis=1, keepdims=True))
            if (bound := distance_bound(total / looks)) <= MOST_BOUND:
                break
        held.append(np.abs(total.mean(axis=0) / looks).sum() / 2 <= bound)
    assert np.mean(held) >= 0.95


def test_estimates_of_the_evidence_must_agree_with_each_other_and_with_what_was_seen():
    ladder = Estimate(-181.0, 0.1)
    assert contradiction(ladder, Estimate(-181.2, 0.1), -183.0) is None
    assert "disagree" in contradiction(ladder, Estimate(-182.0, 0.1), -183.0)
    assert "more than" in contradiction(ladder, None, -180.0)
    assert "more than" in contradiction(None, ladder, -180.0)


@pytest.mark.slow
def test_a_contradiction_overrules_groups_that_agree(monkeypatch):
    run = fitted(16_384).run  # Other tests share this fit, so it must not see the patch.
    monkeypatch.setattr(assessment, "allowed_mass", lambda *_: Estimate(0.0, 0.0))
    posterior = fit_posterior(reference("ozone")[0], Settings(steps=16_384), resume=run)
    assert not posterior.verdict.converged
    assert "log evidence disagree" in posterior.warnings[0]
    assert posterior.log_evidence is None


@pytest.mark.slow
def test_the_papers_four_moves_as_plain_chains_are_flagged():
    problem, answer = reference("five_leaf")
    posterior = ToldPosterior.of(fit_with_the_papers_moves(problem, 4000))
    assert distance(posterior.summary(), answer) > 0.5
    assert not posterior.verdict.converged
    assert "disagree" in posterior.warnings[0]
    assert "Run longer" in posterior.warnings[0]


@pytest.mark.parametrize("settings", [Settings(restarts=1, steps=2000), Settings(steps=1)])
def test_one_restart_or_one_draw_works_and_cannot_be_judged(settings):
    posterior = fit_posterior(reference("ozone")[0], settings)
    assert not posterior.verdict.converged
    assert "cannot be judged" in str(posterior)
    assert posterior.leaves["probability"].sum() == pytest.approx(1)
    assert posterior.effort.steps == settings.steps * posterior.effort.restarts * 8


@pytest.mark.parametrize("by_ranks", [True, False])
@pytest.mark.parametrize("memory, apart", [(0, 0), (0.9, 0), (0.5, 0.3), (-0.5, 0)])
def test_r_hat_and_effective_draws_are_those_of_arviz(memory, apart, by_ranks):
    rng = np.random.default_rng(0)
    trace = lfilter([1], [1, -memory], rng.normal(size=(8, 101))) + apart * np.arange(8)[:, None]
    trace = trace.round() if by_ranks else trace
    r_hat, draws = r_hat_and_effective_draws(trace, by_ranks)
    assert r_hat == pytest.approx(
        array_stats.rhat(trace, method="z_scale" if by_ranks else "split")
    )
    expected = array_stats.ess(trace, method="bulk" if by_ranks else "mean")
    assert draws == pytest.approx(expected, rel=0.02)
