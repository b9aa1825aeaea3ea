"""A tree as one SQL CASE expression."""

from collections.abc import Sequence
from typing import Any

from bcart_jax._data import Column
from bcart_jax._data.vectors import as_level
from bcart_jax._errors import suggest
from bcart_jax._fitted.conditions import Condition
from bcart_jax._fitted.domain import Domain
from bcart_jax._fitted.nodes import Node
from bcart_jax._fitted.sql_dialects import DIALECTS, Standard, double, literal
from bcart_jax._model.leaves.formula import Formula
from bcart_jax._model.settings import one_of


def as_sql(domain: Domain, nodes: Sequence[Node], probability_of: Any, dialect: str) -> str:
    sql = DIALECTS[one_of(dialect, DIALECTS, "SQL dialect")]
    if nodes[0].value is None and nodes[0].formula is None:
        raise ValueError(
            f"These {domain.leaf.kind} leaves have no formula that SQL can hold. Call the tree's "
            "predict method, or fit constant or linear leaves."
        )
    classes = [] if domain.classes is None else domain.classes.tolist()
    if probability_of is not None and probability_of not in classes:
        remedy = suggest(probability_of, classes) or " This is a regression: omit probability_of."
        raise ValueError(f"There is no class {probability_of!r}.{remedy}")
    read = _columns_read(domain, nodes)
    _check_names(read, domain)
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
        result = _result(sql, domain, node, probability_of)
        if not lines:
            return result
        return f"\n{indent}  ".join(["CASE", *lines, f"ELSE {result}\n{indent}END"])

    return case(nodes[0], "", [guard for column in read if (guard := sql.guard(column))])


def _columns_read(domain: Domain, nodes: Sequence[Node]) -> list[Column]:
    names: set[str | None] = set()
    for node in nodes:
        if node.condition:
            names |= set(dict(node.condition.column.terms)) or {node.condition.column.name}
        if node.formula and node.is_leaf:
            names |= {*node.formula.slopes, node.formula.exposure}
    return [column for column in domain.schema.own_columns if column.name in names]


def _check_names(read: Sequence[Column], domain: Domain) -> None:
    names = [column.name for column in domain.schema.own_columns]
    names += [domain.target_name] * (domain.target_name != "y")  # as a target with no name is
    for column in read:
        for name in names:
            if name != column.name and name.lower() == column.name.lower():
                raise ValueError(
                    f"SQLite and DuckDB cannot tell the columns {column.name!r} and {name!r} "
                    "apart. Rename one and fit again, or call the tree's predict method."
                )


def _result(sql: Standard, domain: Domain, node: Node, probability_of: Any) -> str:
    """What one leaf gives."""
    if domain.classes is None:
        return _mean(sql, node.formula) if node.formula else double(node.prediction)
    classes = domain.classes.tolist()
    if probability_of is not None:
        index = classes.index(probability_of)
        if node.formula:
            return f"1 / (1 + EXP({'-' * index}({_linear(sql, node.formula)})))"
        return double((node.value or ())[index])
    labels = domain.classes.astype(str) if domain.classes.dtype.kind in "Mm" else domain.classes
    if node.formula:
        first, second = (literal(as_level(label)) for label in labels)
        return f"CASE WHEN {_linear(sql, node.formula)} > 0 THEN {second} ELSE {first} END"
    return literal(as_level(labels[classes.index(node.prediction)]))


def _mean(sql: Standard, formula: Formula) -> str:
    forms = {"identity": "({})", "log": "EXP({})", "logit": "1 / (1 + EXP(-({})))"}
    mean = forms[formula.link].format(_linear(sql, formula))
    return mean if formula.exposure is None else f"{mean} * {sql.number(formula.exposure)}"


def _linear(sql: Standard, formula: Formula) -> str:
    terms = [double(formula.intercept)]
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
