"""Whom to treat with what, and what that rule gains on rows that its tree never saw."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtrit

from bcart_jax._data import Design
from bcart_jax._effects.arms import ASK_DIRECTION, by_arm
from bcart_jax._effects.cross_fitting import Floats
from bcart_jax._effects.selection import LEVEL
from bcart_jax._effects.trial import Comparison
from bcart_jax._model.settings import number

_BUDGETS = np.arange(21) / 20
_ROUNDING = 1e-9


class Rule(NamedTuple):
    """By leaf."""

    arms: NDArray[np.intp]  # the best, net of its cost. 0 is the control
    shares: Floats  # of the rows that get it, if it is a treatment


class Policy(NamedTuple):
    costs: tuple[float, ...]  # of giving one row each treatment, in the outcome's units
    higher_is_better: bool
    budget: float | None = None  # the largest share of the rows that may be treated

    def net_benefit(self, effects: Floats) -> Floats:
        """From `[treatment, row]`."""
        return (effects if self.higher_is_better else -effects) - np.array(self.costs)[:, None]

    def rule(self, effects: Floats, sizes: Floats) -> Rule:
        """From `[treatment, leaf]`. Leaves that gain most use up the budget, the last in part."""
        benefits = np.vstack([np.zeros(len(sizes)), self.net_benefit(effects)])
        arms, order = benefits.argmax(axis=0), np.argsort(-benefits.max(axis=0), kind="stable")
        sizes, shares = (sizes[order] / sizes.sum()).clip(1e-300), np.ones(len(sizes))
        if self.budget is not None:
            shares[order] = (self.budget - (sizes.cumsum() - sizes)) / sizes
        shares = np.where(shares > 1 - _ROUNDING, 1.0, shares * (shares > _ROUNDING))
        return Rule(arms, shares * (arms > 0) + 0.0)


class Trained(NamedTuple):
    """A tree, and some rows that it never saw."""

    effects: Floats  # [treatment, leaf]
    sizes: Floats  # by leaf, in training
    rows: NDArray[np.intp]
    leaves: NDArray[Any]  # of those rows
    parts: Floats | float = 1.0  # of each of them, that was held out


def read_policy(design: Comparison, outcome: str, settings: Mapping[str, Any]) -> Policy | None:
    cost, budget = settings["cost"], settings["budget"]
    if cost is None and budget is None:
        return None
    if budget is not None and (budget := number(budget, "budget", above=0)) > 1:
        raise ValueError(f"budget is the share of the rows to treat, up to 1, not {budget:g}.")
    if isinstance(cost, list | tuple | np.ndarray) and len(cost) == len(design.treated):
        costs = [0, *cost]
    elif np.ndim(cost) or isinstance(cost, Mapping):
        costs = by_arm(cost, design.arms, "cost")
    else:
        costs = [0, *[cost or 0] * len(design.treated)]
    own = number(costs[0] or 0, "cost")
    extra = tuple(number(each, "cost") - own for each in costs[1:])
    return Policy(extra, required_direction(design, outcome), budget)


def required_direction(design: Comparison, outcome: str) -> bool:
    if design.higher_is_better is None:
        more = f"a higher risk that {outcome!r} is {design.event!r}"
        more = f"a higher {outcome!r}" if design.event is None else more
        raise ValueError(
            f"To say whom to treat, the fit must know whether {more} is better. {ASK_DIRECTION}."
        )
    return design.higher_is_better


def gains_by_row(policy: Policy, benefits: Floats, trees: Iterable[Trained]) -> Floats:
    """Over treating none, from the net benefits `[treatment, row]` of the rows' own scores."""
    values = np.zeros(benefits.shape[1])
    for effects, sizes, rows, leaves, parts in trees:
        arms, shares = policy.rule(effects, sizes)
        values[rows] += parts * shares[leaves] * benefits[arms[leaves] - 1, rows]
    return values


def mean_with_interval(design: Design, values: Floats) -> Floats:
    mean, error = design.mean(values)
    return mean + error * stdtrit(design.degrees, [0.5, 0.5 - LEVEL / 2, 0.5 + LEVEL / 2]) + 0.0


def gains(
    policy: Policy, scores: Floats, design: Design, trees: Iterable[Trained]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row's mean gain over treating all and none, and then over none under each budget.

    All get the treatment that is best overall. Under a budget, those that get it are drawn by lot.
    """
    benefits, trees = policy.net_benefit(scores), list(trees)

    def by_rule(budget: float | None) -> Floats:
        return gains_by_row(policy._replace(budget=budget), benefits, trees)

    of_all, estimate = np.zeros(benefits.shape[1]), functools.partial(mean_with_interval, design)
    for effects, sizes, rows, _, parts in trees:
        of_all[rows] += parts * benefits[(policy.net_benefit(effects) @ sizes).argmax(), rows]
    own, names = by_rule(policy.budget), ["gain", "lower", "upper"]
    index = pd.Index(["all" if policy.budget is None else "by lot", "none"], name="over_treating")
    table = pd.DataFrame(
        [estimate(own - (policy.budget or 1) * of_all), estimate(own)], index, names
    )
    budgets = pd.Index(np.union1d(_BUDGETS, policy.budget or 0), name="budget")
    curve = pd.DataFrame([estimate(by_rule(budget)) for budget in budgets], budgets, names)
    return table, curve.assign(by_lot=budgets * design.mean(of_all)[0] + 0.0)
