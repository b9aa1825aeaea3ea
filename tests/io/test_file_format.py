"""The format of files: samples of every version, what is refused, and its documentation."""

import json
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info

from bcart_jax import BayesianCARTClassifier, load, methods
from bcart_jax._data import prepare
from bcart_jax._estimators import resuming
from bcart_jax._estimators.classic import METHODS
from bcart_jax._io import encoding, files, v2
from bcart_jax._io.estimators import MODEL
from bcart_jax._io.records import Invalid, Scope
from bcart_jax._io.v1.columns import with_old_columns
from bcart_jax._io.v1.digests import digests_of
from bcart_jax._model.leaves import LEAF_MODELS, NormalLeaf
from bcart_jax._sampler.diagnostics.verdict import judge
from scripts import describe_format
from scripts.make_saved_models import CHECKPOINTS, checkpoint_table
from tests.small_fits import assert_same_objects, unconverged

pytestmark = unconverged
SAMPLES = Path(__file__).parents[1] / "saved_models"
ROWS = pd.read_csv(SAMPLES / "rows.csv")


def samples(pattern):
    paths = sorted(SAMPLES.rglob(pattern))
    return pytest.mark.parametrize("path", paths, ids=[str(p.relative_to(SAMPLES)) for p in paths])


def members_of(path):
    with np.load(path) as members:
        arrays = dict(members)
    return json.loads(arrays.pop("bcart_jax").tobytes()), arrays


