"""A tree, or a weighted sum of trees, as SQL: one CASE expression, or a whole query."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bcart_jax._data import Column
from bcart_jax._data.decision import class_positions
from bcart_jax._data.vectors import as_level
from bcart_jax._errors import suggest
from bcart_jax._fitted.conditions import Condition
from bcart_jax._fitted.domain import Domain
from bcart_jax._fitted.nodes import Node
from bcart_jax._fitted.sql_dialects import Standard, double
from bcart_jax._fitted.sql_servers import dialect_named
from bcart_jax._fitted.survival import read_times, survival_leaf
from bcart_jax._model.leaves.formula import LARGEST_LINK, Formula

if TYPE_CHECKING:
    from bcart_jax._fitted.tree import FittedTree

Result = Callable[["FittedTree", Node], str]  # what one leaf gives


class Scorer:
    def __init__(
        self, trees: Sequence["FittedTree"], weights: Sequence[float], dialect: str
    ) -> None:
        self.trees, self.weights, self.domain = trees, weights, trees[0].domain
        self.sql = dialect_named(dialect)
        if trees[0].nodes[0].value is None and trees[0].nodes[0].formula is None:
            raise ValueError(
                f"These {self.domain.leaf.kind} leaves have no formula that SQL can hold. Call the "
                "tree's predict method, or fit constant or linear leaves."
            )
        self.read = _columns_read(self.domain, [node for tree in trees for node in tree.nodes])
        _check_names(self.read, self.domain)

    def expression(self, probability_of: Any) -> str:
        if probability_of is None:
            return self.sql.finished(self._prediction())
        classes = self.domain.classes
        if classes is None or (index := class_positions([probability_of], classes)[0]) < 0:
            remedy = " This is a regression: omit probability_of."
            remedy = remedy if classes is None else suggest(probability_of, classes.tolist())
            raise ValueError(f"There is no class {probability_of!r}.{remedy}")
        return self.sql.finished(self._probability(int(index)))

    def query(self, table: str, keep: Sequence[str] | None, times: Any, with_reasons: bool) -> str:
        """`table` may name its schema too, before a dot."""
        if not isinstance(table, str) or not all(table.split(".")):
            raise ValueError(f'table must be a name, such as "loans" or "risk.loans": {table!r}.')
        sql, classes = self.sql, self.domain.classes
        shares = [f"probability_{label}" for label in (() if classes is None else classes)]
        outputs = self._outputs() | {name: self._probability(i) for i, name in enumerate(shares)}
        for time in read_times(times) if np.size(times) else ():
            outputs[f"survival_{time:.15g}"] = self._survival(time)
        if with_reasons:
            outputs["leaf"] = self._sum(lambda _, node: str(node.id))
            outputs["rule"] = self._sum(lambda tree, node: sql.literal(tree.rule_of(node.id)))
        keep = [keep] if isinstance(keep, str) else keep
        own = [column.name for column in self.domain.schema.own_columns] if keep is None else keep
        if taken := [name for name in own if name.lower() in map(str.lower, outputs)]:
            raise ValueError(
                f"The query adds a column named {taken[0]!r}, which the table has too. List the "
                "columns to keep, without that one."
            )
        kept = ["*"] if keep is None else list(map(sql.identifier, keep))
        source = ".".join(map(sql.identifier, table.split(".")))
        names = dict(zip(outputs, sql.aliases(list(outputs)), strict=True))
        if len(shares) <= 2 or len(self.trees) == 1:
            outputs = {name: value or self._prediction() for name, value in outputs.items()}
            items = [f"{value} AS {names[name]}" for name, value in outputs.items()]
            return sql.finished(_select([*kept, *items], source))
        # Each long sum is written once. It comes first, so no column of the table takes its name.
        sums, named = [f"{outputs[n]} AS {names[n]}" for n in shares], [names[n] for n in shares]
        label = f"{self._cheapest(self._expected_costs(named))} AS {names['prediction']}"
        inner = _select([*sums, *(f"given.{name}" for name in kept)], f"{source} AS given")
        items = [label, "scored.*"] if keep is None else [*kept, label, *named]
        return sql.finished(_select(items, f"({inner}) AS scored"))

    def _outputs(self) -> dict[str, str]:
        """A query's first columns. The prediction is left empty, since its form is chosen last."""
        return {"prediction": ""}

    @cached_property
    def _labels(self) -> list[str]:
        classes = np.asarray(self.domain.classes)
        values = classes.astype(str) if classes.dtype.kind in "Mm" else classes
        return [self.sql.literal(as_level(label)) for label in values]

    def _prediction(self) -> str:
        if self.domain.classes is None:
            return self._sum(lambda _, leaf: _mean(self.sql, leaf))
        labels, decision = self._labels, self.domain.decision
        if len(labels) == 1:
            return labels[0]
        if len(self.trees) == 1 and self.domain.leaf.is_constant:
            return self._sum(lambda _, leaf: labels[decision.choose(np.array(leaf.value))])
        costs = -np.eye(len(labels)) if decision.costs is None else decision.costs
        if len(labels) == 2:
            excess = costs[:, 0] - costs[:, 1]
            test = f"{double(excess[1] - excess[0])} * ({self._probability(1)})"
            return (
                f"CASE\nWHEN {test} <= {double(-excess[0])} THEN {labels[0]}\nELSE {labels[1]}\nEND"
            )

        def cost_of(column: np.ndarray) -> str:
            return self._sum(lambda _, leaf: double(np.array(leaf.value) @ column))

        return self._cheapest([f"({cost_of(column)})" for column in costs.T])

    def _expected_costs(self, shares: Sequence[str]) -> list[str]:
        """Of each label, from the classes' probabilities."""
        if (costs := self.domain.decision.costs) is None:
            return [f"-{share}" for share in shares]
        return [
            f"({' + '.join(f'{double(cost)} * {p}' for cost, p in zip(own, shares, strict=True))})"
            for own in costs.T
        ]

    def _cheapest(self, costs: Sequence[str]) -> str:
        """The first label of least cost."""
        pairs = zip(costs[:-1], self._labels, strict=False)
        lines = [f"WHEN {cost} THEN {label}" for cost, label in pairs]
        return "\n".join([f"CASE {self.sql.least(costs)}", *lines, f"ELSE {self._labels[-1]}\nEND"])

    def _probability(self, index: int) -> str:
        def result(_: "FittedTree", leaf: Node) -> str:
            if leaf.formula and leaf.formula.baseline is not None:
                return _corrected_probability(self.sql, leaf.formula, index)
            if leaf.formula:
                return _logistic(self.sql, _linear(self.sql, leaf.formula), index)
            return double((leaf.value or ())[index])

        return self._sum(result)

    def _survival(self, time: float) -> str:
        model = survival_leaf(self.domain.leaf)

        def result(tree: "FittedTree", leaf: Node) -> str:
            place = sum(node.is_leaf for node in tree.nodes[: leaf.id])
            return double(model.mean_curves(tree.sums[:, [place]], np.array([time]))[0, 0])

        return self._sum(result)

    def _sum(self, result: Result) -> str:
        guards = [guard for column in self.read if (guard := self.sql.guard(column))]
        cases = [
            _case(self.sql, tree, result, guards * (index == 0))
            for index, tree in enumerate(self.trees)
        ]
        if len(cases) == 1:
            return cases[0]
        terms = zip(self.weights, cases, strict=True)
        return "\n+ ".join(f"{double(weight)} * ({case})" for weight, case in terms)


