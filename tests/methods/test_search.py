import json

import jax
import numpy as np
import pytest
from click.testing import CliRunner

from bcart_jax import datasets, load
from bcart_jax._cli import main
from bcart_jax._methods.annealing import cross
from bcart_jax._tree.arrays import take
from bcart_jax._tree.streams import chain_streams, step_randoms
from bcart_jax.methods import SearchRegressor
from scripts.benchmark.cases import REFERENCE_FOLDER
from tests import listing, problems


@pytest.mark.slow
@pytest.mark.parametrize("table", ["kyphosis", "ozone"])
def test_the_search_finds_the_best_tree_of_each_size(table, tmp_path):
    settings = REFERENCE_FOLDER / f"{table}_1998.model.json"
    flags = ["--method", "search", "--model", str(settings), "--out", str(tmp_path / "m"), "--json"]
    found = json.loads(CliRunner().invoke(main, ["fit", f"example:{table}", *flags]).stdout)
    best = problems.reference(f"{table}_1998")[1]["best_fit_by_leaves"]
    for size in "12345678":
        assert found["best_fit_by_leaves"][size] == pytest.approx(best[size], abs=1e-3)
    tree, penalty = load(tmp_path / "m").tree_, found["penalty"]
    least = min(fit + penalty * int(size) for size, fit in best.items())
    assert tree.loss + penalty * tree.n_leaves == pytest.approx(least, rel=0.02)


def test_the_genetic_search_finds_the_best_penalised_tree():
    table = datasets.load("ozone")
    X, y = table[["wind", "temperature"]], table["partial"]
    model = SearchRegressor(penalty=1.1, genetic=True, steps=8000, random_state=0).fit(X, y)
    best = problems.reference("ozone_1998")[1]["best_fit_by_leaves"]
    assert model.tree_.n_leaves == 6
    assert np.sum((model.predict(X) - y) ** 2) == pytest.approx(best["6"], abs=1e-3)


def test_a_crossover_grafts_one_of_the_mates_subtrees(x64):
    problem = problems.tiny()
    every = listing.all_trees(problem)
    picks = np.random.default_rng(0).integers(len(every.n_leaves), size=(2, 200))
    own, mates = (take(every, pick) for pick in picks)

    @jax.jit
    @jax.vmap
    def crossed(tree, mate, stream):
        return cross(tree, mate, step_randoms(stream, np.uint64(0), problem.model.rules.words))

    def under(tree, node):
        shifts = {at: at.bit_length() - node.bit_length() for at in tree}
        inside = [at for at in tree if shifts[at] >= 0 and at >> shifts[at] == node]
        return {at - ((node - 1) << shifts[at]): tree[at] for at in inside}, inside

    found = jax.device_get(crossed(own, mates, chain_streams(0, np.arange(200), 1)[:, 0]))
    assert (found.node > 0).mean() > 0.9
    children = listing.unpack(found.tree)
    for index in np.flatnonzero(found.node):
        tree, mate = listing.unpack(take(own, [index]))[0], listing.unpack(take(mates, [index]))[0]
        child, node = children[index], int(found.node[index])
        graft, grafted = under(child, node)
        assert graft in [under(mate, at)[0] for at in mate]
        kept = {at: rule for at, rule in tree.items() if at not in under(tree, node)[1]}
        assert {at: rule for at, rule in child.items() if at not in grafted} == kept
        packed = listing.pack(problem, [child], own.padding)
        jax.tree.map(np.testing.assert_array_equal, packed, take(found.tree, [index]))
