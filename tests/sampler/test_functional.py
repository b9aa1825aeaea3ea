import jax
import numpy as np
import pytest

from bcart_jax import datasets, functional
from scripts.benchmark.cases import total_variation
from tests.problems import reference


@pytest.fixture(scope="module")
def target():
    X = datasets.load("kyphosis")
    return functional.make_target(X, X.pop("Kyphosis"), "classification", max_depth=10)


@pytest.mark.slow
def test_mapped_chains_reach_the_reference_answer(target, x64):
    def one_chain(key):
        return functional.run(target, functional.init(target), key, n_sweeps=1000)

    states, trees = jax.jit(jax.vmap(one_chain))(jax.random.split(jax.random.key(0), 128))
    sizes = np.asarray(trees.n_leaves)[:, 200:]
    shares = dict(enumerate(np.bincount(sizes.ravel()) / sizes.size))
    assert total_variation(shares, reference("kyphosis")[1]["leaves"]) < 0.04
    last = functional.read_tree(target, jax.tree.map(lambda array: array[0], states.tree))
    assert sum(last.leaf_sizes) == 81
    assert last.n_leaves == sizes[0, -1]


@pytest.mark.slow
def test_the_estimators_kernels_compose_into_a_sampler_that_reaches_it_too(target, x64):
    kernels, ladder = functional.warm_up(target, 1024)
    kernels.append(functional.independence_move(target, ladder.trees))
    sampler = functional.compose(target, kernels, ladder)

    def one_ladder(key):
        return jax.lax.scan(lambda state, _: sampler.step(state), sampler.init(key), length=1000)[1]

    chains = jax.jit(jax.vmap(one_ladder))(jax.random.split(jax.random.key(0), 32))
    sizes = np.asarray(chains.tree.n_leaves)[:, 200:]
    shares = dict(enumerate(np.bincount(sizes.ravel()) / sizes.size))
    assert len(kernels) == 3
    assert total_variation(shares, reference("kyphosis")[1]["leaves"]) < 0.04


def test_a_call_without_64_bits_says_what_to_do(target):
    with pytest.raises(RuntimeError, match="enable_x64"):
        functional.init(target)