def _select(items: Sequence[str], source: str) -> str:
    return "SELECT\n" + ",\n".join(items) + f"\nFROM {source}"


def _case(sql: Standard, tree: "FittedTree", result: Result, guards: list[str]) -> str:
    nodes = tree.nodes
    sizes = [1] * len(nodes)
    for node in reversed(nodes):
        sizes[node.id] += sum(sizes[child] for child in node.children)

    def case(node: Node, indent: str, lines: list[str]) -> str:
        # The largest branch carries on in the same CASE, since databases limit how deep they nest.
        while not node.is_leaf:
            conditions = {child: c for child in node.children if (c := nodes[child].condition)}
            largest = max(reversed(node.children), key=sizes.__getitem__)
            for child, condition in conditions.items():
                if child != largest:
                    test = _test(sql, condition, list(conditions.values()))
                    lines.append(f"WHEN {test} THEN {case(nodes[child], indent + '  ', [])}")
            node = nodes[largest]
        if not lines:
            return result(tree, node)
        return f"\n{indent}  ".join(["CASE", *lines, f"ELSE {result(tree, node)}\n{indent}END"])

    return case(nodes[0], "", guards)


def _columns_read(domain: Domain, nodes: Sequence[Node]) -> list[Column]:
    names: set[str | None] = set()
    for node in nodes:
        if node.condition:
            names |= set(dict(node.condition.column.terms)) or {node.condition.column.name}
        if node.formula and node.is_leaf:
            names |= {*node.formula.slopes, node.formula.exposure, node.formula.baseline}
    return [column for column in domain.schema.own_columns if column.name in names]


