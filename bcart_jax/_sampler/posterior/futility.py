"""Whether the rest of a default run would be wasted: it cannot converge, and predicts no better."""

import math

import numpy as np

from bcart_jax._model.problem import Problem
from bcart_jax._sampler.adaptation.trees import SMALL_TREE
from bcart_jax._sampler.diagnostics.verdict import MOST_BOUND
from bcart_jax._sampler.groups import plan
from bcart_jax._sampler.posterior.identity import identify
from bcart_jax._sampler.run import Run
from bcart_jax._tree.arrays import Tree, concatenate, take

_FIRST_LOOK = 0.1  # of the budget
_LEAST_GAIN = 0.02  # of the loss, if the rest of the budget kept up the last doubling's pace
_COMPARED = 64  # draws of each stretch


def is_futile(problem: Problem, run: Run, bound: float, budget_spent: float) -> bool:
    """`bound` is the verdict's, which falls as the root of the steps once chains get about."""
    return (
        budget_spent >= _FIRST_LOOK
        and bound * math.sqrt(budget_spent) > MOST_BOUND
        and _is_trapped(problem, run, budget_spent)
        and gain(problem, run) * -math.log2(budget_spent) < _LEAST_GAIN
    )


def _is_trapped(problem: Problem, run: Run, budget_spent: float) -> bool:
    """The verdict needs two round trips a restart, and at this pace the budget gives not even one.

    Small trees may yet make them, with the independence move.
    """
    has_ladders = all(own.n_rungs > 1 for own in run.groups)
    if run.kept is None or not has_ladders or run.kept.round_trips.mean() >= budget_spent:
        return False
    most_rungs = plan.most_rungs(problem)
    falls_short = all(own.n_rungs == most_rungs and own.betas[-1] > 0 for own in run.groups)
    return falls_short or run.kept.draws.n_leaves.mean() > SMALL_TREE


def gain(problem: Problem, run: Run) -> float:
    """The share of its loss that the mean draw has shed since the run was half as long."""
    earlier, later = (identify(problem, _draws(run, end)).loss.mean() for end in (0.5, 1.0))
    return float((earlier - later) / abs(earlier)) if earlier else 0.0


def _draws(run: Run, end: float) -> Tree:
    """Evenly over the restarts, from the second half of the run's first `end`."""
    found = []
    for group in run.groups:
        samples = [segment.sample for segment in group.segments]
        shares = np.concatenate([sample.draw_steps for sample in samples]) / run.step
        inside = np.flatnonzero((end / 2 < shares) & (shares <= end))
        # A restart's trees stand together, since like trees are then quicker to count.
        turns = np.argsort(np.arange(_COMPARED // len(run.groups)) % group.restarts, kind="stable")
        places = turns % group.restarts, inside[turns * len(inside) // len(turns)]
        found.append(take(concatenate([sample.draws for sample in samples], axis=1), places))
    return concatenate(found)
