"""The posterior over trees, pooled across restarts."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from bcart_jax._fitted import Domain, Ensemble, FittedTree
from bcart_jax._model.problem import Problem
from bcart_jax._sampler.diagnostics.verdict import Verdict
from bcart_jax._sampler.posterior import arviz_groups
from bcart_jax._sampler.posterior.pooling import Draws
from bcart_jax._sampler.posterior.restarts import agreement, partitions
from bcart_jax._sampler.run import Run
from bcart_jax._summaries.columns import importance, interactions
from bcart_jax._summaries.rows import partial_dependence, same_leaf
from bcart_jax._summaries.support import support_table


@dataclass(frozen=True)
class Effort:
    device: str
    back_end: str
    restarts: int
    rungs: int  # of the longest ladder
    steps: int  # the proposals of all chains
    compile_seconds: float
    sampling_seconds: float
    stopped_by: str  # "converged", "budget", "futility", "steps", "time", "interrupt" or "exact"
    groups: int = 0  # that share nothing; the restarts are divided among them


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """Tables have a `probability` and its Monte Carlo `error`."""

    problem: Problem
    domain: Domain
    sampler: str
    run: Run | None  # what is needed to run longer
    leaves: pd.DataFrame  # by leaf count
    root: pd.DataFrame  # by the root's column
    inclusion: pd.DataFrame  # by column: that the tree splits on it anywhere
    top_trees: list[FittedTree]  # the most probable first
    nearest_tree: FittedTree  # the draw that predicts most like the posterior average
    modal_tree_by_leaves: dict[int, FittedTree]
    best_fit_by_leaves: dict[int, FittedTree]
    restart_modal_trees: list[FittedTree]
    draws: Draws
    ensemble: Ensemble  # the draws that predictions average over
    verdict: Verdict
    ladder: pd.DataFrame  # by rung of the longest: its beta, and the share of swaps rejected
    log_evidence: float | None
    log_evidence_error: float | None
    effort: Effort

    @property
    def modal_tree(self) -> FittedTree:
        return self.top_trees[0]

    @property
    def timed_verdict(self) -> Verdict:
        """Its advice to run longer says for how long, or is left out if that is hopeless."""
        if self.run is None or not self.run.step:
            return self.verdict
        return self.verdict.timed(self.run.sampling_seconds / self.run.step, self.run.step)

    def agreement(self) -> pd.DataFrame:
        """The distinct modal trees of the restarts, and which restarts agree on each."""
        return agreement(self.problem, self.restart_modal_trees)

    def partitions(self, top: int = 20) -> pd.DataFrame:
        """The likeliest ways to group the rows into leaves, in whatever order a tree splits."""
        return partitions(self.problem, self.draws, top)

    def split_support(self, tree: FittedTree | None = None, level: float = 0.9) -> pd.DataFrame:
        """For each split of a tree, by default the modal one: its support and its cut's spread."""
        table = support_table(self.problem, self.ensemble, tree or self.modal_tree, level)
        return table.drop(columns="twins")

    def importance(self, level: float = 0.9) -> pd.DataFrame:
        """Each column's share of the fall in deviance or RSS, with bounds, and its use."""
        return importance(self.ensemble, level)

    def interactions(self) -> pd.DataFrame:
        """For each pair of columns, the probability that one path from the root splits on both."""
        return interactions(self.ensemble)

    def same_leaf(self, X: Any) -> pd.DataFrame:
        """For each pair of rows, the probability that they share a leaf."""
        return same_leaf(self.ensemble, X)

    def partial_dependence(
        self, X: Any, column: str | int, level: float = 0.9, points: int = 50
    ) -> pd.DataFrame:
        """The mean prediction over X, with a credible band, as one column takes each value."""
        return partial_dependence(self.ensemble, X, column, level, points)

    def to_arviz(self, log_likelihood: bool = True, max_values: int = 25_000_000) -> Any:
        """The draws for ArviZ, thinned if the pointwise log likelihood would pass `max_values`."""
        return arviz_groups.to_arviz(self, log_likelihood, max_values)
