"""Trees with drawn leaf parameters, and the predictions and intervals that follow from them."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from bcart_jax._fitted.ensemble import Ensemble, Evaluate, equal_tails, midpoints
from bcart_jax._model.settings import one_of

KINDS = "credible", "predictive"
# From a single tree's `[parameter, draw, leaf]` to other such draws.
Adjust = Callable[[np.ndarray], np.ndarray]


class Draws(NamedTuple):
    """They are the same in every call, so that the draws for two tables pair up."""

    trees: Ensemble  # equally weighted
    parameters: np.ndarray  # [parameter, flat index]
    rng: np.random.Generator  # for new outcomes

    @classmethod
    def of(cls, ensemble: Ensemble, count: int | None = None, adjust: Adjust | None = None) -> Self:
        rng, trees = np.random.default_rng(0), ensemble.resampled(count)
        by_leaf = trees.domain.leaf.draw_parameters(trees.sums, rng)
        return cls(trees, trees.at_every_node(adjust(by_leaf) if adjust else by_leaf, rng), rng)

    def interval(self, X: Any, level: float, kind: str, missing: str) -> np.ndarray:
        """`[rows, outputs, 2]`: equal-tailed bounds on the mean, or on a new outcome."""
        one_of(kind, KINDS, "kind of interval")
        leaf, (codes, features) = self.trees.domain.leaf, self.trees.domain.encode(X)
        # The same random numbers serve every row, so that no row's interval depends on another.
        uniforms = self.rng.permutation(midpoints(len(self.trees)))[:, None]

        def outcome(parameters: np.ndarray, features: np.ndarray | None) -> np.ndarray:
            probability = np.broadcast_to(uniforms, parameters.shape[1:])
            return leaf.outcome_quantile(parameters, features, probability)[None]

        value: Evaluate = leaf.predict if kind == "credible" else outcome
        chunks = self.trees.evaluate(value, self.parameters, codes, features, missing)
        bounds = [equal_tails(chunk.transpose(2, 0, 1), level) for chunk in chunks]
        return np.concatenate(bounds)[: codes.shape[1]]

    def predictions(self, X: Any, kind: str, missing: str) -> np.ndarray:
        """`[draw, rows, outputs]`: means, or new outcomes with noise of their own in each row."""
        leaf, (codes, features) = self.trees.domain.leaf, self.trees.domain.encode(X)
        if one_of(kind, KINDS, "kind of draw") == "credible":
            chunks = self.trees.evaluate(leaf.predict, self.parameters, codes, features, missing)
        else:
            chunks = self._outcomes(codes, features, missing)
        return np.concatenate(list(chunks), axis=-1)[..., : codes.shape[1]].transpose(1, 2, 0)

    def _outcomes(
        self, codes: np.ndarray, features: np.ndarray | None, missing: str
    ) -> Iterator[np.ndarray]:
        for rows, found in self.trees.at_rows(self.parameters, codes, missing):
            own = None if features is None else features[..., rows]
            yield self.trees.domain.leaf.draw_outcomes(found, own, self.rng)[None]
