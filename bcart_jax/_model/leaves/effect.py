"""A treatment's effect in each leaf: the mean of scores whose noise differs from row to row."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from bcart_jax._model.leaves.families import Ratio, Score, SearchForm
from bcart_jax._model.leaves.normal import NormalLeaf
from bcart_jax._model.logarithm import vector_log

# Where each statistic stands among the sums. As in a normal leaf, the last is the scores' squares.
ROWS, SCORE, TREATED, INFORMATION, DEPARTURE = range(5)


class EffectLeaf(NormalLeaf):
    """It predicts its mean score, and is weighed by how its rows depart from the overall effect.

    The effect's own departure d is standard normal, and has the likelihood
    `exp(d * departure - d^2 * information / 2)`. `_effects.scores` makes the rows' statistics.
    """

    min_samples_arm: int

    def terms(self, sums: Array) -> tuple[Array, ...]:
        precision = 1 + sums[INFORMATION]
        score = (sums[DEPARTURE] ** 2 / precision - vector_log(precision)) / 2
        return (jnp.where(self.holds_both_arms(sums), score, -jnp.inf),)

    @property
    def compiled_likelihood(self) -> None:
        return None

    def search_form(self, rows: Any) -> SearchForm:
        sums = [rows[at] for at in (INFORMATION, DEPARTURE, ROWS, TREATED)]
        return SearchForm(Score("effect", sums, [self.min_samples_arm]), Ratio(sums[0], sums[1:2]))

    def holds_both_arms(self, sums: Any) -> Any:
        least = self.min_samples_arm
        return (sums[TREATED] >= least) & (sums[ROWS] - sums[TREATED] >= least)
