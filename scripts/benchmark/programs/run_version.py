"""Fits a pickled table with the package in the current folder: `FILE SETTINGS SEED`."""

import json
import pickle
import sys
import time
import warnings
from pathlib import Path

# An editable install would import today's package in the release's folder too.
sys.meta_path[:] = [each for each in sys.meta_path if "ScikitBuild" not in type(each).__name__]
sys.path.insert(0, str(Path.cwd()))
import bcart_jax  # noqa: E402

warnings.simplefilter("ignore")
X, y, task, model = pickle.loads(Path(sys.argv[1]).read_bytes())
kind = getattr(bcart_jax, "BayesianCART" + ("Regressor" if task == "regression" else "Classifier"))
settings, started = model | json.loads(sys.argv[2]), time.perf_counter()
fitted = kind(random_state=int(sys.argv[3]), device="cpu", **settings).fit(X, y)
effort, seconds = fitted.posterior_.effort, time.perf_counter() - started
assert effort.back_end.startswith("C++"), effort.back_end
found = {key: getattr(effort, key) for key in ("sampling_seconds", "compile_seconds", "steps")}
print(json.dumps(found | {"seconds": seconds, "converged": fitted.converged_}))