def rewritten(path, header, arrays):
    np.savez(path, bcart_jax=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    return path


@samples("*.npz")
def test_a_sample_gives_its_predictions_and_is_saved_whole(path):
    fitted = load(path)
    outputs = getattr(fitted, "predict_proba", fitted.predict)(ROWS)
    np.testing.assert_allclose(outputs, json.loads(path.with_suffix(".json").read_text()), 1e-6)
    assert fitted._describe()
    written = MODEL.write(fitted)
    assert written["parameters"].keys() == fitted.get_params().keys()
    assert not written["extras"]
    assert_same_objects(MODEL.write(MODEL.read(written, Scope({}, {}))), written)


@pytest.mark.parametrize(
    "name", ["linear", "cart_classifier", "forest_regressor", "soft_regressor"]
)
def test_migration_keeps_every_array_that_is_not_rebuilt(name):
    fitted, (header, arrays) = load(SAMPLES / f"{name}.npz"), members_of(SAMPLES / f"{name}.npz")
    kept = []
    encoding.encode(MODEL.write(fitted), kept)
    kept = {array.tobytes() for array in kept}
    rebuilt = [entry for entry in header["objects"] if entry["class"] == "Favourites"]
    rebuilt += [header["objects"][entry["fields"]["rules"]["object"]] for entry in rebuilt]
    for entry in header["objects"]:
        entry["fields"].pop("schedule", None)  # The same in every run.
        if entry["class"] not in ("RuleSpace", "ShapePrior") and entry not in rebuilt:
            for index in re.findall(r'{"array": (\d+)}', json.dumps(entry)):
                assert arrays[f"arr_{index}"].tobytes() in kept, entry["class"]


def test_a_step_of_migration_meets_older_files_only(tmp_path, monkeypatch):
    monkeypatch.setitem(v2.STEPS, "cart_regressor", lambda keys: keys | {"extras": {"old_": True}})
    for folder in SAMPLES, SAMPLES / "format_2":
        fitted = load(folder / "cart_regressor.npz")
        assert fitted.old_
    del fitted.old_
    fitted.save(tmp_path / "model")
    assert not hasattr(load(tmp_path / "model"), "old_")


def test_every_estimator_has_a_record():
    for name, classes in METHODS.items():
        kinds = [MODEL.kind_of(estimator()) for estimator in classes]
        assert kinds == [f"{name}_regressor", f"{name}_classifier"]


@samples("*.checkpoint")
def test_a_sample_checkpoint_knows_its_problem_and_no_other(path, request):
    kernels = {each.get("architecture") for each in threadpool_info()} - {None}
    if path == SAMPLES / "long_oblique.checkpoint" and not kernels <= {"Haswell", "Zen"}:
        # Format 1 did not keep the combinations, and finding them again depends on BLAS's rounding.
        if platform.machine() != "x86_64":
            pytest.skip("The sample was made with AVX2.")
        assert "OPENBLAS_CORETYPE" not in os.environ
        command = [sys.executable, "-m", "pytest", "-q", request.node.nodeid]
        environment = os.environ | {"OPENBLAS_CORETYPE": "Haswell"}
        subprocess.run(command, cwd=request.config.rootpath, env=environment, check=True)
        return
    earlier, (X, y) = resuming.read_checkpoint(path, None), checkpoint_table(path.stem)
    given = BayesianCARTClassifier(**CHECKPOINTS[path.stem]).get_params()
    given |= resuming.known_parameters(earlier)
    problem = resuming.problem_for(prepare(X, y, "classification"), given, earlier)
    if path.parent == SAMPLES:
        assert digests_of(problem) == earlier.table
    with pytest.raises(ValueError, match="other data"):
        resuming.problem_for(prepare(X, y[::-1].to_numpy(), "classification"), given, earlier)


@samples("short.checkpoint")
def test_a_sample_checkpoint_resumes_with_its_own_settings(path):
    resumed = BayesianCARTClassifier(steps=2000).fit(*checkpoint_table("short"), resume=path)
    posterior = resumed.posterior_
    assert (resumed.seed_, posterior.run.step, posterior.effort.restarts) == (3, 2000, 8)
    assert (posterior.problem.prior["kind"], posterior.problem.max_depth) == ("depth", 4)
    assert posterior.root["probability"].idxmax() == "Start"


def test_the_columns_of_format_1_have_plain_quantiles_seen_levels_and_no_numbers_for_names():
    x, sizes = np.random.default_rng(0).uniform(1, 2, 2560), ["S", "M", "L", "XL"]
    size = pd.Categorical(np.resize(["S", "L", "XL"], len(x)), sizes, ordered=True)
    data = prepare(pd.DataFrame({7: x, 9: size}), x, "regression")
    old = with_old_columns(data, {"cuts": None, "categorical": None})
    assert old.schema.names == ("x0", "x1")
    assert np.bincount(old.codes[0]).tolist() == [10] * 256
    assert (old.schema.columns[1].levels, old.schema.columns[1].edges) == (("S", "L", "XL"), (0, 1))
    old = with_old_columns(data, {"cuts": {1: ["L"]}, "categorical": None})
    assert old.schema.columns[1].cuts == ("L",)


def test_a_leaf_setting_that_no_file_can_hold_does_not_stop_a_checkpoint(tmp_path):
    earlier = resuming.read_checkpoint(SAMPLES / "short.checkpoint", None)
    earlier.settings["leaf"] = {"kind": "own", "link": np.log}
    files.write(tmp_path / "run", "checkpoint", earlier)
    assert "leaf" not in resuming.known_parameters(files.read(tmp_path / "run")[1])


def keys_in(node, path=()):
    """Every key of every record, in the first item of each list."""
    if isinstance(node, list) and node:
        yield from keys_in(node[0], (*path, 0))
    elif isinstance(node, dict):
        for key, item in list(node.items()):
            yield node, key, (*path, key)
            if key not in ("parameters", "extras", "variation", "r_hat", "ess", "settings"):
                yield from keys_in(item, (*path, key))


@pytest.mark.parametrize("name", ["gp", "cart_classifier", "forest_regressor", "soft_regressor"])
def test_every_renamed_key_and_every_array_of_another_type_is_refused(name):
    content = MODEL.write(load(SAMPLES / f"{name}.npz"))
    for listed in "top_trees", "restart_modal_trees":  # The same record again, and slow to check.
        del content.get("posterior", {}).get(listed, [])[1:]
    for record, key, path in keys_in(content):
        if isinstance(key, int):
            continue
        value = record.pop(key)
        record["renamed"] = value
        with pytest.raises(Invalid, match=f"lacks the key '{key}'"):
            MODEL.read(content, Scope({}, {}))
        del record["renamed"]
        if isinstance(value, np.ndarray) and key not in ("classes", "features"):
            for wrong in np.zeros(value.shape, np.int8), value[None]:
                record[key] = wrong
                with pytest.raises(Invalid, match=", not ") as refusal:
                    MODEL.read(content, Scope({}, {}))
                assert refusal.value.path == "/" + "/".join(map(str, path))
        record[key] = value


def test_an_edited_file_is_refused_with_the_place_and_the_cause(tmp_path):
    load(SAMPLES / "bagging_regressor.npz").save(path := tmp_path / "model.npz")
    header, arrays = members_of(path)
    ensemble = header["content"]["ensemble"]
    weights = f"arr_{ensemble['weights']['$array']}"
    with pytest.raises(ValueError, match="/ensemble/weights has length 2 along its axis 'tree'"):
        load(rewritten(path, header, arrays | {weights: arrays[weights][:2]}))
    sums = f"arr_{ensemble['sums']['$array']}"
    with pytest.raises(ValueError, match="/ensemble/sums has length 1 along its axis 'statistic'"):
        load(rewritten(path, header, arrays | {sums: arrays[sums][:1]}))
    ensemble["votes"] = ensemble.pop("weights")
    with pytest.raises(
        ValueError, match="lacks the key 'weights', and has the unknown key 'votes'"
    ):
        load(rewritten(path, header, arrays))


@pytest.mark.parametrize(
    ("cls", "key"),
    [("Column", "edges"), ("Rule", "test"), ("Tree", "rules"), ("CARTRegressor", "pruning_path_")],
)
def test_a_file_of_format_1_that_lacks_a_key_is_refused(cls, key, tmp_path):
    header, arrays = members_of(SAMPLES / "cart_regressor.npz")
    del next(entry for entry in header["objects"] if entry["class"] == cls)["fields"][key]
    with pytest.raises(ValueError, match=f"lacks the key '{key.strip('_')}'"):
        load(rewritten(tmp_path / "model.npz", header, arrays))


def test_a_leaf_model_of_the_users_and_their_own_attributes_are_kept(tmp_path):
    class OwnLeaf(NormalLeaf):
        kind = "own"
        notes: tuple = ()

    fitted = methods.CARTRegressor(folds=2).fit(ROWS, ROWS["Age"])
    domain = fitted.tree_.domain
    notes = (np.arange(3), {1: -np.inf, "$x": [None]}, domain.schema, domain.leaf)
    object.__setattr__(domain, "leaf", OwnLeaf(**vars(domain.leaf), notes=notes))
    fitted.owner_ = "lab 4"
    try:
        fitted.save(tmp_path / "model")
        loaded = load(tmp_path / "model")
    finally:
        del LEAF_MODELS["own"]
    assert type(loaded.tree_.domain.leaf) is OwnLeaf
    assert_same_objects(loaded.tree_.domain.leaf, domain.leaf)
    assert str(loaded.tree_) == str(fitted.tree_)
    assert loaded.owner_ == "lab 4"
    with pytest.raises(ValueError, match="kind 'own', whose class has not been imported"):
        load(tmp_path / "model")


def test_the_documented_keys_are_those_of_the_code():
    assert describe_format.PAGE.read_text() == describe_format.page(), describe_format.__doc__


def test_a_run_of_format_1_is_divided_into_groups_and_its_draws_are_not_called_independent():
    run = files.read(SAMPLES / "short.checkpoint")[1].run
    header, arrays = members_of(SAMPLES / "short.checkpoint")
    old = next(entry["fields"] for entry in header["objects"] if entry["class"] == "Run")
    sizes = arrays[
        f"arr_{header['objects'][old['trees']['object']]['fields']['n_leaves']['array']}"
    ]
    assert [group.restarts for group in run.groups] == [2] * 4
    np.testing.assert_array_equal(np.vstack([own.trees.n_leaves for own in run.groups]), sizes)
    assert all(group.learned["rule_counts"].sum() == 6144 for group in run.groups)
    assert set(run.best_trees()[0].restarts) == set(range(8))
    assert "Run it on to 2,000 steps" in str(judge(None, run))
