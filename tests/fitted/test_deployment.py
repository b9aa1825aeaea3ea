"""Queries, their dialects, and the thinned average. scripts/check_sql.py runs real servers."""

import contextlib
import io
import json
import sqlite3

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot
from click.testing import CliRunner

from bcart_jax._cli import main
from bcart_jax._fitted.survival import mean_curves
from bcart_jax._summaries.validation.thinning import thin
from tests.estimators.test_decisions import loans, short
from tests.fitted.test_exports import AWKWARD, awkward_table
from tests.grown import cut, ensemble_of, problem_of, random_splits, tree_of
from tests.shown_fits import sampled, table
from tests.small_fits import unconverged

pytestmark = [unconverged, pytest.mark.filterwarnings("ignore:.*not seen in training")]
SERVERS = {"postgres": "postgres", "mysql": "mysql", "sqlserver": "tsql"}
SERVERS |= {"bigquery": "bigquery", "snowflake": "snowflake"}


def run(query, X):
    with duckdb.connect() as database:
        database.register("new_rows", X)
        return database.sql(query).df()


@pytest.fixture(scope="module")
def awkward():
    rng = np.random.default_rng(0)
    names = ["<b>", "=1+1", 'a"b', "it's", "size", "flag", "day"]
    X, new = (awkward_table(rng, 200, is_new)[names] for is_new in (False, True))
    problem = problem_of(X, rng.choice(AWKWARD[:5], len(X)), "classification")
    return problem, [random_splits(problem, 12, rng) for _ in range(6)], new


def test_a_query_gives_the_prediction_and_the_leaf_with_its_rule(awkward):
    problem, listed, new = awkward
    tree = tree_of(problem, listed[0])
    found = run(tree.to_query("new_rows", keep=["size"]), new)
    assert [*found.columns[:2], *found.columns[-2:]] == ["size", "prediction", "leaf", "rule"]
    assert found["prediction"].tolist() == tree.predict(new).tolist()
    np.testing.assert_array_equal(found.filter(like="probability_"), tree.predict_proba(new))
    assert found["leaf"].tolist() == tree.apply(new).tolist()
    assert found["rule"].tolist() == [tree.rule_of(node) for node in tree.apply(new)]


@pytest.mark.parametrize("dialect", SERVERS)
def test_each_dialect_parses_and_keeps_every_name_and_label_as_text(awkward, dialect):
    problem, listed, _ = awkward
    tree = tree_of(problem, listed[0])
    (query,) = sqlglot.parse(tree.to_query("risk.loans", dialect=dialect), SERVERS[dialect])
    kinds = sqlglot.exp.Literal, sqlglot.exp.National
    texts = {found.name for found in query.find_all(*kinds)}
    leaves = [node for node in tree.nodes if node.is_leaf]
    assert {tree.rule_of(node.id) for node in leaves} | {n.prediction for n in leaves} <= texts
    columns = {found.name for found in query.find_all(sqlglot.exp.Column)}
    assert columns - {"Latin1_General_100_BIN2"} == {node.column for node in tree.nodes} - {None}
    assert len(query.expressions) == 9


def test_what_a_server_lacks_is_refused_or_written_its_way():
    X = pd.DataFrame({"wait": pd.to_timedelta([1, 2], "s"), "rule": [0.1, 0.2]})
    problem = problem_of(X, [False, True], "classification")
    with pytest.raises(ValueError, match="MySQL has no type for the durations in 'wait'"):
        tree_of(problem, {1: cut(0, 0)}).to_sql(dialect="mysql")
    tree = tree_of(problem, {1: cut(1, 0)})
    assert "THEN 0 ELSE 1 END" in " ".join(tree.to_sql(dialect="sqlserver").split())
    assert not any("'NaN'" in tree.to_sql(dialect=name) for name in ("mysql", "sqlserver"))
    with pytest.raises(ValueError, match="adds a column named 'rule'"):
        tree.to_query("new_rows")
    with pytest.raises(ValueError, match="Did you mean 'bigquery'"):
        tree.to_sql(dialect="big query")


def test_survival_is_given_at_each_time():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=80), "seen": rng.integers(2, size=80)})
    problem = problem_of(X, rng.exponential(size=80), leaf={"kind": "survival", "event": "seen"})
    whole = ensemble_of(problem, [{1: cut(0, 20), 3: cut(0, 50)}, {1: cut(0, 40)}], [0.3, 0.7])
    for trees, model in (
        (whole.tree(0).as_ensemble, whole.tree(0)),
        (whole, thin(whole, problem, 2, None)),
    ):
        found = run(model.to_query("new_rows", times=[0.5, 2]), X)[["survival_0.5", "survival_2"]]
        np.testing.assert_allclose(
            found, mean_curves(trees, problem.data.codes, [0.5, 2], "learned")
        )


