"""A tree as one SQL CASE expression."""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

from bcart_jax._data import Column, labels_to_json, times
from bcart_jax._errors import suggest
from bcart_jax._fitted.conditions import Condition
from bcart_jax._fitted.domain import Domain
from bcart_jax._fitted.nodes import Node
from bcart_jax._model.settings import one_of

DIALECTS = ("standard", "sqlite")


def as_sql(domain: Domain, nodes: Sequence[Node], probability_of: Any, dialect: str) -> str:
    one_of(dialect, DIALECTS, "SQL dialect")
    result = _results(domain, probability_of)
    sizes = [1] * len(nodes)
    for node in reversed(nodes):
        sizes[node.id] += sum(sizes[child] for child in node.children)

    def case(node: Node, indent: str) -> str:
        # The largest branch carries on in the same CASE, since databases limit how deep they nest.
        lines = []
        while not node.is_leaf:
            conditions = {child: c for child in node.children if (c := nodes[child].condition)}
            largest = max(reversed(node.children), key=sizes.__getitem__)
            for child, condition in conditions.items():
                if child != largest:
                    test = _test(condition, list(conditions.values()), dialect)
                    lines.append(f"WHEN {test} THEN {case(nodes[child], indent + '  ')}")
            node = nodes[largest]
        if not lines:
            return result(node)
        return f"\n{indent}  ".join(["CASE", *lines, f"ELSE {result(node)}\n{indent}END"])

    return case(nodes[0], "")


def _results(domain: Domain, probability_of: Any) -> Callable[[Node], str]:
    if not domain.constant_leaves:
        raise ValueError(
            f"A tree of {domain.leaf.kind} leaves has no SQL form. Call its predict method, or fit "
            "constant leaves."
        )
    if domain.classes is None:
        if probability_of is not None:
            raise ValueError("A regression tree has no class probabilities. Omit probability_of.")
        return lambda node: double(node.prediction)
    classes, labels = domain.classes.tolist(), labels_to_json(domain.classes)["values"]
    if probability_of is None:
        if domain.classes.dtype.kind in "Mm":
            labels = list(map(str, domain.classes))
        return lambda node: _literal(labels[classes.index(node.prediction)])
    if probability_of not in classes:
        raise ValueError(f"There is no class {probability_of!r}.{suggest(probability_of, classes)}")
    return lambda node: double((node.value or ())[classes.index(probability_of)])


def _test(condition: Condition, branches: Sequence[Condition], dialect: str) -> str:
    """True for the rows that take this one of a split's branches; else false or null."""
    column, name = condition.column, identifier(condition.column.name)
    if condition.levels is not None:
        if not condition.missing:
            return f"{name} IN ({_levels(column, condition.levels)})"
        # A level that training never saw counts as missing.
        others = [level for c in branches if c is not condition for level in c.levels or ()]
        return f"{name} NOT IN ({_levels(column, others)}) OR {name} IS NULL"
    missing = f"{unless_nan(name) if column.is_numeric else name} IS NULL"
    present = missing.removesuffix("NULL") + "NOT NULL"
    if condition.only_missingness:
        return present if condition.present else missing
    bounds = ((condition.above, ">"), (condition.at_most, "<="))
    test = " AND ".join(_compare(column, op, cut, dialect) for cut, op in bounds if cut is not None)
    if condition.missing:
        return f"{test} OR {missing}"
    return f"{test} AND {present}" if condition.at_most is None and column.is_numeric else test


def _compare(column: Column, operator: str, cut: int, dialect: str) -> str:
    name, edge = identifier(column.name), column.edges[cut]
    if edge == -math.inf:
        return f"{name} {'>=' if operator == '>' else '<'} {double(-sys.float_info.max)}"
    if column.is_numeric:
        return f"{name} {operator} {_literal(edge)}"
    if column.kind == "duration":
        if dialect == "sqlite":
            raise ValueError(f"SQLite has no type for the durations in {name}. Fit on seconds.")
        return f"{name} {operator} INTERVAL '{edge // 1000} microseconds'"
    moment = str(times.value(column.kind, int(edge), column.timezone and "UTC"))
    if dialect == "standard":
        return f"{name} {operator} '{moment}'"
    if column.timezone:
        return f"julianday({name}) {operator} julianday('{moment}')"
    # SQLite compares text, so the cut has every digit that a value equal to it might have.
    digits = f"{moment.partition('.')[0]}.{edge % 10**9:09d}"
    return f"replace({name}, 'T', ' ') {operator} '{digits}'"


def unless_nan(name: str) -> str:
    """A number column with NaN as null. DuckDB and PostgreSQL sort NaN above every number."""
    return f"NULLIF(CAST({name} AS DOUBLE PRECISION), 'NaN')"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def double(value: float) -> str:
    """With an exponent, so that it is read as a float and not as a decimal."""
    text = repr(float(value))
    return text if "e" in text else f"{text}e0"


def _levels(column: Column, levels: Sequence[Any]) -> str:
    as_text = any(isinstance(level, str) for level in column.levels)
    return ", ".join(_literal(str(level) if as_text else level) for level in levels)


def _literal(value: Any) -> str:
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, bool):
        return str(value).upper()
    # A short decimal converts exactly to the column's own type, be that float32 or an integer.
    return double(value) if isinstance(value, float) and len(repr(value)) > 16 else str(value)
