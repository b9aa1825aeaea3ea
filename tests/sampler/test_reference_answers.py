"""Default fits against the reference posteriors."""

import math

import pytest

from bcart_jax._sampler.run import Settings
from bcart_jax._search.greedy import cart_sequence
from scripts.benchmark.cases import REFERENCES, total_variation
from tests.problems import fit_posterior, reference

EXACT = [name for name in REFERENCES if name != "biopsy"]


@pytest.mark.slow
@pytest.mark.parametrize("name", REFERENCES)
def test_a_default_fit_converges_to_the_reference_answer(name):
    problem, answer = reference(name)
    posterior = fit_posterior(problem, Settings())
    assert posterior.verdict.converged
    assert posterior.effort.restarts >= 128
    tolerance = 0.02 if name in EXACT else 0.03
    assert total_variation(posterior.leaves["probability"], answer["leaves"]) <= tolerance
    assert total_variation(posterior.root["probability"], answer["root"]) <= tolerance
    if name in EXACT:
        assert posterior.log_evidence == pytest.approx(answer["log_evidence"], abs=0.1)
        assert posterior.log_evidence_error < 0.05
        check_modal_trees(posterior, answer)
    if name.endswith("_1998"):
        check_a_visited_tree_beats_the_printed_one(name, posterior, answer)


def check_a_visited_tree_beats_the_printed_one(name, posterior, answer):
    """The paper has kyphosis with 7 leaves, and ozone with 12 as a share of CART's loss."""
    n_leaves, printed = 7, 31.80
    if name == "ozone_1998":
        cart = {tree.n_leaves: tree.loss for tree in cart_sequence(posterior.problem)}
        n_leaves, printed = 12, 0.74 * cart[12]
    least = answer["best_fit_by_leaves"][str(n_leaves)] - 1e-3
    assert least <= posterior.best_fit_by_leaves[n_leaves].loss <= printed


def check_modal_trees(posterior, answer):
    for size, expected in answer["modal_tree_by_leaves"].items():
        if expected["probability"] < 0.001:
            continue
        tree = posterior.modal_tree_by_leaves[int(size)]
        # A tree's weight is exact, so it tells whether this is the modal tree or one tied with it.
        log_share = tree.log_weight - answer["log_evidence"]
        assert log_share == pytest.approx(math.log(expected["probability"]), abs=1e-4)
        assert abs(tree.probability - expected["probability"]) < 4 * tree.error + 1e-5


@pytest.mark.slow
def test_single_annealed_chains_reach_the_answer():
    problem, answer = reference("kyphosis")
    posterior = fit_posterior(problem, Settings(sampler="restarts"))
    assert posterior.verdict.converged
    assert posterior.effort.rungs == 1
    assert total_variation(posterior.leaves["probability"], answer["leaves"]) <= 0.02
    assert total_variation(posterior.root["probability"], answer["root"]) <= 0.02
    check_modal_trees(posterior, answer)
