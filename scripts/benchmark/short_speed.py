"""Seconds for a default short tree, over scikit-learn's for 200 trees on the same cores."""

import resource

from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from scripts.benchmark import cases
from scripts.benchmark.short_tables import as_numbers, load, short_tree, timed

NAMES = ["mlc_churn", "Computers", "HI", "BudgetFood", "friedman_100000", "friedman_1000000"]


def measure(name: str, short: bool) -> cases.Rows:
    if name.startswith("friedman_"):
        X, y, task = cases.load(name)[:3]
        X = X.join(X.sample(frac=1, random_state=0).set_axis(X.index).add_prefix("noise_"))
    else:
        X, y, task = load(name)
    short_tree(task, resamples=0, max_leaves=1).fit(X, y)  # The little that is compiled.
    own, seconds = timed(short_tree(task), X, y)
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    kind = RandomForestRegressor if task == "regression" else RandomForestClassifier
    # A forest's trees are independent, and 200 of them on a million rows would fill the memory.
    n_trees = 20 if short or len(y) > 200_000 else 200
    theirs = timed(kind(n_trees, n_jobs=-1, random_state=0), as_numbers(X), y)[1] * 200 / n_trees
    yield {
        "Table": name,
        "Rows": len(y),
        "Seconds": seconds,
        "Forest's": theirs,
        "Ratio": seconds / theirs,
        "Settled": own.settled_,
        "Peak GB so far": gigabytes,
    }
