"""What every estimator offers alike: the tables of its main tree, and its notices in every form."""

import html
import warnings

import numpy as np
import pytest

from bcart_jax import ShortTreeRegressor, load, methods, plots
from tests.small_fits import regressor, steps_table, unconverged

pytestmark = unconverged
SHORT = {"max_leaves": 3, "resamples": 5, "random_state": 0}
WITH_ONE_TREE = {
    "short": lambda: ShortTreeRegressor(**SHORT),
    "cart": lambda: methods.CARTRegressor(random_state=0),
    "chaid": methods.CHAIDRegressor,
    "bayesian": regressor,
}
SLOW = pytest.param("bayesian", marks=pytest.mark.slow)


@pytest.fixture(scope="module", params=["short", "cart", "chaid", SLOW])
def saved(request, tmp_path_factory):
    X, y = steps_table()
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        model = WITH_ONE_TREE[request.param]().fit(X.assign(code=X["x"].map("case {}".format)), y)
    model.save(path := tmp_path_factory.mktemp("surface") / "model")
    return load(path), [str(each.message) for each in seen]


def test_a_main_tree_has_the_same_tables(saved):
    model, _ = saved
    assert {"rule", "rows", "value"} <= set(model.leaves_)
    assert {"column", "rule", "rows"} <= set(model.splits_)
    assert model.leaves_["rows"].sum() == 60
    assert sorted([*model.leaves_.index, *model.splits_.index]) == [
        node.id for node in model.tree_.nodes
    ]


def test_every_warning_is_saved_and_reaches_text_json_and_html(saved):
    model, warned = saved
    assert any("'code'" in message for message in warned)
    # A warning may go on to say how long a remedy would take.
    assert all(message.startswith(tuple(model.notices_)) for message in warned)
    assert model.notices_ == model.summary()["notices"]
    for form in model._describe(), html.unescape(model.report(sections=["tree"])):
        assert all(message in " ".join(form.split()) for message in model.notices_)


def test_a_short_tree_of_censored_times_has_curves_and_a_concordance():
    X, _ = steps_table(200)
    lifetime = np.random.default_rng(0).exponential(np.where(X["x"] < 100, 1.0, 8.0))
    X, times = X.assign(died=lifetime < 6), lifetime.clip(max=6)
    model = ShortTreeRegressor(leaf={"kind": "survival", "event": "died"}, **SHORT).fit(X, times)
    sooner = (times[:, None] < times) & X["died"].to_numpy()[:, None]
    apart = np.sign(model.predict(X) - model.predict(X)[:, None])[sooner]
    assert model.score(X, times) == pytest.approx((1 + apart.mean()) / 2)
    curves = model.predict_survival(X.iloc[[0, -1]], [2])
    np.testing.assert_allclose(curves[:, 0], np.exp([-2, -2 / 8]), atol=0.1)
    assert plots.survival(model).lines
