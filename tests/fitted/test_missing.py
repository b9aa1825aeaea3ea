"""The three strategies for a predictor that is missing at prediction."""

import numpy as np
import pandas as pd
import pytest

from bcart_jax._data import MISSING
from bcart_jax._tree.arrays import Tree, take
from tests.grown import cut, ensemble_of, problem_of, random_splits, subset, tree_of
from tests.listing import all_rules, leaf_rows, unpack
from tests.problems import reference

# `mirror` follows `x` but for one row, in reverse. `kind` follows it but for two.
TABLE = pd.DataFrame(
    {
        "x": np.arange(12.0),
        "mirror": [9, 9, 8, 8, 0, 5, 4, 3, 2, 1, 1, 1],
        "kind": list("aaabbbbbbbbb"),
        "noise": [0, 1] * 6,
    }
)
Y = np.array([0, 0, 0, 0, 0, 10, 10, 10, 10, 20, 20, 20.0])
SPLITS = {1: cut(0, 4), 3: cut(0, 8, True)}
PROBLEM = problem_of(TABLE, Y, leaf={"plug_in": True})


def rows(*values):
    return pd.DataFrame(values, columns=TABLE.columns)


def test_the_learned_side_is_the_default():
    tree = tree_of(PROBLEM, SPLITS)
    assert tree.predict(rows([None, 9, "a", 0])) == pytest.approx([10])


def test_surrogates_are_tried_in_order_and_then_the_learned_side():
    tree = tree_of(PROBLEM, {1: SPLITS[1]}).with_surrogates(PROBLEM.data)
    new = rows(
        [0, 1, "b", 0],
        [None, 9, "b", 1],
        [None, 1, "a", 0],
        [None, None, "a", 1],
        [None, None, None, None],
    )
    assert tree.apply(new, missing="surrogate").tolist() == [1, 1, 2, 1, 2]
    assert tree.surrogates.agreement[0] == pytest.approx([11 / 12, 10 / 12, 0])


def test_surrogates_must_be_fitted_first():
    with pytest.raises(ValueError, match='missing="surrogate"'):
        tree_of(PROBLEM, SPLITS).predict(TABLE, missing="surrogate")


def test_surrogates_of_the_kyphosis_root_are_those_of_rpart():
    """`summary(rpart(Kyphosis ~ ., kyphosis))` gives Number < 6.5, with agreement 0.802."""
    problem, _ = reference("kyphosis")
    _, number, start = problem.data.schema.columns
    tree = tree_of(problem, {1: cut(2, start.edges.index(8.5))}).with_surrogates(problem.data)
    rules, flipped, agreement = take(tree.surrogates, 0)
    assert (rules.column[0], number.cut_value(rules.cut[0]), flipped[0]) == (1, 6.5, True)
    assert agreement == pytest.approx([0.802, 0], abs=5e-4)


def test_each_surrogate_is_the_best_rule_on_its_column():
    rng = np.random.default_rng(0)
    shared = rng.normal(size=(90, 1))
    X = pd.DataFrame((shared * [1, -1, 1, 1] + rng.normal(size=(90, 4))).round().clip(-2, 2))
    X = X.mask(rng.random(X.shape) < 0.1).astype({2: "category", 3: "category"})
    problem = problem_of(X, shared[:, 0], weights=rng.integers(1, 4, 90))
    listed = [random_splits(problem, 5, rng) for _ in range(4)]
    ensemble = ensemble_of(problem, [*listed, listed[0]]).with_surrogates(problem.data)
    codes, weights = problem.data.codes.tolist(), problem.data.weights

    def agreeing(rule, flipped, sides):
        values = codes[rule.column]
        return sum(
            weights[row]
            for row, left in sides.items()
            if values[row] != MISSING and (rule.sends_left(values[row]) != flipped) == left
        )

    for index, splits in enumerate(unpack(ensemble.trees)):
        for slot, (position, split) in enumerate(splits.items()):
            above = {at: rule for at, rule in splits.items() if at < position}
            values = codes[split.column]
            known = [row for row in leaf_rows(problem, above)[position] if values[row] != MISSING]
            sides = {row: split.sends_left(values[row]) for row in known}
            majority = max(agreeing(cut(split.column, 9), flip, sides) for flip in (False, True))
            best = {}
            for rule in all_rules(problem):
                score = max(agreeing(rule, flip, sides) for flip in (False, True))
                if rule.column != split.column and score > best.get(rule.column, majority):
                    best[rule.column] = score
            rules, flipped, agreement = take(ensemble.surrogates, (index, slot))
            as_tree = Tree(np.arange(1, 4), rules, np.count_nonzero(agreement) + np.int32(1))
            fitted = unpack(take(as_tree, None))[0].values()
            found = {r.column: agreeing(r, f, sides) for r, f in zip(fitted, flipped, strict=False)}
            assert found == best
            assert list(found.values()) == sorted(best.values(), reverse=True)


def test_a_row_that_stops_gets_the_mean_of_the_nodes_rows():
    tree = tree_of(PROBLEM, {1: subset(2, [0]), 3: cut(0, 8)})
    new = rows([0, 1, None, 0], [None, 1, "b", 0], [None, 1, "a", 0], [9, None, "b", None])
    assert tree.predict(new, missing="stop") == pytest.approx([Y.mean(), Y[3:].mean(), 0, 20])
    assert tree.apply(new, missing="stop").tolist() == [0, 2, 1, 4]
    assert tree.decision_path(new, missing="stop").sum(axis=1).A1.tolist() == [1, 2, 2, 3]


def test_a_row_that_stops_has_the_interval_of_the_leaves_below_it():
    ensemble = ensemble_of(PROBLEM, [SPLITS])
    new = rows([None, 1, "b", 0])
    assert ensemble.interval(new, 0.9, missing="stop")[0, 0] == pytest.approx([0, 20], abs=1e-9)
    assert ensemble.interval(new, 0.1, missing="stop")[0, 0] == pytest.approx([10, 10])


@pytest.mark.parametrize("missing", ["surrogate", "stop"])
def test_a_split_on_missing_or_not_is_always_answered(missing):
    X = pd.DataFrame({"x": [1, 2, None, None], "c": ["a", None, "a", None]})
    problem = problem_of(X, np.arange(4.0), leaf={"plug_in": True})
    splits = {1: cut(0, 1), 2: subset(1, [0]), 3: subset(1, [0])}
    tree = tree_of(problem, splits).with_surrogates(problem.data)
    assert tree.predict(X, missing=missing) == pytest.approx(np.arange(4.0))


@pytest.mark.parametrize("missing", ["learned", "surrogate", "stop"])
def test_an_ensemble_averages_its_trees_and_complete_rows_are_unaffected(missing):
    rng = np.random.default_rng(1)
    listed = [random_splits(PROBLEM, size, rng) for size in (1, 2, 4, 7, 7)]
    ensemble = ensemble_of(PROBLEM, listed).with_surrogates(PROBLEM.data)
    gapped = TABLE.mask(rng.random(TABLE.shape) < 0.4)
    alone = [tree_of(PROBLEM, splits).with_surrogates(PROBLEM.data) for splits in listed]
    expected = np.mean([tree.predict(gapped, missing) for tree in alone], axis=0)
    found = ensemble.average(pd.concat([gapped, TABLE]), missing)
    np.testing.assert_allclose(found[:12, 0], expected)
    np.testing.assert_allclose(found[12:], ensemble.average(TABLE), atol=1e-12)
