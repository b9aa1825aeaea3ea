"""The export to ArviZ, under whichever major version is installed."""

import arviz
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.special import logsumexp

from bcart_jax._sampler.posterior import fit_posterior
from bcart_jax._sampler.run import Settings
from tests import listing
from tests.grown import ensemble_of
from tests.problems import tiny

RESTARTS = 16


@pytest.fixture(scope="module")
def posterior():
    return fit_posterior(tiny(), Settings(restarts=RESTARTS, steps=8192))


@pytest.mark.slow
def test_each_restart_is_a_chain(posterior):
    found, draws = posterior.to_arviz(log_likelihood=False), posterior.draws
    np.testing.assert_array_equal(found.posterior["n_leaves"], draws.trees.n_leaves)
    np.testing.assert_array_equal(found.sample_stats["lp"], draws.log_prior + draws.log_likelihood)
    splits = found.posterior["splits"]
    np.testing.assert_array_equal(splits.sum("column"), draws.trees.n_leaves - 1)
    share = float((splits.sel(column="dose") > 0).mean())
    assert share == pytest.approx(posterior.inclusion["probability"]["dose"], abs=1e-15)
    assert found.posterior["depth"].max() == 3


def test_the_trace_plot_runs(posterior):
    arviz.plot_trace(posterior.to_arviz(), var_names=["n_leaves", "splits"])
    assert any(len(axes.lines) >= RESTARTS for axes in plt.gcf().axes)
    plt.close("all")


@pytest.mark.slow
def test_loo_is_the_exact_leave_one_out_density(posterior):
    """A row's density given the rest is the evidence over the evidence without its likelihood."""
    problem = posterior.problem
    trees = listing.all_trees(problem)
    leaves = ensemble_of(problem, listing.unpack(trees)).leaves_of_codes(problem.data.codes)
    priors = listing.log_priors(problem, trees)

    def log_evidence(rows):
        scores = [
            listing._normal(problem, [tuple(rows[own[rows] == at]) for at in set(own)])
            for own in leaves
        ]
        return logsumexp(priors + scores)

    everyone = np.arange(24)
    exact = [
        log_evidence(everyone) - log_evidence(np.delete(everyone, row)) for row in range(0, 24, 6)
    ]
    found = arviz.loo(posterior.to_arviz(), pointwise=True)
    by_row = found.loo_i if arviz.__version__.startswith("0.") else found.elpd_i
    np.testing.assert_allclose(by_row[::6], exact, atol=0.05)


def test_a_large_log_likelihood_is_thinned_and_then_refused(posterior):
    with pytest.warns(UserWarning, match="One draw in"):
        thinned = posterior.to_arviz(max_values=RESTARTS * 24 * 8)
    assert thinned.log_likelihood["y"].shape == (RESTARTS, 8, 24)
    assert thinned.posterior["n_leaves"].shape == (RESTARTS, 8)
    with pytest.raises(ValueError, match="log_likelihood=False"):
        posterior.to_arviz(max_values=RESTARTS * 24 * 3)
