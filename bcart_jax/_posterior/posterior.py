"""The posterior over trees, pooled across restarts."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from bcart_jax._fitted import Domain, Ensemble, FittedTree
from bcart_jax._model.problem import Problem
from bcart_jax._posterior import description
from bcart_jax._posterior.pooling import Draws
from bcart_jax._posterior.verdict import Verdict
from bcart_jax._sampling import Run


@dataclass(frozen=True)
class Effort:
    device: str
    back_end: str
    restarts: int
    rungs: int
    steps: int  # the proposals of all chains
    compile_seconds: float
    sampling_seconds: float
    stopped_by: str  # a key of `description.STOPS`


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """Printing it gives a summary. Tables have a `probability` and its Monte Carlo `error`."""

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
    ladder: pd.DataFrame  # by rung: its beta, and the share of trades with the next one rejected
    log_evidence: float | None
    log_evidence_error: float | None
    effort: Effort

    @property
    def modal_tree(self) -> FittedTree:
        return self.top_trees[0]

    @property
    def warnings(self) -> list[str]:
        """What the user must know before trusting the result."""
        unconverged = [] if self.verdict.converged else [str(self.verdict)]
        return unconverged + description.limits_pressed(self)

    def summary(self) -> dict[str, Any]:
        """Plain values: what `bcart fit --json` prints."""
        return description.as_summary(self)

    def __repr__(self) -> str:
        return description.as_text(self)
