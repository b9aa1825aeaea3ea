"""The distinct trees that a run visited, ranked by their exact weights."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from bcart_jax._fitted import Domain, FittedTree
from bcart_jax._model.problem import Problem
from bcart_jax._sampler.diagnostics.errors import standard_error
from bcart_jax._sampler.diagnostics.evidence import Estimate
from bcart_jax._sampler.groups.plan import restarts_by_group
from bcart_jax._sampler.groups.records import BestTrees
from bcart_jax._sampler.posterior.identity import identify
from bcart_jax._tree.arrays import Tree, concatenate, take
from bcart_jax._tree.rules import Rule

_HEAVIEST = 10
_FEWEST_MATCHES = 20


class Visited:
    """The draws, restart by restart, followed by other trees that the restarts passed through."""

    def __init__(self, problem: Problem, draws: Tree, others: BestTrees) -> None:
        self.domain = Domain.of(problem)
        self.shape = draws.n_leaves.shape  # [restart, draw]
        self.n_draws = draws.n_leaves.size
        restart, draw = np.indices(self.shape).reshape(2, -1)
        self.identity = identify(problem, concatenate([take(draws, (restart, draw)), others.trees]))
        self.restarts = np.concatenate([restart, others.restarts])
        self.n_leaves = self.identity.shown.n_leaves
        _, first, self._label = np.unique(
            self.identity.tree_key, return_index=True, return_inverse=True
        )
        self._log_weights = self.identity.log_weight[first]
        self._finders = self._count(self.restarts)
        firsts = [own[0] for own in restarts_by_group(self.shape[0])]
        self._groups = self._count(np.searchsorted(firsts, self.restarts, "right"))
        # Keys depend on the rows' order, so ties go to the tree that comes first.
        self.ranked = np.lexsort((first[self._label], -self._log_weights[self._label].round(7)))

    def _count(self, finders: np.ndarray) -> np.ndarray:
        """How many distinct ones found each tree."""
        return np.bincount(pd.unique(self._label << 32 | finders) >> 32)

    def best_of_each(self, groups: np.ndarray, order: np.ndarray | None = None) -> np.ndarray:
        """For each group in turn, the index of its first tree in `order`, by default by weight."""
        order = self.ranked if order is None else order
        return order[np.unique(groups[order], return_index=True)[1]]

    def top(self, count: int) -> np.ndarray:
        firsts = np.unique(self._label[self.ranked], return_index=True)[1]
        return self.ranked[np.sort(firsts)[:count]]

    def evidence_from_matches(self) -> Estimate | None:
        """The log of the sum of all weights, and its error, or None if too few trees recur.

        The trees of one half of the groups have a known weight, and the other half's draws say
        what share of the posterior that is.
        """
        labels = self._label[: self.n_draws].reshape(self.shape)
        if len(labels) < 2:
            return None
        groups = restarts_by_group(len(labels))
        halves = np.split(labels, groups[len(groups) // 2][:1])
        matches, log_known = [], []
        for own, other in zip(halves, reversed(halves), strict=True):
            matches.append(np.isin(own, other).mean(axis=1))
            log_known.append(np.full(len(own), logsumexp(self._log_weights[np.unique(other)])))
        shares, known = np.concatenate(matches), np.concatenate(log_known)
        if shares.sum() * self.shape[1] < _FEWEST_MATCHES:
            return None
        inverses = shares * np.exp(known.min() - known)
        if not inverses.any():
            return None
        error = standard_error(inverses) / inverses.mean()
        return Estimate(float(known.min() - math.log(inverses.mean())), float(error))

    def evidence_from_heaviest(self) -> Estimate | None:
        """A rough one: the weight of a few heavy trees, over their share of the draws.

        Each tree's own share could make a rival seem more probable than the best tree.
        """
        heaviest = self._label[self.top(_HEAVIEST)]
        shares = np.isin(self._label[: self.n_draws], heaviest).reshape(self.shape).mean(axis=1)
        if not shares.any():
            return None
        value = logsumexp(self._log_weights[heaviest]) - math.log(shares.mean())
        return Estimate(float(value), float(standard_error(shares) / shares.mean()))

    def trees(self, indices: Any, evidence: Estimate | None) -> list[FittedTree]:
        """Without an evidence to divide its weight by, a probability is a share of the draws."""
        labels = self._label[indices]
        log_weights = self._log_weights[labels]
        if evidence is None:
            drawn = self._label[: self.n_draws].reshape(self.shape)
            which, distinct = pd.factorize(np.where(np.isin(labels, drawn), labels, -1))
            shares = ((drawn == label).mean(axis=1) for label in distinct)
            odds = np.array([(share.mean(), standard_error(share)) for share in shares])[which].T
        else:
            # An estimate cannot be less than the weight that was seen.
            probabilities = np.exp(log_weights - max(evidence.value, self.log_seen))
            odds = np.array([probabilities, probabilities * evidence.error])
        facts = *odds, self._finders[labels], log_weights, self._groups[labels]
        shown, sums = take((self.identity.shown, self.identity.sums), np.asarray(indices))
        trees = map(Tree, shown.positions, map(Rule, *shown.rules), shown.n_leaves)
        return [
            FittedTree(self.domain, *found, groups=groups)  # type: ignore[misc]
            for *found, groups in zip(trees, sums, *(each.tolist() for each in facts), strict=True)
        ]

    @cached_property
    def log_seen(self) -> float:
        return float(logsumexp(self._log_weights))
