"""The restarts' modal trees grouped by identity, and the draws grouped by partition."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bcart_jax._fitted import Domain, FittedTree
from bcart_jax._model.problem import Problem
from bcart_jax._model.settings import whole_number
from bcart_jax._sampler.diagnostics.errors import standard_error
from bcart_jax._sampler.posterior.identity import identify
from bcart_jax._sampler.posterior.pooling import Draws
from bcart_jax._tree.arrays import stack, take


def agreement(problem: Problem, modal_trees: Sequence[FittedTree]) -> pd.DataFrame:
    keys = identify(problem, stack([tree.tree for tree in modal_trees])).tree_key
    rows = []
    for key in pd.unique(keys):
        which = np.flatnonzero(keys == key).tolist()
        tree = modal_trees[which[0]]
        found = tree.n_leaves, tree.probability, tree.log_weight
        rows.append((len(which), len(which) / len(keys), *found, tuple(which), tree))
    names = ["restarts", "share", "leaves", "probability", "log_weight", "which", "tree"]
    table = pd.DataFrame(rows, columns=names)
    ranked = table.sort_values(["restarts", "log_weight"], ascending=False, ignore_index=True)
    return ranked.rename_axis("rank")


def partitions(problem: Problem, draws: Draws, top: int) -> pd.DataFrame:
    # In the order of first appearance, since the keys' own order depends on the rows' order.
    labels = pd.factorize(draws.partition_key.ravel())[0].reshape(draws.partition_key.shape)
    ranked = np.argsort(-np.bincount(labels.ravel()), kind="stable")[: whole_number(top, "top", 1)]
    rows, places = [], []
    for label in ranked:
        members = labels == label
        shares, trees = members.mean(axis=1), pd.factorize(draws.tree_key[members])[0]
        counts = np.count_nonzero(shares), trees.max() + 1
        rows.append((shares.mean(), float(standard_error(shares)), *counts))
        places.append(np.argwhere(members)[np.argmax(trees == np.bincount(trees).argmax())])
    found = identify(problem, take(draws.trees, tuple(np.transpose(places))))
    commonest = [
        FittedTree(Domain.of(problem), take(found.shown, index), sums)
        for index, sums in enumerate(found.sums)
    ]
    table = pd.DataFrame(rows, columns=["probability", "error", "restarts", "trees"])
    return table.assign(leaves=found.shown.n_leaves, tree=commonest).rename_axis("rank")
