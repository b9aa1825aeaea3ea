"""python run_policy_tree.py FILE...: prints a line of JSON for each trial's table.

Its rows without an arm are the population, for which the rule is printed.
"""

import json
import sys

import pandas as pd
from econml.policy import DRPolicyTree
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingRegressor

for file in sys.argv[1:]:
    table = pd.read_csv(file)
    y, arm, depth = table.pop("y"), table.pop("arm"), int(table.pop("depth")[0])
    X, seen = pd.get_dummies(table, dtype=float).to_numpy(), arm.notna().to_numpy()
    tree = DRPolicyTree(
        model_regression=HistGradientBoostingRegressor(max_iter=100, max_leaf_nodes=8),
        model_propensity=DummyClassifier(),
        max_depth=depth,
        random_state=0,
    ).fit(y[seen], arm[seen].astype(int), X=X[seen])
    print(json.dumps(tree.predict(X[~seen]).tolist()))
