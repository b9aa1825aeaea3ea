"""python run_econml.py FILE...: prints a line of JSON for each trial's table."""

import json
import sys

import pandas as pd
from econml.cate_interpreter import SingleTreeCateInterpreter
from econml.dml import CausalForestDML
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingRegressor

for file in sys.argv[1:]:
    table = pd.read_csv(file)
    y, arm = table.pop("y"), table.pop("arm")
    X = pd.get_dummies(table, prefix_sep="=", dtype=float)
    forest = CausalForestDML(
        model_y=HistGradientBoostingRegressor(max_iter=60, max_leaf_nodes=8),
        model_t=DummyClassifier(),
        discrete_treatment=True,
        n_jobs=1,
        random_state=0,
    ).fit(y, arm, X=X)
    # The settings of econml's own examples.
    interpreter = SingleTreeCateInterpreter(max_depth=2, min_samples_leaf=10, random_state=0)
    tree = interpreter.interpret(forest, X).tree_model_
    root = X.columns[tree.tree_.feature[0]].partition("=")[0] if tree.get_n_leaves() > 1 else ""
    print(json.dumps({"root": root, "effects": tree.predict(X).round(4).tolist()}))
