"""The short tree's stability and leaf intervals, in samples from tables taken as populations."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from scripts.benchmark import cases
from scripts.benchmark.short_tables import POPULATIONS, load, short_tree

NAMES = ["populations", "noise"]
SIZES = 500, 4000
BANDS = 0, 0.3, 0.5, 0.7, 0.9, 1.01


def measure(name: str, short: bool) -> cases.Rows:
    if name == "noise":
        yield from _noise(10 if short else 50)
        return
    chosen = POPULATIONS if name == "populations" else [name]
    trials = [trial for each in chosen for trial in samples(each, 3 if short else 20)]
    yield from summarise(*(pd.concat(part) for part in zip(*trials, strict=True)))


def samples(name: str, count: int, first: int = 0) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Each sample's splits, with whether they are right, and its leaves, with their true values."""
    X, y, task = load(name)
    truth = short_tree(task, resamples=0).fit(X, y)
    for seed in range(first, first + count):
        for size in SIZES:
            rows = np.random.default_rng([seed, size]).integers(len(y), size=size)
            found = short_tree(task, random_state=seed).fit(X.iloc[rows], y.iloc[rows])
            outcome = y if task == "regression" else y == found.classes_[1]
            true_values = outcome.groupby(found.apply(X)).mean()
            splits = found.splits_.assign(right=are_right(found, truth, X.iloc[rows]), size=size)
            yield splits, found.leaves_.assign(truth=true_values, size=size)


def summarise(splits: pd.DataFrame, leaves: pd.DataFrame) -> cases.Rows:
    splits = splits.assign(band=pd.cut(splits["stability"], BANDS, right=False))
    groups = [("All", splits), *splits.groupby("size"), *splits.groupby("band", observed=True)]
    for label, own in groups:
        stated, right = own["stability"].mean(), own["right"].astype(float).mean()
        yield {"Splits": str(label), "Count": len(own), "Stated": stated, "Right": right}
    for size, own in leaves.groupby("size"):
        covered = own["truth"].between(own["lower"], own["upper"]).mean()
        yield {"Rows": size, "Leaves": len(own), "Covered by the 90% interval": covered}


def are_right(found: Any, truth: Any, X: pd.DataFrame) -> list[bool]:
    """Whether a true split, on the same column or a twin, keeps most of each side together."""
    own, true = (model.decision_path(X).toarray().T.astype(float) for model in (found, truth))
    holds_most = 2 * own @ true.T > own.sum(axis=1, keepdims=True)
    right = []
    for node, split in found.splits_.iterrows():
        first, second = holds_most[list(found.tree_.nodes[node].children)]
        columns = split["column"], *split["twins"]
        pairs = [other.children for other in truth.tree_.nodes if other.column in columns]
        right.append(any(first[a] & second[b] | first[b] & second[a] for a, b in pairs))
    return right


def _noise(count: int) -> cases.Rows:
    for task in "regression", "classification":
        stabilities = []
        for seed in range(count):
            rng = np.random.default_rng(seed)
            X, y = rng.normal(size=(500, 10)), rng.normal(size=500)
            found = short_tree(task).fit(X, y if task == "regression" else y > 0)
            stabilities += found.splits_["stability"].tolist()
        highest = max(stabilities, default=None)
        yield {"Noise": task, "Tables": count, "Splits": len(stabilities), "Highest": highest}