def _check_names(read: Sequence[Column], domain: Domain) -> None:
    names = [column.name for column in domain.schema.own_columns]
    names += [domain.target_name] * (domain.target_name != "y")  # as a target with no name is
    for column in read:
        column.check_can_split()
        for name in names:
            if name != column.name and name.lower() == column.name.lower():
                raise ValueError(
                    f"SQLite and DuckDB cannot tell the columns {column.name!r} and {name!r} "
                    "apart. Rename one and fit again, or call the tree's predict method."
                )


def _mean(sql: Standard, leaf: Node) -> str:
    if not (formula := leaf.formula):
        return double(leaf.prediction)
    mean = f"({_linear(sql, formula)})"
    if formula.link != "identity":
        mean = _exp(sql, mean) if formula.link == "log" else _logistic(sql, mean, 1)
    return mean if formula.exposure is None else f"{mean} * {sql.number(formula.exposure)}"


def _exp(sql: Standard, power: str) -> str:
    """Bounded as in `predict`. On a server, one overflow or underflow fails the whole query."""
    return f"EXP({sql.within(power, LARGEST_LINK)})"


def _logistic(sql: Standard, log_odds: str, index: int) -> str:
    power = f"{'-' * index}({log_odds})"
    return f"1 / (1 + {_exp(sql, power)})"


def _corrected_probability(sql: Standard, formula: Formula, index: int) -> str:
    given = sql.number(formula.baseline or "")
    own, other = (given, f"(1 - {given})")[:: 1 if index == formula.baseline_class else -1]
    odds = f"{double(math.exp(formula.intercept if index else -formula.intercept))} * {own}"
    return f"{odds} / ({odds} + {other})"


def _linear(sql: Standard, formula: Formula) -> str:
    terms = [double(formula.intercept)]
    if formula.baseline is not None:
        terms.append(sql.number(formula.baseline))
    for name, slope in formula.slopes.items():
        value = f"COALESCE({sql.number(name)}, {double(formula.if_missing[name])})"
        terms.append(f"{double(slope)} * {value}")
    return " + ".join(terms)


def _test(sql: Standard, condition: Condition, branches: Sequence[Condition]) -> str:
    """True for the rows that take this one of a split's branches; else false or null."""
    column, value = condition.column, sql.value(condition.column)
    if condition.levels is not None:
        if not condition.missing:
            return sql.is_among(column, condition.levels)
        # A level that training never saw counts as missing.
        others = [level for c in branches if c is not condition for level in c.levels or ()]
        return f"NOT ({sql.is_among(column, others)}) OR {value} IS NULL"
    if condition.only_missingness:
        return f"{value} IS {'NOT ' * condition.present}NULL"
    bounds = ((condition.above, ">"), (condition.at_most, "<="))
    test = " AND ".join(
        sql.compare(column, operator, column.edges[cut])
        for cut, operator in bounds
        if cut is not None
    )
    return f"{test} OR {value} IS NULL" if condition.missing else test
