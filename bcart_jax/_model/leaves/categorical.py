"""Class counts under a symmetric Dirichlet prior."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import gammaln

from bcart_jax._data import TrainingData
from bcart_jax._model.leaves.base import CLASSES, LeafModel
from bcart_jax._model.leaves.families import Ratio, Score, SearchForm
from bcart_jax._model.logarithm import vector_log, vector_log_gamma
from bcart_jax._model.pytrees import static
from bcart_jax._model.rule_prior import lookup
from bcart_jax._model.settings import flag, number, with_defaults
from bcart_jax._tree.padding import power_of_two

_LARGEST_TABLE = 1 << 20
_DEFAULTS = {"plug_in": False, "concentration": 1.0}


class CategoricalLeaf(LeafModel):
    kind = "categorical"
    tasks = ("classification",)

    n_classes: int = static()
    plug_in: bool = static()
    # Whole counts below this are looked up, which is faster than a log gamma. It is 0 unless the
    # concentration is 1.
    table_size: int = static(0)
    concentration: float = 1.0  # the rows of each class that the prior is worth

    @classmethod
    def from_data(cls, settings: Mapping[str, Any], data: TrainingData) -> Self:
        settings = with_defaults(settings, _DEFAULTS, "The categorical leaf")
        concentration = number(settings["concentration"], "The leaf's concentration", 1e-6, 1e9)
        assert data.classes is not None
        size = power_of_two(max(1024, int(data.total_weight) + len(data.classes)))
        tabulated = size <= _LARGEST_TABLE and concentration == 1 and np.all(data.weights % 1 == 0)
        plug_in = flag(settings["plug_in"], "plug_in")
        return cls(len(data.classes), plug_in, size if tabulated else 0, concentration)

    @property
    def value_range(self) -> tuple[float, float]:
        return 0.0, 1.0

    def row_statistics(self, data: TrainingData) -> np.ndarray:
        return (data.y[:, None] == np.arange(1, self.n_classes)).astype(np.float64)

    def class_counts(self, sums: Any) -> Any:
        """`[class, ...]`, in NumPy or JAX. The first class is what the others leave."""
        first = (sums[:1] - sums[1:].sum(axis=0)).clip(0)
        return sums.__array_namespace__().concat([first, sums[1:]])

    def terms(self, sums: Array) -> tuple[Array, ...]:
        if self.plug_in:
            return (-self.loss(sums) / 2,)
        if not self.table_size:
            each, together = self.concentration, self.n_classes * self.concentration
            by_class = vector_log_gamma(self.class_counts(sums) + each).sum(axis=0)
            constant = vector_log_gamma(together) - self.n_classes * vector_log_gamma(each)
            return (constant - vector_log_gamma(sums[0] + together) + by_class,)
        by_class = self._log_factorial(self.class_counts(sums)).sum(axis=0)
        return (
            gammaln(self.n_classes) - self._log_factorial(sums[0] + self.n_classes - 1) + by_class,
        )

    @property
    def compiled_likelihood(self) -> tuple[int, tuple[Any, ...]]:
        return CLASSES, (self.plug_in, self.concentration)

    @property
    def compiled_value(self) -> tuple[Any, ...]:
        each = 0.0 if self.plug_in else self.concentration
        return 1, each, 0, 2 * each, 1, 0

    def plugged_in(self) -> Self:
        return dataclasses.replace(self, plug_in=True)

    def search_form(self, rows: np.ndarray) -> SearchForm:
        each = 0.0 if self.plug_in else self.concentration
        value = Ratio(rows[0], list(rows[1:]), self.n_classes * each, each)
        first = [Ratio(rows[0], [self.class_counts(rows)[0]])] if self.n_classes > 2 else []
        return SearchForm(Score("classes", list(rows), [each]), value, other_contrasts=first)

    def loss(self, sums: Array) -> Array:
        return 2 * (_x_log_x(sums[0]) - _x_log_x(self.class_counts(sums)).sum(axis=0))

    def _log_factorial(self, counts: Array) -> Array:
        table = jnp.asarray(gammaln(np.arange(self.table_size) + 1.0))
        return lookup(table, counts.astype(jnp.int32))

    def parameters(self, sums: np.ndarray) -> np.ndarray:
        counts = self.class_counts(sums) + (0 if self.plug_in else self.concentration)
        return counts / counts.sum(axis=0).clip(np.finfo(float).tiny)

    def draw_parameters(self, sums: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.plug_in:
            return self.parameters(sums)
        # Under a light prior, every draw of an empty leaf can be 0.
        gammas = rng.gamma(self.class_counts(sums) + self.concentration).clip(np.finfo(float).tiny)
        return gammas / gammas.sum(axis=0)

    def predict(self, parameters: np.ndarray, features: np.ndarray | None) -> np.ndarray:
        return parameters

    def log_density(
        self, parameters: np.ndarray, features: np.ndarray | None, y: np.ndarray
    ) -> np.ndarray:
        observed = np.broadcast_to(y, (1, *parameters.shape[1:]))
        with np.errstate(divide="ignore"):
            return np.log(np.take_along_axis(parameters, observed, axis=0)[0])


def _x_log_x(counts: Array) -> Array:
    log = np.log if isinstance(counts, np.ndarray) else vector_log
    return counts * log(counts.clip(1e-300))
