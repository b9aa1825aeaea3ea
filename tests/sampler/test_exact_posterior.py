import functools
import json

import numpy as np
import pytest

import bcart_jax
from bcart_jax._sampler.run import Settings
from scripts.benchmark.cases import REFERENCES, total_variation
from tests.problems import fit_posterior, reference, tiny_table


@functools.cache
def exact(name):
    return fit_posterior(reference(name)[0], Settings("exact"))


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in REFERENCES if name != "biopsy"])
def test_reference_answers_to_their_printed_precision(name):
    found, answer = json.loads(json.dumps(exact(name).summary())), reference(name)[1]
    assert found["converged"] is True
    assert found["log_evidence"] == pytest.approx(answer["log_evidence"], abs=1e-6)
    assert found["root"] == pytest.approx(answer["root"], abs=1e-6)
    for size in found["leaves"] | answer["leaves"]:
        assert found["leaves"][size] == pytest.approx(answer["leaves"].get(size, 0), abs=1e-6)
    loss = exact(name).domain.leaf.loss_name
    for size, expected in answer["modal_tree_by_leaves"].items():
        tree = found["modal_tree_by_leaves"][size]
        assert tree["probability"] == pytest.approx(expected["probability"], rel=1e-5)
        assert tree[loss] == pytest.approx(expected[loss], abs=1e-3)
    likeliest = max(tree["probability"] for tree in answer["modal_tree_by_leaves"].values())
    assert found["modal_tree"]["probability"] == pytest.approx(likeliest, rel=1e-5)
    if "best_fit_by_leaves" in answer:
        assert found["best_fit_by_leaves"] == pytest.approx(answer["best_fit_by_leaves"], abs=1e-3)


@pytest.mark.parametrize("name", ["kyphosis_depth", "ozone"])
def test_the_draws_agree_with_the_exact_tables(name):
    posterior = exact(name)
    sizes, counts = np.unique(posterior.draws.trees.n_leaves, return_counts=True)
    drawn = dict(zip(sizes, counts / counts.sum(), strict=True))
    assert total_variation(drawn, posterior.leaves["probability"]) < 2.5 / np.sqrt(counts.sum())
    commonest = np.unique(posterior.draws.tree_key, return_counts=True)[1].max()
    expected = posterior.modal_tree.probability * counts.sum()
    assert commonest == pytest.approx(expected, abs=4 * np.sqrt(expected))


def test_an_exact_model_predicts_summarises_and_saves(tmp_path):
    X, y = tiny_table()
    model = bcart_jax.BayesianCARTRegressor(sampler="exact", min_samples_leaf=3, random_state=0)
    model.fit(X, y).save(tmp_path / "model.npz")
    low, high = model.predict_interval(X).T
    assert model.converged_
    assert str(model.posterior_).startswith("Exact")
    assert np.all((low < model.predict(X)) & (model.predict(X) < high))
    assert np.array_equal(bcart_jax.load(tmp_path / "model.npz").predict(X), model.predict(X))
    assert np.array_equal(model.predict(X), model.fit(X, y).predict(X))
    with pytest.raises(ValueError, match="no run to continue"):
        model.run_longer()
