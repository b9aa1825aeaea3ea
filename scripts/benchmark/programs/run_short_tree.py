"""Fits short trees with the package in the current folder: `FILE`, which holds a pickled list.

Each item is a table, a task and settings. A table may be the shape of one of Friedman's.
"""

import json
import pickle
import sys
import time
import warnings
from pathlib import Path

import numpy as np

# An editable install would import today's package in the release's folder too.
sys.meta_path[:] = [each for each in sys.meta_path if "ScikitBuild" not in type(each).__name__]
sys.path.insert(0, str(Path.cwd()))
from bcart_jax import ShortTreeClassifier, ShortTreeRegressor  # noqa: E402


def friedman(n_rows: int, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    x = rng.random((n_columns, n_rows), np.float32)
    mean = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    return x.T, rng.normal(mean)


warnings.simplefilter("ignore")
found = []
for table, task, settings in pickle.loads(Path(sys.argv[1]).read_bytes()):
    X, y = friedman(*table) if isinstance(table[0], int) else table
    if task == "LightGBM":
        from lightgbm import LGBMRegressor

        model = LGBMRegressor(n_estimators=200, num_leaves=8, verbose=-1)
    else:
        kind = ShortTreeRegressor if task == "regression" else ShortTreeClassifier
        model = kind(random_state=0, **settings)
    started = time.perf_counter()
    model.fit(X, y)
    found.append({"seconds": time.perf_counter() - started})
    if task != "LightGBM":
        found[-1] |= {"settled": model.settled_, "loss": model.tree_.loss}
print(json.dumps({"fits": found}))
