"""The verdict never claims more than a run has shown. scripts/benchmark has the full sweep."""

from dataclasses import replace

import pytest
from problems import reference

from bcart_jax._posterior import fit_posterior
from bcart_jax._sampling import Settings
from bcart_jax._sampling.starts import start_run
from bcart_jax._sampling.tuning import schedule_for
from scripts.benchmark.cases import total_variation

PAPER_MOVES = {"birth_death": 2, "variable": 1, "rule": 1}


def distance(posterior, answer):
    tables = {"leaves": posterior.leaves, "root": posterior.root}
    return max(total_variation(table["probability"], answer[key]) for key, table in tables.items())


@pytest.mark.parametrize("steps", [100, 400, 1600])
@pytest.mark.parametrize("seed", range(2))
def test_a_short_run_that_is_far_from_the_answer_does_not_say_converged(steps, seed):
    problem, answer = reference("ozone")
    posterior = fit_posterior(problem, Settings(steps=steps, seed=seed))
    assert distance(posterior, answer) <= 0.05 or not posterior.verdict.converged


def test_the_papers_four_moves_as_plain_chains_are_flagged():
    problem, answer = reference("five_leaf")
    settings = Settings(sampler="restarts", steps=8000)
    plain = replace(
        start_run(problem, settings, "cpu"), schedule=schedule_for(PAPER_MOVES), settled=True
    )
    posterior = fit_posterior(problem, settings, resume=plain)
    assert distance(posterior, answer) > 0.5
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
