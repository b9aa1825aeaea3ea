"""A tree as one SQL CASE expression."""

import math
import sys
from collections.abc import Sequence
from typing import Any

from bcart_jax._data import Column, times
from bcart_jax._data.vectors import as_level
from bcart_jax._errors import suggest
from bcart_jax._fitted.conditions import Condition
from bcart_jax._fitted.domain import Domain
from bcart_jax._fitted.nodes import Node
from bcart_jax._model.leaves.formula import Formula
from bcart_jax._model.settings import one_of

DIALECTS = ("standard", "sqlite")


def as_sql(domain: Domain, nodes: Sequence[Node], probability_of: Any, dialect: str) -> str:
    one_of(dialect, DIALECTS, "SQL dialect")
    if nodes[0].value is None and nodes[0].formula is None:
        raise ValueError(
            f"These {domain.leaf.kind} leaves have no formula that SQL can hold. Call the tree's "
            "predict method, or fit constant or linear leaves."
        )
    classes = [] if domain.classes is None else domain.classes.tolist()
    if probability_of is not None and probability_of not in classes:
        remedy = suggest(probability_of, classes) or " This is a regression: omit probability_of."
        raise ValueError(f"There is no class {probability_of!r}.{remedy}")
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
        result = _result(domain, node, probability_of)
        if not lines:
            return result
        return f"\n{indent}  ".join(["CASE", *lines, f"ELSE {result}\n{indent}END"])

    return case(nodes[0], "")


def _result(domain: Domain, node: Node, probability_of: Any) -> str:
    """What one leaf gives."""
    if domain.classes is None:
        return _mean(node.formula) if node.formula else double(node.prediction)
    classes = domain.classes.tolist()
    if probability_of is not None:
        index = classes.index(probability_of)
        if node.formula:
            return f"1 / (1 + EXP({'-' * index}({_linear(node.formula)})))"
        return double((node.value or ())[index])
    labels = domain.classes.astype(str) if domain.classes.dtype.kind in "Mm" else domain.classes
    if node.formula:
        first, second = (_literal(as_level(label)) for label in labels)
        return f"CASE WHEN {_linear(node.formula)} > 0 THEN {second} ELSE {first} END"
    return _literal(as_level(labels[classes.index(node.prediction)]))


def _mean(formula: Formula) -> str:
    forms = {"identity": "({})", "log": "EXP({})", "logit": "1 / (1 + EXP(-({})))"}
    mean = forms[formula.link].format(_linear(formula))
    return mean if formula.exposure is None else f"{mean} * {identifier(formula.exposure)}"


def _linear(formula: Formula) -> str:
    terms = [double(formula.intercept)]
    for name, slope in formula.slopes.items():
        value = f"COALESCE({unless_nan(identifier(name))}, {double(formula.if_missing[name])})"
        terms.append(f"{double(slope)} * {value}")
    return " + ".join(terms)


def _test(condition: Condition, branches: Sequence[Condition], dialect: str) -> str:
    """True for the rows that take this one of a split's branches; else false or null."""
    column, name = condition.column, _operand(condition.column)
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
    name, edge = _operand(column), column.edges[cut]
    if edge == -math.inf:
        return f"{name} {'>=' if operator == '>' else '<'} {double(-sys.float_info.max)}"
    if column.is_numeric or column.terms:
        return f"{name} {operator} {double(edge) if column.terms else _literal(edge)}"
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


def _operand(column: Column) -> str:
    terms = [f"{double(factor)} * {unless_nan(identifier(name))}" for name, factor in column.terms]
    return f"({' + '.join(terms)})" if terms else identifier(column.name)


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
