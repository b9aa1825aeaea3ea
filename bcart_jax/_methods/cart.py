"""CART: greedy growth, then cost-complexity pruning (Breiman, Friedman, Olshen and Stone, 1984)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bcart_jax._fitted import FittedTree
from bcart_jax._methods.base import default_criterion, target_spread
from bcart_jax._methods.pruning_path import PruningPath, best_step, cross_validate
from bcart_jax._model.problem import Problem
from bcart_jax._model.settings import flag, number
from bcart_jax._search.greedy.cart import fitted_tree
from bcart_jax._search.greedy.grower import grow_one, make_grower, target_scale, whole_sample
from bcart_jax._search.greedy.pruning import prune
from bcart_jax._search.greedy.state import Grown


class Cart(NamedTuple):
    tree: FittedTree
    full: FittedTree  # before pruning
    split_sizes: np.ndarray  # of the first tree in the sequence that has each split
    steps: pd.DataFrame  # by leaves


def grow_cart(
    problem: Problem,
    seed: int,
    criterion: str | None,
    ccp_alpha: float | None,
    folds: int,
    one_standard_error: bool,
) -> Cart:
    one_standard_error = flag(one_standard_error, "one_standard_error")
    if ccp_alpha is not None and number(ccp_alpha, "ccp_alpha") < 0:
        raise ValueError(f"ccp_alpha must be 0 or more, not {ccp_alpha!r}.")
    grower = make_grower(problem, default_criterion(problem, criterion))
    path = PruningPath.of(grow_one(grower, whole_sample(problem)))
    scale = target_scale(problem)
    alphas = path.costs / problem.data.total_weight * scale * scale
    full = fitted_tree(problem, path.grown.tree, path.grown.leaves)
    # No tree of the sequence has a split of no gain.
    split_sizes = np.append(np.inf, path.sizes)[np.searchsorted(path.costs, path.strengths)]
    steps = pd.DataFrame({"ccp_alpha": alphas}, pd.Index(path.sizes, name="leaves"))
    if ccp_alpha is None:
        losses, errors = cross_validate(problem, grower, path, folds, seed)
        step = best_step(losses, errors if one_standard_error else None)
        spread = target_spread(problem)
        steps["cv_loss"], steps["cv_error"] = np.array([losses, errors]) * (spread * spread)
    else:
        step = int(np.searchsorted(alphas, ccp_alpha, "right")) - 1
    tree = full if ccp_alpha == 0 else pruned(full, split_sizes <= path.sizes[step])
    return Cart(tree, full, split_sizes, steps)


def pruned(full: FittedTree, kept: np.ndarray) -> FittedTree:
    tree, _, leaves = prune(Grown(full.tree, kept, np.arange(full.n_leaves)), kept)
    sums = [np.bincount(leaves, row[: full.n_leaves], tree.padding) for row in full.sums]
    return replace(full, tree=tree, sums=np.array(sums))
