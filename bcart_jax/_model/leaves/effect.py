"""Treatments' effects in each leaf: the means of scores whose noise differs from row to row."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from bcart_jax._model.leaves.families import Ratio, Score, SearchForm
from bcart_jax._model.leaves.normal import NormalLeaf
from bcart_jax._model.logarithm import vector_log
from bcart_jax._model.pytrees import static

# Among the sums, each treatment has four after the rows. The last is that of the scores' squares.
ROWS = 0
SCORE, TREATED, INFORMATION, DEPARTURE = (slice(first, -1, 4) for first in range(1, 5))


class EffectLeaf(NormalLeaf):
    """It predicts its mean scores, and is weighed by how its rows depart from the overall effects.

    In each of some uncorrelated contrasts between the arms, the leaf's own departure d is standard
    normal, and has the likelihood `exp(d * departure - d^2 * information / 2)`. `_effects.scores`
    makes the rows' statistics.
    """

    min_samples_arm: int
    treatments: tuple[str, ...] = static(())  # their names, if there are several
    # [treatment, 2]: what the search is paid for giving it, by the leaf's rows and by its score.
    payments: np.ndarray | None = None

    @property
    def n_statistics(self) -> int:
        return 2 + 4 * max(len(self.treatments), 1)

    @property
    def has_one_value(self) -> bool:
        return not self.treatments

    def terms(self, sums: Array) -> tuple[Array, ...]:
        precision = 1 + sums[INFORMATION]
        score = (sums[DEPARTURE] ** 2 / precision - vector_log(precision)).sum(axis=0) / 2
        fewest = jnp.minimum(sums[TREATED].min(axis=0), sums[ROWS] - sums[TREATED].sum(axis=0))
        return (jnp.where(fewest >= self.min_samples_arm, score, -jnp.inf),)

    @property
    def compiled_likelihood(self) -> None:
        return None

    def search_form(self, rows: Any) -> SearchForm:
        by_arm = zip(rows[INFORMATION], rows[DEPARTURE], (rows[TREATED] > 0) * 1.0, strict=True)
        sums = [each for own in by_arm for each in own]
        sums.insert(2, np.ones(rows.shape[1]))  # An arm's least size is of real rows.
        if self.payments is not None:
            sums += list(self.payments[:, :1] * rows[ROWS] + self.payments[:, 1:] * rows[SCORE])
        score = Score("effect", sums, [self.min_samples_arm, len(rows[SCORE])])
        return SearchForm(score, Ratio(rows[INFORMATION].sum(axis=0), list(rows[DEPARTURE])))

    def loss(self, sums: Array) -> Array:
        return -(sums[SCORE] ** 2).sum(axis=0) / sums[ROWS]

    def parameters(self, sums: np.ndarray) -> np.ndarray:
        return self.mean + self.scale * (sums[SCORE] / self._precision(sums))

    def predict(self, parameters: np.ndarray, features: np.ndarray | None) -> np.ndarray:
        return parameters[: max(len(self.treatments), 1)]

    def row_loss(self, parameters: np.ndarray, features: Any, y: np.ndarray) -> np.ndarray:
        """A problem's `features` are its rows' scores."""
        return ((parameters - features[:, None]) ** 2).sum(axis=0)

    def describe(self, parameters: np.ndarray) -> str | None:
        named = zip(self.treatments, parameters, strict=False)
        return ", ".join(f"{name} {effect:.3g}" for name, effect in named) or None
