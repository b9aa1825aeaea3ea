"""Five-fold RMSE or log-loss at 8 leaves: the monotone short tree, and scikit-learn's."""

import time
from typing import Any

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from scripts.benchmark import cases, tables
from scripts.benchmark.short_tables import load, short_tree

# For classes, the directions are those of the second: "yes", "good" and "MM".
_DIRECTIONS = {
    "mlc_churn": {
        "number_customer_service_calls": 1,
        "total_day_minutes": 1,
        "total_day_charge": 1,
    },
    "credit_data": {"Seniority": 1, "Income": 1, "Assets": 1, "Amount": -1, "Debt": -1},
    "OJ": {"LoyalCH": -1, "PriceDiff": -1, "ListPriceDiff": -1, "SalePriceMM": -1},
    "ames": {"Gr_Liv_Area": 1, "Total_Bsmt_SF": 1, "Year_Built": 1, "Garage_Cars": 1},
    "concrete": {"cement": 1, "age": 1, "water": -1},
    "Computers": {"speed": 1, "ram": 1, "hd": 1, "screen": 1, "trend": -1},
}
NAMES = list(_DIRECTIONS)


def measure(name: str, short: bool) -> cases.Rows:
    (X, y, task), directions = load(name), _DIRECTIONS[name]
    numbers = pd.get_dummies(X).astype(float)
    numbers = numbers.fillna(numbers.median())  # It takes no gaps under a constraint.
    kind = DecisionTreeRegressor if task == "regression" else DecisionTreeClassifier
    signs = [directions.get(column, 0) for column in numbers]
    theirs = kind(max_leaf_nodes=8, min_samples_leaf=5, monotonic_cst=signs, random_state=0)

    def loss_and_seconds(model: Any, table: pd.DataFrame) -> tuple[float, float]:
        started, folds, outputs = time.process_time(), tables.folds(len(y)), []
        for train, test in folds:
            model.fit(table.iloc[train], y.iloc[train])
            outputs.append(tables.outputs_of(model, table.iloc[test], task))
        held = y.iloc[np.concatenate([test for _, test in folds])]
        return tables.loss(task, held, np.concatenate(outputs)), time.process_time() - started

    own, seconds = loss_and_seconds(short_tree(task, resamples=0, monotonic_cst=directions), X)
    free, free_seconds = loss_and_seconds(short_tree(task, resamples=0), X)
    peer = loss_and_seconds(theirs, numbers)[0]
    yield {
        "Table": name,
        "Monotone": own,
        "scikit-learn's": peer,
        "Ratio": own / peer,
        "Unconstrained": free,
        "CPU time over unconstrained": seconds / free_seconds,
    }
