"""One tree with its leaves' sums: it predicts, prints and exports."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np
import pandas as pd
import scipy

from bcart_jax._data import TrainingData
from bcart_jax._data.decision import read_costs
from bcart_jax._fitted import events, exports
from bcart_jax._fitted.conditions import all_of
from bcart_jax._fitted.domain import Domain
from bcart_jax._fitted.ensemble import Ensemble
from bcart_jax._fitted.leaf_intervals import Bounds, leaf_intervals
from bcart_jax._fitted.nodes import Node, list_nodes, path_to, whole_if_possible
from bcart_jax._fitted.routing import Surrogates
from bcart_jax._fitted.sql import Scorer
from bcart_jax._host import on_host
from bcart_jax._tree.arrays import Tree, padding_for, resize_axis, stack, take, to_splits


@dataclass(frozen=True, eq=False, repr=False)
class FittedTree:
    """A single tree. Printing it gives its rules.

    Wherever a method takes `missing`, that is "learned", "surrogate" or "stop".
    """

    domain: Domain
    tree: Tree
    sums: np.ndarray  # float64[statistic, leaf], in the leaf model's units
    probability: float | None = None  # in the posterior
    error: float | None = None  # the Monte Carlo error of `probability`
    restarts: int | None = None  # how many restarts found it
    log_weight: float | None = None
    # Splits shown as part of their parent's, on the same column, to make one multiway split.
    merged: tuple[int, ...] = ()
    surrogates: Surrogates | None = None
    groups: int | None = None  # how many independent groups of restarts found it
    counted: np.ndarray | None = None  # [class, leaf]: a file's rows, under sampling weights
    bounds: Bounds | None = None  # of its leaves' values, where they were worked out from the rows

    @property
    def n_leaves(self) -> int:
        return int(self.tree.n_leaves)

    @property
    def depth(self) -> int:
        return max(node.depth for node in self.nodes)

    @property
    def leaf_sizes(self) -> list[int | float]:
        """The training rows in each leaf, from left to right."""
        return list(map(whole_if_possible, self._rows[:, : self.n_leaves].sum(axis=0).tolist()))

    @property
    def event(self) -> int | None:
        """The index of the class whose rate the nodes show."""
        counts = events.class_rows(self.domain, self.sums[:, : self.n_leaves])
        return None if counts is None else events.event_of(self.domain, counts.sum(axis=1))

    @cached_property
    def loss(self) -> float:
        """The deviance or residual sum of squares on the training rows."""
        leaf: Any = jax.tree.map(np.asarray, self.domain.leaf)
        sums = resize_axis(self.sums, padding_for(self.n_leaves))
        with on_host(), np.errstate(all="ignore"):  # The common leaves stay in NumPy.
            return float(leaf.total_loss(np.where(sums[0] > 0, leaf.loss(sums), 0.0).sum()))

    @cached_property
    def nodes(self) -> list[Node]:
        """Depth first, from left to right."""
        return self._list_nodes(self.merged)

    def predict(self, X: Any, missing: str = "learned") -> np.ndarray:
        """Each row's mean, or its likeliest class, or under costs its cheapest."""
        outputs, classes = self.as_ensemble.average(X, missing), self.domain.classes
        return outputs[:, 0] if classes is None else classes[self.domain.decision.choose(outputs)]

    def predict_proba(self, X: Any, missing: str = "learned") -> np.ndarray:
        """`[rows, classes]`."""
        if self.domain.classes is None:
            raise ValueError("A regression tree has no class probabilities. Use predict.")
        return self.as_ensemble.average(X, missing)

    def apply(self, X: Any, missing: str = "learned") -> np.ndarray:
        """The index in `nodes` of the leaf that each row reaches, or the node where it stops."""
        ids = {node.position: node.id for node in self.nodes}
        by_place = np.array(
            [ids.get(at, -1) for at in self.as_ensemble.layout.positions[0]], np.intp
        )
        return by_place[self.as_ensemble.ends_of_codes(self.domain.schema.encode(X), missing)[0]]

    def decision_path(self, X: Any, missing: str = "learned") -> "scipy.sparse.csr_matrix":
        """`[rows, nodes]`, with a 1 at each node that a row passes through."""
        paths = np.eye(len(self.nodes), dtype=bool)
        for node in self.nodes[1:]:
            paths[node.id] |= paths[node.parent]
        return scipy.sparse.csr_matrix(paths, dtype=np.intp)[self.apply(X, missing)]

    def rule_of(self, node: int) -> str:
        """What brings a row to that node, with each column once."""
        return all_of(path_to(self.nodes, node))

    def leaf_table(self) -> pd.DataFrame:
        """By leaf: the rule, rows, events, rate with its 90% interval, lift and predicted class."""
        if self.bounds is None or self.event is None:
            return events.leaf_table(self)
        return events.leaf_table(self, self.bounds.interval(events.LEVEL)[:, self.event])

    def with_costs(self, costs: Any) -> "FittedTree":
        """The same splits and probabilities, with the labels that other costs, or None, give."""
        domain = self.domain
        if domain.classes is None:
            raise ValueError("Costs choose among classes, and this is a regression tree.")
        matrix = None if costs is None else read_costs(costs, domain.classes)
        decision = replace(domain.decision, costs=matrix)
        return replace(self, domain=replace(domain, decision=decision))

    def intervals(self, level: float = 0.9) -> pd.DataFrame:
        """By leaf and term: each value or coefficient, with its bounds.

        Those of a value allow for the search if the tree has `bounds`, as a model's own trees do.
        Any others are the posterior's, given this tree.
        """
        return leaf_intervals(self, level)

    def with_surrogates(self, data: TrainingData) -> "FittedTree":
        """The same tree, able to predict with `missing="surrogate"`."""
        return replace(self, surrogates=take(self.as_ensemble.with_surrogates(data).surrogates, 0))

    def summary(self) -> dict[str, Any]:
        """Plain values: the probability, the fit, the sorted leaf sizes and the splits."""
        leaf = self.domain.leaf
        found: dict[str, Any] = {}
        if self.probability is not None:
            found["probability"] = float(self.probability)
        found[leaf.loss_name] = self.loss
        if (counts := leaf.class_counts(self.sums[:, : self.n_leaves])) is not None:
            decision = self.domain.decision
            labels = decision.choose(leaf.parameters(self.sums[:, : self.n_leaves]).T)
            right = counts[labels, np.arange(self.n_leaves)]
            found["misclassified"] = whole_if_possible((counts.sum(0) - right).sum())
            if decision.costs is not None:
                found["cost"] = float((counts * decision.costs[:, labels]).sum())
        lefts = {n.position // 2: n.condition for n in self._list_nodes(()) if n.position % 2 == 0}
        splits = {str(at): left.as_split() for at, left in sorted(lefts.items()) if left}
        return found | {"leaf_sizes": sorted(self.leaf_sizes), "splits": splits}

    def to_text(self) -> str:
        """The rules, one branch a line."""
        return exports.as_text(self.nodes)

    def to_dot(self) -> str:
        """A graph in Graphviz's DOT language."""
        return exports.as_dot(self.nodes)

    def to_json(self) -> str:
        """The nodes as nested JSON objects."""
        return exports.as_json(self.domain, self.nodes, self.probability, self.event)

    def to_sql(self, *, probability_of: Any = None, dialect: str = "standard") -> str:
        """A CASE expression that equals `predict`, or the probability of one class.

        `dialect` is "standard", for DuckDB and PostgreSQL, or "sqlite", "postgres", "mysql",
        "sqlserver", "bigquery" or "snowflake".
        """
        return Scorer([self], [1.0], dialect).expression(probability_of)

    def to_query(
        self,
        table: str,
        *,
        dialect: str = "standard",
        keep: Sequence[str] | None = None,
        times: Any = (),
    ) -> str:
        """A SELECT of the prediction, any probabilities, and the leaf's id and rule as a reason.

        They follow the table's columns in `keep`: by default, all. With survival leaves, `times`
        adds the probability of no event by each.
        """
        return Scorer([self], [1.0], dialect).query(table, keep, times, with_reasons=True)

    def __repr__(self) -> str:
        return self.to_text()

    @cached_property
    def as_ensemble(self) -> Ensemble:
        trees, surrogates = take(jax.tree.map(np.asarray, (self.tree, self.surrogates)), None)
        return Ensemble(self.domain, trees, self.sums[:, None], np.ones(1), surrogates)

    @cached_property
    def _sampled_rows(self) -> np.ndarray | None:
        if self.counted is not None or (sample := self.domain.sample) is None:
            return self.counted
        leaves, width = self.as_ensemble.leaves_of_codes(sample.codes)[0], self.sums.shape[-1]
        if (by_class := self.domain.leaf.class_counts(self.sums)) is None:
            return np.bincount(leaves, minlength=width)[None].astype(float)
        cells = np.bincount(sample.y * width + leaves, minlength=by_class.size)
        return cells.reshape(-1, width).astype(float)

    @cached_property
    def _rows(self) -> np.ndarray:
        """`[class, leaf]`, or in one line. Sampled rows that no one counted are estimated."""
        if self._sampled_rows is not None:
            return self._sampled_rows
        counts, unit = events.class_rows(self.domain, self.sums), self.domain.weighting.row_weight
        counts = self.sums[:1] if counts is None else counts
        return counts if unit == 1 else events.nearly_whole(counts / unit)

    def _list_nodes(self, merged: tuple[int, ...]) -> list[Node]:
        layout = self.as_ensemble.layout
        used = np.flatnonzero(layout.positions[0])
        sums, rows = (layout.pooled(own[:, None])[:, used] for own in (self.sums, self._rows))
        by_position = dict(zip(layout.positions[0, used].tolist(), sums.T, strict=True))
        return list_nodes(self.domain, to_splits(self.tree), merged, by_position, rows)


def together(fitted: Sequence[FittedTree]) -> Ensemble:
    """With equal weights."""
    trees = stack([each.tree for each in fitted])
    sums = np.stack([resize_axis(each.sums, trees.padding) for each in fitted], axis=1)
    return Ensemble(fitted[0].domain, trees, sums, np.full(len(fitted), 1 / len(fitted)))
