"""The posterior average as a few weighted trees, which can be exported."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import rel_entr

from bcart_jax._fitted import Ensemble, FittedTree
from bcart_jax._fitted.nodes import counted
from bcart_jax._fitted.sql import Scorer
from bcart_jax._formatting import for_json, wrapped
from bcart_jax._model.problem import Problem
from bcart_jax._summaries.losses import LEAST_PROBABILITY
from bcart_jax._summaries.validation.rows import Rows, loss_name, losses, untilted

MOST_TREES = 500  # SQLite adds at most 1,000 terms.
_MOST_ROWS = 2000
_MOST_VALUES = 1 << 25
_PICKS_PER_TREE = 10


@dataclass(frozen=True, eq=False, repr=False)
class ThinnedAverage:
    """Printing it says what the thinning costs."""

    _ensemble: Ensemble
    cost: dict[str, Any]

    @cached_property
    def trees(self) -> list[FittedTree]:
        return [self._ensemble.tree(index) for index in range(len(self._ensemble))]

    @property
    def weights(self) -> list[float]:
        return self._ensemble.weights.tolist()

    def predict(self, X: Any) -> np.ndarray:
        """Each row's mean, or its likeliest class, or under costs its cheapest."""
        outputs, domain = self._ensemble.average(X), self._ensemble.domain
        if domain.classes is None:
            return outputs[:, 0]
        return domain.classes[domain.decision.choose(outputs)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """`[rows, classes]`."""
        if self._ensemble.domain.classes is None:
            raise ValueError("A regression has no class probabilities. Use predict.")
        return self._ensemble.average(X)

    def with_costs(self, costs: Any) -> "ThinnedAverage":
        """As for a tree."""
        domain = self.trees[0].with_costs(costs).domain
        return replace(self, _ensemble=replace(self._ensemble, domain=domain))

    def to_sql(self, *, probability_of: Any = None, dialect: str = "standard") -> str:
        """As for a tree."""
        return Scorer(self.trees, self.weights, dialect).expression(probability_of)

    def to_query(
        self,
        table: str,
        *,
        dialect: str = "standard",
        keep: Sequence[str] | None = None,
        times: Any = (),
    ) -> str:
        """As for a tree, but with no leaf or rule. A comment says what the thinning costs."""
        query = Scorer(self.trees, self.weights, dialect).query(table, keep, times, False)
        return "".join(f"-- {line}\n" for line in str(self).splitlines()) + query

    def to_json(self) -> str:
        """An object with the `cost`, the `weights`, and the `trees` as each would export itself."""
        trees = [json.loads(tree.to_json()) for tree in self.trees]
        found = {"cost": for_json(self.cost), "weights": self.weights, "trees": trees}
        return json.dumps(found, indent=2, allow_nan=False)

    def __repr__(self) -> str:
        cost, size = self.cost, len(self._ensemble)
        where = counted(cost["rows"]).replace(
            " row", " new row" if cost["new"] else " training row"
        )
        text = (
            f"The posterior average, thinned to {size} of its {cost['trees']:,} distinct trees. On "
            f"{where}, its predictions differ from the whole average's by {cost['distance']:.2g} "
            "(root mean square)."
        )
        if cost["new"]:
            text += (
                f" Its {cost['loss']} is {cost['thinned']:.4g} against {cost['whole']:.4g}, a "
                f"change of {cost['extra']:+.2g} +/- {cost['extra_error']:.2g}."
            )
        elif not math.isnan(cost["extra"]):
            text += f" That is expected to add {cost['extra']:.2g} to the {cost['loss']}."
        return wrapped(text)


def thin(whole: Ensemble, problem: Problem, n_trees: int, rows: Rows | None) -> ThinnedAverage:
    """Half of the training rows choose the trees. Without new rows, the others measure the cost."""
    whole, data, domain = whole.merged, problem.data, whole.domain
    order = np.random.default_rng(0).permutation(data.n_rows)
    width = len(whole) * (1 if domain.classes is None else len(domain.classes))
    choosing, judging = order[::2][: min(_MOST_ROWS, 64 + _MOST_VALUES // width)], order[1::2]

    def encoded(some: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        features = problem.features
        return data.codes[:, some], None if features is None else features[..., some]

    thinned = whole
    if len(whole) > n_trees:
        outputs = whole.each_of_codes(*encoded(choosing)) * np.sqrt(data.weights[choosing])
        counts = _herded(outputs.swapaxes(0, 1).reshape(len(whole), -1), whole.weights, n_trees)
        kept = np.flatnonzero(counts)
        thinned = replace(whole.take(kept), weights=counts[kept] / counts.sum())

    judging = judging[: 10 * _MOST_ROWS] if len(judging) else choosing
    inputs = encoded(judging) if rows is None else domain.encode(rows.X)
    full, few = (untilted(domain, each.average_of_codes(*inputs)) for each in (whole, thinned))
    weights = data.repeats[judging] if rows is None else rows.weights
    distance = math.sqrt(np.average(((few - full) ** 2).mean(axis=1), weights=weights))
    cost: dict[str, Any] = {
        "trees": len(whole),
        "rows": float(data.design.rows[judging].sum()) if rows is None else rows.n_rows,
        "new": rows is not None,
    }
    cost |= {"distance": distance, "loss": loss_name(domain)}
    cost |= dict.fromkeys(("whole", "thinned", "extra", "extra_error"), math.nan)
    if rows is not None:
        before, after = losses(whole, full, rows), losses(thinned, few, rows)
        cost["whole"], cost["thinned"] = rows.mean(before)[0], rows.mean(after)[0]
        cost["extra"], cost["extra_error"] = rows.mean(after - before)
    elif domain.classes is not None:  # Each of these holds if the whole average is the truth.
        divergence = rel_entr(*(p.clip(LEAST_PROBABILITY) for p in (full, few))).sum(axis=1)
        cost["extra"] = max(0.0, float(np.average(divergence, weights=weights)))
    elif domain.leaf.variance_power is not None:
        measure: Any = domain.leaf.measure_predictions
        error, apart = (
            float(np.average(measure(y, own[:, 0], inputs[1], weights), 0, weights))
            for y, own in ((data.y[judging], full), (full[:, 0], few))
        )
        cost["extra"] = apart if domain.leaf.variance_power else math.hypot(error, apart) - error
    return ThinnedAverage(thinned, cost)


def _herded(outputs: np.ndarray, weights: np.ndarray, n_trees: int) -> np.ndarray:
    """How often each tree is picked, when each pick brings the picks' mean nearest the average."""
    apart = outputs - weights @ outputs
    scores, counts = np.einsum("ij,ij->i", apart, apart), np.zeros(len(apart))
    products: dict[int, np.ndarray] = {}
    for _ in range(_PICKS_PER_TREE * n_trees):
        pick = int(np.where((counts > 0) | (len(products) < n_trees), scores, np.inf).argmin())
        if pick not in products:
            products[pick] = apart @ apart[pick]
        scores, counts[pick] = scores + 2 * products[pick], counts[pick] + 1
    return counts
