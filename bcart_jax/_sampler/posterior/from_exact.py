"""The exact engine's answer as a posterior, with independent draws in place of chains."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bcart_jax._fitted import FittedTree
from bcart_jax._model.problem import Problem
from bcart_jax._sampler.diagnostics.evidence import Estimate
from bcart_jax._sampler.diagnostics.shares import leaves_table, root_table
from bcart_jax._sampler.diagnostics.verdict import Verdict
from bcart_jax._sampler.exact import solve
from bcart_jax._sampler.groups import plan
from bcart_jax._sampler.groups.records import BestTrees
from bcart_jax._sampler.posterior.pooling import pooled_fields
from bcart_jax._sampler.posterior.posterior import Effort, Posterior
from bcart_jax._sampler.posterior.visited import Visited
from bcart_jax._tree.arrays import Tree, padding_for, take, with_padding

_MOST_DRAWS = 4096
_BATCHES = 16  # of draws, which stand where restarts would and give Monte Carlo errors
_NEGLIGIBLE = 1e-9
_CONTENDERS = 20


class _Found(Visited):
    def __init__(self, problem: Problem, draws: Tree, others: Tree) -> None:
        nowhere = np.zeros(len(others.n_leaves), int)
        super().__init__(problem, draws, BestTrees(others, nowhere, nowhere))

    def trees(self, indices: Any, evidence: Estimate | None) -> list[FittedTree]:
        found = super().trees(indices, evidence)
        return [replace(tree, restarts=None, groups=None) for tree in found]


def exact_posterior(problem: Problem, seed: int) -> Posterior:
    started, n_draws = time.perf_counter(), min(_MOST_DRAWS, plan.affordable_trees(problem))
    answer = solve(problem, seed, n_draws)
    effort = Effort("cpu", "NumPy", 0, 0, 0, 0.0, time.perf_counter() - started, "exact")
    evidence, n_sizes = Estimate(answer.log_evidence, 0.0), len(answer.leaves)

    # The largest trees are scored apart, so that their padding does not slow the draws.
    by_size = _Found(problem, take(answer.modal, None), answer.best_fit)
    contenders = take(by_size.identity.shown, by_size.top(_CONTENDERS))
    contenders = with_padding(contenders, padding_for(contenders.n_leaves.max()))
    draws = take(answer.draws, np.arange(n_draws).reshape(_BATCHES, -1))
    fields = pooled_fields(_Found(problem, draws, contenders), problem, (), evidence)
    fields["restart_modal_trees"] = []
    for name, first in ("modal_tree_by_leaves", 0), ("best_fit_by_leaves", n_sizes):
        fields[name] = dict(enumerate(by_size.trees(first + np.arange(n_sizes), evidence), 1))

    leaves = np.append(0, np.where(answer.leaves < _NEGLIGIBLE, 0, answer.leaves))
    headline = (
        "Exact: every allowed tree is counted. Predictions and the use of columns rest on "
        "independent draws."
    )
    return Posterior(
        problem=problem,
        sampler="exact",
        run=None,
        leaves=leaves_table(leaves[None]).assign(error=0.0),
        root=root_table(problem.data.schema, answer.root[None]).assign(error=0.0),
        verdict=Verdict(True, headline, leaves_error=0.0, root_error=0.0, bound=0.0),
        ladder=pd.DataFrame({"beta": [], "rejection": []}).rename_axis("rung"),
        log_evidence=answer.log_evidence,
        log_evidence_error=0.0,
        effort=effort,
        **fields,
    )