def test_a_thinned_average_of_classes_exports_what_it_predicts(awkward):
    problem, listed, new = awkward
    thinned = thin(ensemble_of(problem, listed), problem, 3, None)
    assert len(thinned.trees) == 3 and sum(thinned.weights) == pytest.approx(1)
    for model in thinned, thinned.with_costs(np.random.default_rng(0).random((5, 5))):
        found = run(model.to_query("new_rows"), new)
        assert found["prediction"].tolist() == model.predict(new).tolist()
        np.testing.assert_allclose(found.filter(like="probability_"), model.predict_proba(new))


def test_an_average_writes_each_probability_once_and_rescores_a_scored_table(awkward):
    problem, listed, new = awkward
    thinned = thin(ensemble_of(problem, listed), problem, 3, None)
    for dialect in "standard", *SERVERS:
        one = thinned.to_sql(probability_of=AWKWARD[0], dialect=dialect).count("THEN")
        assert thinned.to_query("t", dialect=dialect).count("THEN") == 5 * one + 4
    expected = thinned.predict(new).tolist()
    assert (
        run(f"SELECT {thinned.to_sql()} AS label FROM new_rows", new)["label"].tolist() == expected
    )
    stale = new.assign(**{f"probability_{AWKWARD[0]}": 9.0})
    assert run(thinned.to_query("new_rows"), stale)["prediction"].tolist() == expected
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        new.to_sql("t", database, index=False)
        query = thinned.to_query("t", dialect="sqlite", keep="size")
        assert pd.read_sql(query, database)["prediction"].tolist() == expected


def test_labels_that_a_database_would_confuse_get_names_of_their_own():
    labels = ["A+", "A-", "B", "b", "non-smoker", "x" * 70 + "1", "x" * 70 + "2"]
    problem = problem_of(pd.DataFrame({"x": range(7)}), labels, "classification")
    tree = tree_of(problem, {1: cut(0, 2)})

    def names(dialect):
        query = sqlglot.parse_one(tree.to_query("t", dialect=dialect), dialect)
        return [name.removeprefix("probability_") for name in query.named_selects[2:-2]]

    assert names("bigquery") == ["A_plus", "A_minus", "B__1", "b__2", "non_smoker", *labels[-2:]]
    assert len({f"probability_{name}"[:63] for name in names("postgres")}) == len(labels)


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_an_outlying_row_does_not_overflow_a_glm_leaf(task):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=100)})
    counts = rng.poisson(np.exp(X["x"]))
    tree = tree_of(
        problem_of(X, counts if task == "regression" else counts > 1, task, leaf="glm"), {}
    )
    new = pd.DataFrame({"x": [-1e9, 0.5, 1e9]})
    found = run(tree.to_query("new_rows", keep=[]), new).filter(regex="prediction|probability")
    expected = tree.predict(new) if task == "regression" else tree.predict_proba(new)[:, 1]
    np.testing.assert_allclose(found.iloc[:, -1], expected, atol=1e-100)
    assert (found.iloc[:, -1] > 0).all()  # PostgreSQL fails on an underflow too.


def test_thinning_states_its_cost_and_more_trees_cost_less():
    model, (X, y) = sampled(), table(90)
    few, many = (model.thinned_average(count, X, y) for count in (1, 10))
    for thinned in few, many:
        predicted = run(thinned.to_query("new_rows"), X)["prediction"]
        before, after = (
            np.sqrt(((y - each) ** 2).mean()) for each in (model.predict(X), predicted)
        )
        apart = np.sqrt(((predicted - model.predict(X)) ** 2).mean())
        stated = [thinned.cost[key] for key in ("whole", "thinned", "extra", "distance")]
        assert stated == pytest.approx([before, after, after - before, apart])
    assert many.cost["distance"] < few.cost["distance"]
    assert len(json.loads(many.to_json())["trees"]) == len(many.trees) <= 10


def test_the_command_prints_each_form(tmp_path, monkeypatch):
    def export(flags, status=0):
        result = CliRunner().invoke(main, f"export {flags}", catch_exceptions=False)
        assert result.exit_code == status
        return result.stderr if status else result.stdout

    monkeypatch.chdir(tmp_path)
    X, y = loans()
    model = short(resamples=5).fit(X, y.replace("bad", "=bad"))
    model.save("short.npz")
    found = run(export("short.npz --costs [[0,10],[1,0]] --keep debt"), X)
    assert found["prediction"].tolist() == model.predict(X, costs={"=bad": 10}).tolist()
    assert export("short.npz --format text --tree 2") == f"{model.sizes_['tree'][2]}\n"
    leaves = pd.read_csv(io.StringIO(export("short.npz --format leaves --costs =bad=10")))
    np.testing.assert_allclose(leaves["upper"], model.leaf_table()["upper"])
    assert "'=bad" in set(leaves["prediction"])
    assert "no posterior average" in export("short.npz --tree average", 1)
    assert "need --format sql" in export("short.npz --format dot --dialect mysql", 2)

    sampled().save("average.npz")
    X, y = table(90)
    X.assign(**{y.name: y}).to_csv("new.csv", index=False)
    query = export("average.npz --trees 3 --test new.csv")
    assert "90 new rows" in query.replace("\n-- ", " ")
    np.testing.assert_allclose(run(query, X)["prediction"], sampled().thinned_average(3).predict(X))
