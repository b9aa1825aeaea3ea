"""Short fits of small tables. Tables of one padded shape share one compiled program."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest

from bcart_jax import BayesianCARTClassifier, BayesianCARTRegressor, datasets
from bcart_jax._io.encoding import decode, encode
from bcart_jax._io.leaves import SCHEMA
from bcart_jax._io.records import Scope

SHORT = {"restarts": 8, "steps": 2000, "random_state": 0}
SHORT_FLAGS = ["--restarts", "8", "--steps", "2000", "--quiet"]
unconverged = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def regressor(**params):
    return BayesianCARTRegressor(**SHORT | params)


def classifier(**params):
    return BayesianCARTClassifier(**SHORT | params)


def kyphosis():
    X = datasets.load("kyphosis")
    return X, X.pop("Kyphosis")


def steps_table(rows=60):
    """y rises by 10 past the middle of `x`, and by 4 in the group b."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "x": np.arange(rows, dtype=float),
            "group": np.resize(["a", "b", "c"], rows),
            "noise": rng.normal(size=rows).round(2),
        }
    )
    y = 10.0 * (X["x"] >= rows / 2) + 4.0 * (X["group"] == "b") + rng.normal(0, 0.5, rows)
    return X, y.rename("y")


def as_saved(schema):
    """Once written as a model file holds it, and read again."""
    arrays = []
    text = json.dumps(encode(SCHEMA.write(schema), arrays), allow_nan=False)
    return SCHEMA.read(decode(json.loads(text), arrays), Scope({}, {}))


def assert_same_draws(first, second):
    one, other = first.posterior_.draws.trees, second.posterior_.draws.trees
    assert one.n_leaves.max() > 1
    np.testing.assert_array_equal(one.n_leaves, other.n_leaves)
    used = one.n_leaves.max()
    np.testing.assert_array_equal(one.positions[..., :used], other.positions[..., :used])
    np.testing.assert_array_equal(one.rules.test[..., :used], other.rules.test[..., :used])
    np.testing.assert_array_equal(one.rules.subset[:, :, :used], other.rules.subset[:, :, :used])


def assert_same_objects(first, second, path=""):
    """Field by field, so that a field which files leave out is noticed."""
    if dataclasses.is_dataclass(first):
        first, second = (
            {f.name: getattr(it, f.name) for f in dataclasses.fields(it)} for it in (first, second)
        )
    elif isinstance(first, list | tuple):
        assert type(first) is type(second), path
        first, second = dict(enumerate(first)), dict(enumerate(second))
    if isinstance(first, dict):
        assert first.keys() == second.keys(), path
        for key in first:
            assert_same_objects(first[key], second[key], f"{path}/{key}")
    elif isinstance(first, pd.DataFrame):
        pd.testing.assert_frame_equal(first, second)
    else:
        np.testing.assert_array_equal(first, second, path, strict=True)
