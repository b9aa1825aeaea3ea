"""An effect tree's rules: each leaf's effects, interval and decision, where those are known."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from bcart_jax._effects.selection import LEVEL
from bcart_jax._fitted import FittedTree, exports
from bcart_jax._fitted.nodes import Node
from bcart_jax._fitted.sql import Scorer
from bcart_jax._fitted.sql_dialects import double
from bcart_jax._model.settings import number


@dataclass(frozen=True, eq=False, repr=False)
class EffectRules(FittedTree):
    outputs: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # by leaf, from the left
    unknown: FittedTree | None = None  # It predicts over a half where no effect is known.

    def predict(self, X: Any, missing: str = "learned") -> np.ndarray:
        """Each row's effect or, with several treatments, `[rows, treatments]`. NaN if unknown."""
        effects = self.as_ensemble.average(X, missing)
        effects = np.where(self.is_known(X)[:, None], effects, np.nan)
        return effects if self._treatments else effects[:, 0]

    def is_known(self, X: Any) -> NDArray[np.bool_]:
        """Whether rows like each had a fair chance of every arm."""
        return np.array([True]) if self.unknown is None else self.unknown.predict(X) <= 0.5

    def places(self, X: Any) -> NDArray[np.intp]:
        """Each row's leaf, counted from the left, or -1 where its effect is not known."""
        leaves = self.as_ensemble.leaves_of_codes(self.domain.schema.encode(X))[0]
        return np.where(self.is_known(X), leaves.astype(np.intp), -1)

    def table(self, X: Any) -> pd.DataFrame:
        """What the query gives of each row, without its leaf and rule."""
        by_leaf = pd.DataFrame(self.outputs)
        return by_leaf.reindex(self.places(X)).reset_index(drop=True)

    def intervals(self, level: float = LEVEL) -> pd.DataFrame:
        """By leaf and treatment. At another level, the 90% ones stretch as a normal one would."""
        stretch = ndtri(0.5 + number(level, "level", above=0, below=1) / 2) / ndtri(0.5 + LEVEL / 2)
        suffixes = [f"_{name}" for name in self._treatments] or [""]
        table = np.array(
            [
                [self.outputs[name + own] for own in suffixes]
                for name in ("effect", "lower", "upper")
            ]
        ).T.reshape(-1, 3)
        table[:, 1:] += (stretch - 1) * (table[:, 1:] - table[:, :1])
        ids = [node.id for node in self.nodes if node.is_leaf]
        terms = self._treatments or [self.domain.target_name]
        index = pd.MultiIndex.from_product([ids, terms], names=["node", "term"])
        return pd.DataFrame(table, index, ["estimate", "lower", "upper"])

    def to_sql(self, *, probability_of: Any = None, dialect: str = "standard") -> str:
        """A CASE expression that equals `predict`, if there is one treatment."""
        if self._treatments:
            raise ValueError("Each treatment has its own effect. to_query gives them all.")
        return _Query(self, dialect).expression(probability_of)

    def to_query(
        self,
        table: str,
        *,
        dialect: str = "standard",
        keep: Sequence[str] | None = None,
        times: Any = (),
    ) -> str:
        """A SELECT of the effects with their intervals, whom to treat, and the leaf and its rule.

        If a training column has an output's name, as in "treat", only the predictors are kept.
        """
        schema, taken = self.domain.schema, {name.lower() for name in self.outputs} - {"effect"}
        if keep is None and any(name.lower() in taken for name in schema.names):
            keep = [n for n in schema.names if n.lower() not in taken and n not in schema.optional]
        return _Query(self, dialect).query(table, keep, times, with_reasons=True)

    def to_json(self) -> str:
        """The nodes as nested JSON objects. With several treatments, a prediction is by arm."""
        nodes = self.nodes
        if names := self._treatments:
            by_arm = (dict(zip(names, node.value or (), strict=True)) for node in nodes)
            nodes = [replace(node, prediction=own) for node, own in zip(nodes, by_arm, strict=True)]
        return exports.as_json(self.domain, nodes, None, None)

    @property
    def _treatments(self) -> tuple[str, ...]:
        return self.domain.leaf.treatments  # type: ignore[attr-defined]


class _Query(Scorer):
    def __init__(self, rules: EffectRules, dialect: str) -> None:
        super().__init__([rules], [1.0], dialect)
        self._rules = rules
        self._unknown = rules.unknown and Scorer([rules.unknown], [1.0], dialect)._prediction()

    def _outputs(self) -> dict[str, str]:
        """One treatment's effect is the `prediction`, as in any other tree's query."""
        named = {name: self._by_leaf(values) for name, values in self._rules.outputs.items()}
        return {"prediction" if name == "effect" else name: own for name, own in named.items()}

    def _prediction(self) -> str:
        return self._by_leaf(self._rules.outputs["effect"])

    def _by_leaf(self, values: NDArray[Any]) -> str:
        leaves = (node.id for node in self._rules.nodes if node.is_leaf)
        by_node = dict(zip(leaves, values.tolist(), strict=True))

        def result(_: FittedTree, leaf: Node) -> str:
            return (double if values.dtype.kind == "f" else self.sql.literal)(by_node[leaf.id])

        case = self._sum(result)
        return f"CASE WHEN ({self._unknown}) <= 0.5 THEN {case} END" if self._unknown else case
