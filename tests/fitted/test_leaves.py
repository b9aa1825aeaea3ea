"""Trees whose leaves are not constant: formulas in the exports, and missing predictors."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.fitted.test_exports import DATABASES
from tests.grown import cut, problem_of, subset, tree_of

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {'a"b': RNG.normal(size=40), "site": list("AB") * 20, "years": RNG.uniform(1, 3, 40)}
)
COUNTS = RNG.poisson(X["years"] * np.exp(X['a"b']))
GAPPED = X.assign(**{'a"b': X['a"b'].mask(X.index % 3 == 0)})
SPLITS = {1: subset(1, [0]), 3: cut(0, 20)}


@DATABASES
@pytest.mark.parametrize("kind", ["linear", "glm", "poisson"])
def test_sql_holds_a_leafs_formula(run, dialect, kind):
    leaf = {"kind": kind} | ({} if kind == "linear" else {"exposure": "years"})
    tree = tree_of(problem_of(X, COUNTS, leaf=leaf), SPLITS)
    found = run(GAPPED, tree.to_sql(dialect=dialect))
    np.testing.assert_allclose(found, tree.predict(GAPPED), rtol=1e-10)
    assert json.loads(tree.to_json())["root"]["formula"] == tree.nodes[0].formula._asdict()


@DATABASES
def test_sql_holds_a_logistic_leafs_classes_and_probabilities(run, dialect):
    y = np.where(COUNTS > 1, "many", "few")
    tree = tree_of(problem_of(X, y, "classification", leaf="glm"), SPLITS)
    assert run(GAPPED, tree.to_sql(dialect=dialect)) == tree.predict(GAPPED).tolist()
    for label, expected in zip(["few", "many"], tree.predict_proba(GAPPED).T, strict=True):
        found = run(GAPPED, tree.to_sql(probability_of=label, dialect=dialect))
        np.testing.assert_allclose(found, expected, rtol=1e-10)


def test_a_leaf_without_a_formula_is_refused_in_sql():
    with pytest.raises(ValueError, match="predict method"):
        tree_of(problem_of(X, COUNTS, leaf="gp"), SPLITS).to_sql()


@pytest.mark.parametrize("kind", ["linear", "glm", "gp"])
def test_a_row_that_stops_gets_the_model_of_the_nodes_rows(kind):
    problem, new = problem_of(X, COUNTS, leaf=kind), X.assign(site=None)
    stopped = tree_of(problem, SPLITS).predict(new, missing="stop")
    np.testing.assert_allclose(stopped, tree_of(problem, {}).predict(new))


def test_an_exposure_is_no_surrogate():
    twin = X.assign(years=np.exp(X['a"b']))[['a"b', "years"]]
    problem = problem_of(twin, COUNTS, leaf={"kind": "poisson", "exposure": "years"})
    tree = tree_of(problem, {1: cut(0, 20)}).with_surrogates(problem.data)
    assert not tree.surrogates.agreement.any()
