"""What the editor must know of an effect tree."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bcart_jax._effects.study import Study
from bcart_jax._fitted import FittedTree
from bcart_jax._model.leaves.effect import DEPARTURE, INFORMATION, ROWS
from bcart_jax._search.editing.bench import Bench
from bcart_jax._search.short import ShortTree
from bcart_jax._search.short.conversion import Converted
from bcart_jax._summaries.twins import find_twins


class EffectBench(Bench):
    """The effects and their intervals are left to `fit.with_tree`."""

    def __init__(self, study: Study, short: ShortTree) -> None:
        self.study = study
        space = study.space(short.resamples, False, must_split=False)
        super().__init__(space, study.trial.data.X, short)

    def objection(self, tree: FittedTree) -> str:
        trial, leaves = self.study.trial, tree.as_ensemble.leaves_of_codes(self.problem.data.codes)
        cells = np.bincount(
            leaves[0] * trial.n_arms + trial.arm, None, tree.n_leaves * trial.n_arms
        )
        least = int(self.problem.min_samples_leaf) // trial.n_arms
        if tree.n_leaves == 1 or cells.min() >= least:
            return ""
        arm = trial.design.arms[cells.argmin() % trial.n_arms]
        return f"leave a subgroup {cells.min()} of the arm {arm!r}, and min_samples_arm is {least}"

    def stability(self, tree: FittedTree, position: int, rows: Any, codes: Any) -> float:
        tree = self.refitted(tree)
        twins = find_twins(self.problem, tree, self.space.ranks)
        chances = self.study.odds.chances_of_splits(tree, self.problem.data.codes, twins)
        return float(chances[tree.tree.positions.tolist().index(position)])

    def findings(self, shown: Converted, short: ShortTree) -> tuple[FittedTree, dict[str, Any]]:
        p_values = self.inference.differences.of(shown.tree, shown.leaves).p_values
        return shown.tree, {"p_values": p_values}

    def with_bounds(self, tree: FittedTree) -> FittedTree:
        return tree

    def _kept_sums(self, tree: FittedTree) -> NDArray[np.float64]:
        """The scores of a tree that is shown were moved, to allow for its selection."""
        sums = super()._kept_sums(tree)
        return np.vstack([sums[ROWS], sums[INFORMATION], sums[DEPARTURE]])
