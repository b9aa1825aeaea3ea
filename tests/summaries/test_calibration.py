"""A small case of scripts/calibration.py, and a check of its simulator."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from tests import listing
from tests.problems import tiny, tiny_table

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "calibration.py"))


@pytest.mark.slow
def test_the_simulator_draws_from_the_prior_of_the_allowed_trees():
    problem = tiny(
        prior={"rate": SCRIPT["RATE"]},
        min_samples_leaf=SCRIPT["MIN_ROWS"],
        max_depth=SCRIPT["MAX_DEPTH"],
        max_leaves=SCRIPT["MAX_LEAVES"],
    )
    trees = listing.all_trees(problem)
    exact = np.bincount(trees.n_leaves, listing.probabilities(listing.log_priors(problem, trees)))
    rng = np.random.default_rng(0)
    rules = [SCRIPT["rules_on"](column) for _, column in tiny_table()[0].items()]
    sizes = np.bincount(
        [len(SCRIPT["draw_leaves"](rules, rng)) for _ in range(60)], None, len(exact)
    )
    assert stats.chisquare(sizes[1:], 60 * exact[1:]).pvalue > 0.01


@pytest.mark.slow
def test_intervals_cover_and_ranks_are_uniform():
    found = SCRIPT["simulate"]("shared", replicates=200, restarts=4, steps=512)
    for kind in ("credible", "predictive"):
        assert 3 * found[kind].sem() < 0.05, "Too few replicates to tell 90% from 85%."
        assert found[kind].mean() == pytest.approx(0.9, abs=3 * found[kind].sem())
    assert stats.kstest(found["rank"], "uniform").pvalue > 0.01
