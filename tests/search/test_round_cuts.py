"""The short tree cuts at a round number, in the middle half of its node's gap."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from bcart_jax import ShortTreeRegressor
from bcart_jax._formatting import outwards


def fit(X, y, **settings):
    return ShortTreeRegressor(**{"resamples": 0, "random_state": 0} | settings).fit(X, y)


@pytest.mark.parametrize(
    ("lower", "upper", "shown"),
    [
        (3.1636, 3.32105, "3.25"),
        (0.71234, 0.79891, "0.75"),
        (8, 9, "8.5"),
        (812, 1390, "1000"),
        (-0.4, 0.7, "0"),
        (-23.7, -18.2, "-20"),
        (np.float32(0.1), np.float32(0.33), "0.2"),
        (2**60 + 1, 2**60 + 9, str(2**60 + 4)),
        (1.0, np.nextafter(1, 2), "1"),
    ],
)
def test_the_cut_that_prints_is_the_cut_that_predicts(lower, upper, shown):
    X, y = pd.DataFrame({"x": np.repeat([lower, upper], 30)}), np.repeat([0.0, 5.0], 30)
    model = fit(X, y + np.sin(np.arange(60)))
    assert model.splits_["rule"].tolist() == [f"x <= {shown}"]
    cut = int(shown) if isinstance(lower, int) and "." not in shown else float(shown)
    past = cut + 1 if isinstance(cut, int) else np.nextafter(cut, np.inf)
    assert model.apply(pd.DataFrame({"x": [cut, past]})).tolist() == [1, 2]


def test_the_gap_is_that_of_the_nodes_own_rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.random(900), "b": rng.uniform(0, 100, 900)})
    X = X[(X["a"] < 0.5) | ~X["b"].between(31, 67)]
    y = np.where(X["a"] < 0.5, -9, 3 * (X["b"] > 50)) + rng.normal(size=len(X))
    model = fit(X, y, resamples=10)
    root, below = model.splits_.to_dict("records")
    assert below["rule"] == "b <= 50" and below["cut_lower"] == below["cut_upper"] == 50
    cut = Fraction(root["rule"].removeprefix("a <= "))
    low, high = X["a"][X["a"] <= cut].max(), X["a"][X["a"] > cut].min()
    assert abs(cut - (low + high) / 2) <= (high - low) / 4 and cut.denominator <= 1000
    assert model.leaves_["rows"].to_dict() == pd.Series(model.apply(X)).value_counts().to_dict()


def test_the_users_cuts_stay():
    X, y = pd.DataFrame({"x": np.repeat([0.0, 100.0], 30)}), np.arange(60) // 30 * 5.0
    for settings in {"cuts": {"x": [12.345]}}, {"top_splits": {1: ["x", 12.345]}}:
        assert fit(X, y, **settings).splits_["rule"].tolist() == ["x <= 12.345"]


def test_a_likely_range_is_rounded_outwards():
    assert outwards(2.80545, 3.40749) == (2.8, 3.41)
    assert outwards(30.5, 45.5) == (30.5, 45.5) and outwards(0.12345, 0.12345)[0] == 0.12345
