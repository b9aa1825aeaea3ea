"""The compiled priors and constant leaves against the plain oracle."""

import jax
import numpy as np
import pytest

from bcart_jax._model.problem import log_likelihood, log_prior
from bcart_jax._tree.arrays import take
from tests import listing
from tests.problems import tiny

pytestmark = pytest.mark.usefixtures("x64")

WEIGHTS = {
    "unweighted": None,
    "whole": np.resize([1, 2, 1, 3], 24),
    "fractional": np.resize([0.7, 1.9, 1.1], 24),
}
GIVEN = {"mean": 2.0, "shrinkage": 0.1, "shape": 3.0, "rate": 0.7}
LEAVES = [
    ("regression", {}),
    ("regression", GIVEN),
    ("regression", GIVEN | {"variance": "leaf"}),
    ("regression", {"plug_in": True}),
    ("regression", {"plug_in": True, "variance": "leaf"}),
    ("classification", {}),
    ("classification", {"concentration": 0.05}),
    ("classification", {"plug_in": True}),
]


@pytest.fixture(scope="module")
def trees():
    return take(listing.all_trees(tiny()), slice(None, None, 23))


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize(("task", "leaf"), LEAVES, ids=str)
def test_likelihoods_match_their_formulas(trees, task, leaf, weights):
    problem = tiny(task, WEIGHTS[weights], leaf=leaf)
    score = jax.jit(jax.vmap(log_likelihood, (None, 0)))
    found = score(problem.model, listing.leaf_sums(problem, trees))
    np.testing.assert_allclose(found, listing.log_likelihoods(problem, trees), atol=1e-5)


@pytest.mark.parametrize("limits", [{}, {"max_depth": 2}, {"max_leaves": 4}, {"max_depth": 30}])
@pytest.mark.parametrize("prior", ["poisson", {"kind": "depth", "alpha": 0.8, "beta": 1.5}])
def test_priors_match_their_formulas_and_enforce_the_limits(trees, prior, limits):
    problem = tiny(prior=prior, **limits)
    found = jax.jit(jax.vmap(log_prior, (None, 0)))(problem.model, trees)
    np.testing.assert_allclose(found, listing.log_priors(problem, trees), rtol=1e-12)
