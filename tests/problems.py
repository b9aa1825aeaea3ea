"""Problems with known answers: the reference ones, and tiny ones whose trees can all be listed."""

import functools

import numpy as np
import pandas as pd

from bcart_jax._data import prepare
from bcart_jax._model.problem import make_problem
from bcart_jax._present.posterior import ToldPosterior
from bcart_jax._sampler import posterior
from scripts.benchmark import cases


@functools.cache
def reference(name):
    """The problem, and its answer under the keys that `bcart fit --json` prints."""
    case = cases.load(name)
    return case.problem(), case.answer


def tiny_table(task="regression"):
    """24 rows. The columns have 1, 3 and 5 rules, and a weak signal spreads the posterior."""
    rng = np.random.default_rng(0)

    def shuffled(*values):
        return rng.permutation(np.resize(np.array(values), 24))

    X = pd.DataFrame(
        {
            "flag": shuffled(0, 1),
            "colour": shuffled("blue", "green", "red"),
            "dose": shuffled(1.0, 2.0, 3.0, np.nan),
        }
    )
    y = 0.8 * X["flag"] + 0.6 * (X["colour"] == "green") + rng.normal(size=24)
    return X, y.to_numpy() if task == "regression" else np.digitize(y, [0.3, 1.2])


def tiny(task="regression", weights=None, **settings):
    """A few thousand trees, of depth 3 at most. `settings` go to `make_problem`."""
    defaults = {"min_samples_leaf": 3, "max_depth": 3, "prior": {"kind": "poisson", "rate": 4}}
    return make_problem(prepare(*tiny_table(task), task, weights), **defaults | settings)


def mixed(n_rows, seed=0, n_classes=0, weights=None, **settings):
    """Noise in every kind of column, with and without missing values, and up to 70 levels."""
    rng = np.random.default_rng(seed)

    def levels(count):
        return pd.Series(rng.permutation(np.arange(n_rows) % count)).map("level {:02}".format)

    def gapped(values):
        return pd.Series(values).mask(rng.random(n_rows) < 0.15)

    X = pd.DataFrame(
        {
            "real": rng.normal(size=n_rows),
            "gapped real": gapped(rng.normal(size=n_rows)),
            "count": rng.integers(4, size=n_rows),
            "constant": 1,
            "few": levels(3).astype("category"),
            "gapped few": gapped(levels(5)).astype("category"),
            "many": gapped(levels(min(70, n_rows // 2))).astype("category"),
        }
    )
    y = rng.permutation(np.arange(n_rows) % n_classes) if n_classes else rng.normal(size=n_rows)
    task = "classification" if n_classes else "regression"
    return make_problem(prepare(X, y, task, weights), **settings)


def fit_posterior(*arguments, **options):
    """As an estimator holds it, so that it prints and has a summary."""
    return ToldPosterior.of(posterior.fit_posterior(*arguments, **options))
