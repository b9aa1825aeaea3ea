"""How often a short tree's leaves agree with new rows of the same table, where 0.9 is stated."""

import numpy as np
import pandas as pd

from bcart_jax._summaries.validation.groups import leaves_on_new_rows
from bcart_jax._summaries.validation.rows import Rows
from scripts.benchmark import cases
from scripts.benchmark.short_tables import load, short_tree

NAMES = ["Computers", "Wage", "credit_data", "mlc_churn"]
_FITTED, _NEW = 1000, 500


def measure(name: str, short: bool) -> cases.Rows:
    (X, y, task), shares = load(name), []
    for seed in range(3 if short else 20):
        fitted, new, _ = np.split(
            np.random.default_rng(seed).permutation(len(y)), [_FITTED, _FITTED + _NEW]
        )
        model = short_tree(task, max_leaves=6, resamples=25).fit(X.iloc[fitted], y.iloc[fitted])
        rows = Rows.read(model.tree_.domain, X.iloc[new], y.iloc[new], None)
        shares.append(leaves_on_new_rows(model.tree_, model._fitted.shown_values, rows)["agrees"])
    agrees = pd.concat(shares).dropna()
    yield {"Table": name, "Leaves": len(agrees), "Agree": agrees.mean(), "Error": agrees.sem()}
