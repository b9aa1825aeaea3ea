"""From the restarts' draws to the trees that are shown, and the trees that predict."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float64, UInt64

from bcart_jax._fitted import Ensemble
from bcart_jax._model.problem import Problem
from bcart_jax._sampler.diagnostics.evidence import Estimate
from bcart_jax._sampler.diagnostics.shares import inclusion_table
from bcart_jax._sampler.groups.records import BestTrees
from bcart_jax._sampler.posterior.visited import Visited
from bcart_jax._tree.arrays import Tree, concatenate, take

_TOP_TREES = 20
_MOST_PREDICTING_DRAWS = 2048
_MOST_COMPARED_ROWS = 4096


class Draws(NamedTuple):
    """The kept draws as `[restart, draw]`. Equal keys mean the same tree, or the same partition."""

    trees: Tree
    sums: Float64[np.ndarray, "statistic restart draw leaf"]
    log_prior: Float64[np.ndarray, "restart draw"]
    log_likelihood: Float64[np.ndarray, "restart draw"]
    tree_key: UInt64[np.ndarray, "restart draw"]
    partition_key: UInt64[np.ndarray, "restart draw"]


def pooled_fields(
    visited: Visited, problem: Problem, sizes: Any, evidence: Estimate | None
) -> dict[str, Any]:
    """The fields of a posterior that hold trees. `sizes` are the leaf counts that it supports."""
    draws = _draws(visited)
    n_predicting = min(visited.n_draws, _MOST_PREDICTING_DRAWS)
    predicting = np.arange(n_predicting) * visited.n_draws // n_predicting
    ensemble = Ensemble(
        visited.domain,
        take(visited.identity.drawn, predicting),
        visited.identity.sums[predicting].swapaxes(0, 1),
        np.full(n_predicting, 1 / n_predicting),
    )

    def trees(indices: Any) -> list[Any]:
        return visited.trees(indices, evidence)

    top = trees(visited.top(_TOP_TREES))
    by_loss = np.argsort(visited.identity.loss.astype(np.float32), kind="stable")
    modal = trees(visited.best_of_each(visited.n_leaves))
    best_fit = trees(visited.best_of_each(visited.n_leaves, by_loss))
    return {
        "domain": visited.domain,
        "inclusion": inclusion_table(visited.domain.schema, draws.trees),
        "draws": draws,
        "ensemble": ensemble,
        "top_trees": top,
        "nearest_tree": trees([predicting[_nearest(problem, ensemble)]])[0],
        "modal_tree_by_leaves": {
            tree.n_leaves: tree for tree in modal if tree.n_leaves in {*sizes, top[0].n_leaves}
        },
        "best_fit_by_leaves": {tree.n_leaves: tree for tree in best_fit},
        "restart_modal_trees": trees(visited.best_of_each(visited.restarts)),
    }


def candidates(heaviest: BestTrees, best_fitting: BestTrees, room: int) -> BestTrees:
    """The best trees worth rescoring: all if there is room, else the best of each size first."""
    leaders = np.zeros(len(heaviest.scores), bool)
    leaders[_winners(heaviest, heaviest.trees.n_leaves)] = True
    order = np.lexsort((-heaviest.scores, ~leaders))[:room]
    heavy = take(heaviest, np.union1d(order, _winners(heaviest, heaviest.restarts)))
    fitting = take(best_fitting, _winners(best_fitting, best_fitting.trees.n_leaves)[-room:])
    return BestTrees(
        concatenate([heavy.trees, fitting.trees]),
        np.concatenate([heavy.restarts, fitting.restarts]),
        np.concatenate([heavy.scores, fitting.scores]),
    )


def _winners(best: BestTrees, groups: np.ndarray) -> np.ndarray:
    order = np.argsort(-best.scores, kind="stable")
    return order[np.unique(groups[order], return_index=True)[1]]


def _draws(visited: Visited) -> Draws:
    found = visited.identity
    index = np.arange(visited.n_draws).reshape(visited.shape)
    scores = found.log_prior, found.log_likelihood, found.tree_key, found.partition_key
    sums = np.moveaxis(found.sums[index], 2, 0)
    return Draws(take(found.drawn, index), sums, *take(scores, index))


def _nearest(problem: Problem, ensemble: Ensemble) -> int:
    """The tree whose predictions for the training rows are nearest to the average of all."""
    rows = slice(None, None, -(-problem.data.n_rows // _MOST_COMPARED_ROWS))
    features = None if problem.features is None else problem.features[..., rows]
    leaf, weights = ensemble.domain.leaf, problem.data.weights[rows]
    parameters = ensemble.layout.at_leaves(leaf.parameters(ensemble.sums))
    distances, unit = np.zeros(len(ensemble)), np.abs(parameters).max() or 1.0
    for chunk in ensemble.evaluate(leaf.predict, parameters, problem.data.codes[:, rows], features):
        size = min(chunk.shape[-1], len(weights))
        gaps = (chunk - chunk.mean(axis=1, keepdims=True))[..., :size] / unit
        distances, weights = distances + (gaps**2).sum(axis=0) @ weights[:size], weights[size:]
    return int(distances.astype(np.float32).argmin())
