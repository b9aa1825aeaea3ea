"""Settings as scikit-learn's users write them, and fits that cannot go on."""

import multiprocessing

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.tree import DecisionTreeRegressor

from bcart_jax import BayesianCARTRegressor, EffectTree, ShortTreeClassifier, ShortTreeRegressor
from bcart_jax._native.devices import host_memory
from bcart_jax.methods import CARTRegressor, compare

RNG = np.random.default_rng(0)
X = pd.DataFrame({"x": RNG.random(400).round(3), "flag": RNG.random(400) < 0.5})
Y = 3 * (X["x"] > 0.95) + X["flag"] + RNG.normal(0, 0.1, 400)
QUICK = {"resamples": 0, "random_state": 0}


def test_a_failed_fit_leaves_the_model_as_it_was():
    model = ShortTreeRegressor(device="gpu", **QUICK)
    with pytest.raises(ValueError, match="no gpu"):
        model.fit(X, Y)
    with pytest.raises(NotFittedError):
        model.predict(X)
    before = model.set_params(device=None).fit(X, Y).predict_interval(X)
    with pytest.raises(ValueError, match="no gpu"):
        model.set_params(device="gpu").fit(X[["x"]], -Y)
    np.testing.assert_array_equal(model.predict_interval(X), before)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_predicts_and_is_told_why_it_cannot_fit():
    model, context = ShortTreeRegressor(**QUICK).fit(X, Y), multiprocessing.get_context("fork")

    def work():
        assert (model.predict(X) == expected).all()
        for each in model, BayesianCARTRegressor(), CARTRegressor():
            with pytest.raises(RuntimeError, match="spawn"):
                each.fit(X, Y)

    expected, child = model.predict(X), context.Process(target=work, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.parametrize("model", [BayesianCARTRegressor(), CARTRegressor()], ids=str)
def test_past_a_million_rows_the_short_tree_is_offered(model):
    with pytest.raises(ValueError, match=r"limit of 1,000,000 .* short tree"):
        model.fit(np.broadcast_to(0.0, (1_000_001, 1)), np.broadcast_to(0.0, 1_000_001))


def test_an_index_in_another_order_is_refused():
    model, turned = ShortTreeRegressor(**QUICK).fit(X, Y), Y[::-1]
    for call in (
        lambda: model.fit(X, turned),
        lambda: model.fit(X, Y, turned.abs()),
        lambda: model.fit(X, Y, groups=turned.round()),
        lambda: model.validate(X, turned),
        lambda: model.score(X, turned),
        lambda: ShortTreeClassifier(**QUICK).fit(X, Y.mean() < Y).score(X, turned > Y.mean()),
        lambda: EffectTree(treatment="flag").fit(X, turned),
        lambda: compare({"cart": CARTRegressor()}, X, turned),
    ):
        with pytest.raises(ValueError, match="same index in different orders"):
            call()


def test_a_far_and_much_repeated_target_is_pointed_out():
    with pytest.warns(UserWarning, match="is -200 in 80 rows"):
        ShortTreeRegressor(**QUICK).fit(X, Y.mask(X.index % 5 == 0, -200))


def test_a_direction_is_of_the_class_that_is_shown():
    is_common = RNG.random(400) < 0.55 + 0.4 * (X["x"] > 0.5)
    model = ShortTreeClassifier(monotonic_cst={"x": 1}, **QUICK)
    for y in is_common, is_common.astype(int):
        assert (model.fit(X, y).tree_.event, model.tree_.n_leaves) == (1, 2)
    with pytest.raises(ValueError, match="--event 'bad'"):
        model.fit(X, words := np.where(is_common, "good", "bad"))
    assert model.set_params(event="good").fit(X, words).tree_.n_leaves == 2


@pytest.mark.parametrize("kind", [CARTRegressor, lambda **own: ShortTreeRegressor(**own, **QUICK)])
def test_a_leaf_size_below_one_is_a_share_and_depth_may_be_none(kind):
    share, count = (kind(min_samples_leaf=n, max_depth=None).fit(X, Y) for n in (0.1, 40))
    assert min(share.tree_.leaf_sizes) >= 40 and min(count.tree_.leaf_sizes) >= 40
    assert min(kind(min_samples_leaf=5).fit(X, Y).tree_.leaf_sizes) < 40


@pytest.mark.parametrize("names", [[2020, 2021], [1, 2]])
def test_cuts_find_a_column_whose_name_is_a_number(names):
    model = ShortTreeRegressor(cuts={names[0]: [0.9]}, **QUICK)
    splits = model.fit(X.set_axis(names, axis=1), Y).tree_.summary()["splits"].values()
    assert {split[1] for split in splits if split[0] == str(names[0])} == {0.9}


@pytest.mark.parametrize("kind", [bool, int, str])
def test_top_splits_take_true_in_any_case(kind):
    table = X.astype({"flag": kind})
    for word in "true", "FALSE":
        model = ShortTreeRegressor(top_splits=f"flag = {word}", max_leaves=2, **QUICK)
        sizes = model.fit(table, Y).tree_.leaf_sizes
        assert sizes == X["flag"].value_counts().sort_index().tolist()


@pytest.mark.parametrize("start", [20240101, 1.7e9, 0.1])
def test_a_scikit_learn_tree_divides_the_rows_as_it_does_itself(start):
    steps = np.arange(400) % 40
    table = pd.DataFrame({"x": start + steps * (1 if start == 20240101 else start * 2e-7)})
    y = (steps >= 14) + RNG.normal(0, 0.1, 400)
    theirs = DecisionTreeRegressor(max_depth=1).fit(table, y)
    scored = ShortTreeRegressor(max_leaves=2, **QUICK).fit(table, y).score_tree(theirs, table, y)
    assert (scored.tree.apply(table) == theirs.apply(table)).all()


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/docker/a", "memory/memory.limit_in_bytes")],
)
def test_the_memory_plan_knows_a_containers_limit(tmp_path, line, file):
    files = {"proc/self/cgroup": f"{line}\n", "sys/fs/cgroup/job/step/memory.max": "max\n"}
    for name, text in (files | {f"sys/fs/cgroup/{file}": "1000000\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert host_memory(tmp_path) == 1_000_000 < host_memory(tmp_path / "nowhere")
