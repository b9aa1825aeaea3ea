"""The verdict on a run, cross-checked by the weights of the trees that it visited."""

from functools import cached_property

import numpy as np

from bcart_jax._sampler.diagnostics.errors import distance_bound
from bcart_jax._sampler.diagnostics.evidence import (
    Estimate,
    allowed_mass,
    contradiction,
    stepping_stones,
)
from bcart_jax._sampler.diagnostics.verdict import MOST_BOUND, Verdict, distributions, judge
from bcart_jax._sampler.groups import plan
from bcart_jax._sampler.posterior.futility import is_futile
from bcart_jax._sampler.posterior.pooling import candidates
from bcart_jax._sampler.posterior.visited import Visited
from bcart_jax._sampler.run import Run
from bcart_jax._sampler.run.runner import Runner
from bcart_jax._tree.arrays import Tree, concatenate, take

_CHEAP_SHARE = 0.3  # of the budget
_EVIDENCE_ERROR = 0.02  # Worth waiting for, within ...
_EVIDENCE_BUDGET = 0.15  # ... this share of the budget.


class Assessment:
    """Each part is worked out when it is first needed."""

    def __init__(self, runner: Runner, run: Run) -> None:
        self._runner, self._problem, self.run = runner, runner.problem, run

    def awaited(self, budget_spent: float) -> str:
        """What the run lacks, if anything. While steps are cheap it aims at half the bound."""
        aim = MOST_BOUND * min(1.0, (1 + budget_spent / _CHEAP_SHARE) / 2)
        if self._bound is None:
            return "draws to compare"
        if self._bound > aim:
            return f"the groups to agree within {aim:.2f} (now {min(self._bound, 1):.2f})"
        stones = stepping_stones(self.run)
        if stones and stones.error > _EVIDENCE_ERROR and budget_spent < _EVIDENCE_BUDGET:
            return "a sharper evidence"
        return "" if self.verdict.converged else "every restart to mix"

    def is_futile(self, budget_spent: float) -> bool:
        return is_futile(self._problem, self.run, self._bound or 0.0, budget_spent)

    @cached_property
    def _bound(self) -> float | None:
        if (kept := self.run.kept_counts) is None or len(self.run.groups) < plan.GROUPS:
            return None
        return max(map(distance_bound, distributions(self._problem.data.schema, kept).values()))

    @cached_property
    def verdict(self) -> Verdict:
        verdict = judge(self._problem.data.schema, self.run)
        if not verdict.converged:
            return verdict
        alarm = contradiction(self._by_ladders, self._by_matches, self.visited.log_seen)
        return verdict.overruled(alarm, self.run.step) if alarm else verdict

    @property
    def evidence(self) -> Estimate | None:
        return self._by_ladders if self.verdict.converged else None

    @property
    def normaliser(self) -> Estimate | None:
        """What a tree's weight is divided by: the more precise of the estimates."""
        if self._problem.is_monotone:  # Its weight is then an estimate too, of unstated error.
            return None
        estimates = filter(None, (self.evidence, self._by_matches))
        best = min(estimates, key=lambda estimate: estimate.error, default=None)
        return best or (None if self.run.is_search else self.visited.evidence_from_heaviest())

    @cached_property
    def draws(self) -> Tree:
        """Those that are pooled. In a run too short for a draw, the chains' last trees stand in."""
        if self.run.kept is None:
            return concatenate([take(group.trees, np.s_[:, :1]) for group in self.run.groups])
        restarts, length = self.run.kept.draws.n_leaves.shape
        room = plan.pooled_draws(self._problem, restarts)
        return take(self.run.kept.draws, np.s_[:, :: -(-length // room)])

    @cached_property
    def visited(self) -> Visited:
        others = candidates(*self.run.best_trees(), plan.pooled_best_trees(self._problem))
        return Visited(self._problem, self.draws, others)

    @cached_property
    def _by_ladders(self) -> Estimate | None:
        stones = stepping_stones(self.run)
        return stones.times(allowed_mass(self._runner, self.run, stones.error)) if stones else None

    @cached_property
    def _by_matches(self) -> Estimate | None:
        # A search does not visit trees in proportion to their weights.
        return None if self.run.is_search else self.visited.evidence_from_matches()
