"""Five-fold mean deviance of counts and amounts, over that of no split, with at most 8 leaves."""

import numpy as np
import pandas as pd
from sklearn.metrics import mean_tweedie_deviance
from sklearn.tree import DecisionTreeRegressor

from bcart_jax import ShortTreeRegressor
from bcart_jax._model.leaves.measures import above_zero
from scripts.benchmark import tables
from scripts.benchmark.cases import Rows
from scripts.benchmark.leaf_peers import in_r, load
from scripts.benchmark.processes import has_r_package
from scripts.benchmark.short_tables import as_numbers

_POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}
# The R package, the target, the leaf, and columns that belong to the outcome.
NAMES = {
    "NMES1988": ("AER", "visits", "poisson", ["nvisits", "ovisits", "novisits", "emergency"]),
    "DoctorVisits": ("AER", "visits", "poisson", []),
    "RecreationDemand": ("AER", "trips", "poisson", []),
    "Insurance": ("MASS", "Claims", "poisson", []),
    "MedExp": ("Ecdat", "med", "tweedie", []),
    "CreditCard": ("AER", "expenditure", "tweedie", ["card", "share"]),
    "Computers": ("Ecdat", "price", "gamma", []),
    "Wage": ("ISLR", "wage", "gamma", ["logwage"]),
}


def measure(name: str, short: bool) -> Rows:
    package, target, kind, dropped = NAMES[name]
    X, y = load(package, name, target)
    X, leaf = X.drop(columns=dropped), {"kind": kind}
    exposure = np.ones(len(y))
    if "Holders" in X:
        leaf["exposure"], exposure = "Holders", X["Holders"].to_numpy()
    plain = X.drop(columns="Holders", errors="ignore")
    numbers, parts, totals, sizes = as_numbers(plain), [], [], []
    for train, new in tables.folds(len(y)):
        own = ShortTreeRegressor(leaf=leaf, resamples=0, random_state=0).fit(
            X.iloc[train], y[train]
        )
        totals.append(own.predict(X.iloc[train]).sum() / y[train].sum() - 1)
        sizes.append(own.tree_.n_leaves)
        greedy = DecisionTreeRegressor(
            criterion="poisson", max_leaf_nodes=8, min_samples_leaf=5, random_state=0
        ).fit(numbers[train], (y / exposure)[train], exposure[train])
        found = {
            "No split": exposure * y[train].sum() / exposure[train].sum(),
            "Short tree": own.predict(X),
            "Its best of 8": own.sizes_["tree"].iloc[-1].predict(X),
            "scikit-learn": exposure * greedy.predict(numbers),
        }
        if has_r_package("rpart"):
            peer = "eight_rates" if kind == "poisson" else "eight_means"
            rates = in_r(peer, plain.assign(exposure=exposure), y, train)[0]
            found["rpart"] = above_zero(exposure * rates, y.to_numpy(), exposure)
        parts.append(pd.DataFrame(found).iloc[new])
    held_out = pd.concat(parts).sort_index()
    losses = held_out.apply(lambda own: mean_tweedie_deviance(y, own, power=_POWERS[kind]))
    yield {
        "Table": name,
        "Rows": len(y),
        "Leaf": kind,
        "Leaves": np.mean(sizes),
        **(losses[1:] / losses["No split"]).map("{:.3f}".format),
        "Training total, worst error": f"{np.abs(totals).max():.2%}",
    }
