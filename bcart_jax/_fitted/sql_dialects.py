"""Tests of one column in SQL, right however the table stores it: as its own type, or as text.

What `predict` would refuse, or read in a way that SQL cannot, makes the query fail.
"""

import math
import sys
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from bcart_jax._data import Column, spellings, text, times
from bcart_jax._data.cuts import Edge, edges_as
from bcart_jax._data.vectors import Level

_EXACT_INTEGERS = 2**53  # in a double
_DECIMAL_DIGITS = 38
_ROOM_FOR_A_NUMBER = 6
_MICROSECOND, _SECOND = times.NANOSECONDS["us"], times.NANOSECONDS["s"]


def double(value: float) -> str:
    """With an exponent, so that it is read as a float and not as a decimal."""
    written = repr(float(value))
    return written if "e" in written else f"{written}e0"


def literal(value: Level) -> str:
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, bool):
        return str(value).upper()
    # A database may convert a long decimal inexactly.
    return double(value) if isinstance(value, float) and len(repr(value)) > 16 else str(value)


class Standard:
    """As DuckDB and PostgreSQL run it."""

    longest_name = 63  # bytes, past which PostgreSQL does not tell two apart

    def finished(self, sql: str) -> str:
        """A whole expression or query, as the database takes it."""
        return sql

    def literal(self, value: Level) -> str:
        return literal(value)

    def aliases(self, names: Sequence[str]) -> list[str]:
        """For a query's outputs. Those that a database would confuse are numbered from 1."""
        keys = [name.lower().encode()[: self.longest_name] for name in names]
        counts, seen, distinct = Counter(keys), Counter[bytes](), []
        for name, key in zip(names, keys, strict=True):
            seen[key] += 1
            start = name.encode()[: self.longest_name - _ROOM_FOR_A_NUMBER].decode(errors="ignore")
            distinct.append(name if counts[key] == 1 else f"{start}__{seen[key]}")
        return list(map(self.identifier, distinct))

    def least(self, values: Sequence[str]) -> str:
        return f"LEAST({', '.join(values)})"

    def within(self, value: str, bound: float) -> str:
        return f"LEAST(GREATEST({value}, {double(-bound)}), {double(bound)})"

    def identifier(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def guard(self, column: Column) -> str | None:
        """A WHEN clause that fails the query on a value that it would misread. Here casts do."""
        return None

    def number(self, name: str) -> str:
        """A double, with NaN as null: these databases sort NaN above every number."""
        return f"NULLIF(CAST({self.identifier(name)} AS DOUBLE PRECISION), 'NaN')"

    def value(self, column: Column) -> str:
        """Null where the column is missing."""
        if column.terms:
            terms = (f"{double(factor)} * {self.number(name)}" for name, factor in column.terms)
            return f"({' + '.join(terms)})"
        return self.number(column.name) if column.is_numeric else self.identifier(column.name)

    def compare(self, column: Column, operator: str, edge: Edge) -> str:
        """`operator` is <= or >. The result is null for a missing value."""
        if edge == -math.inf:
            lowest = double(-sys.float_info.max)
            return f"{self.value(column)} {'>=' if operator == '>' else '<'} {lowest}"
        if column.terms:
            return f"{self.value(column)} {operator} {double(edge)}"
        if column.is_numeric:
            return self._compare_number(column.name, operator, edge)
        return self._compare_time(column, operator, int(edge))

    def is_among(self, column: Column, levels: Sequence[Level]) -> str:
        """In any spelling that `predict` accepts."""
        name, written = self.identifier(column.name), self._as_text(column.name)
        if spellings.are_booleans(column.levels):
            truths = set(map(text.as_boolean, levels))
            words = [word for word, truth in text.TRUTHS.items() if truth in truths]
            tests = self._among(f"LOWER(TRIM({written}))", words)
        elif spellings.are_numbers(column.levels):
            tests = self._among(self._code(column), levels)
        elif any(map(spellings.shortest_decimal, column.levels)):
            decimals = spellings.decimal_levels(column.levels)
            shortest = (
                f"CASE WHEN {written} LIKE '%.%' THEN RTRIM(RTRIM({written}, '0'), '.') "
                f"ELSE {written} END"
            )
            tests = self._among(
                shortest, [form for form, level in decimals.items() if level in levels]
            )
            rest = [one for one in levels if one not in decimals.values()]
            tests += self._among(written, spellings.in_every_form(rest, column.levels))
        else:
            tests = self._among(
                self._as_label(name), spellings.in_every_form(levels, column.levels)
            )
        return f"({' OR '.join(tests)})" if len(tests) > 1 else "".join(tests) or "1 = 0"

    def _among(self, operand: str, values: Sequence[Level]) -> list[str]:
        return [f"{operand} IN ({', '.join(map(self.literal, values))})"] if values else []

    def _as_text(self, name: str) -> str:
        return f"CAST({self.identifier(name)} AS VARCHAR)"

    def _as_label(self, name: str) -> str:
        return name

    def _code(self, column: Column) -> str:
        """A column whose levels are numbers. Through text, a float32 is the number it prints as."""
        if (largest := max(abs(float(level)) for level in column.levels)) >= _EXACT_INTEGERS:
            return self._exact_integer(column.name, largest)
        return f"CAST({self._as_text(column.name)} AS DOUBLE PRECISION)"

    def _exact_integer(self, name: str, size: float) -> str:
        """PostgreSQL rounds a double to 15 digits on its way to a decimal."""
        kind = "BIGINT" if size < 2**63 else f"DECIMAL({_DECIMAL_DIGITS}, 0)"
        return f"CAST({self.identifier(name)} AS {kind})"

    def _compare_number(self, name: str, operator: str, edge: Edge) -> str:
        """As doubles, but for the one value near the cut at which a double would mislead."""
        value, cut = (
            self.number(name),
            literal(edge if abs(edge) < _EXACT_INTEGERS else float(edge)),
        )
        exceptions = ""
        if (float32 := float(edges_as([edge], np.dtype(np.float32))[0])) > edge:
            printed = f"CAST({self._as_text(name)} AS DOUBLE PRECISION)"
            exceptions += f" WHEN {double(float32)} THEN {printed} {operator} {cut}"
        if _EXACT_INTEGERS <= abs(edge) < 10**_DECIMAL_DIGITS:
            exact = self._exact_integer(name, abs(float(edge)))
            exceptions += f" WHEN {cut} THEN {exact} {operator} {int(edge)}"
        test = f"{value} {operator} {cut}"
        return f"CASE {value}{exceptions} ELSE {test} END" if exceptions else test

    def _compare_time(self, column: Column, operator: str, edge: int) -> str:
        name = self.identifier(column.name)
        if column.kind == "datetime" and not column.timezone:
            # Nanoseconds end in the year 2262, so they are asked for only where cuts are that fine.
            kind = "TIMESTAMP(9)" if any(cut % _SECOND for cut in column.edges) else "TIMESTAMP"
            moment = str(times.value(column.kind, edge))
            cut = f"CAST('{moment}' AS {kind})" if edge % _MICROSECOND else f"TIMESTAMP '{moment}'"
            return f"CAST({name} AS {kind}) {operator} {cut}"
        if edge % _MICROSECOND:
            raise ValueError(
                f"A cut of column {column.name!r} is finer than SQL's microseconds. Round the "
                "column and fit again, or call the tree's predict method."
            )
        if column.kind == "duration":
            seconds = f"{Decimal(edge) / _SECOND:f}"
            return f"CAST({name} AS INTERVAL DAY TO SECOND) {operator} INTERVAL '{seconds}' SECOND"
        kind = "TIMESTAMP WITH TIME ZONE" if column.timezone else "TIME"
        moment = str(times.value(column.kind, edge, column.timezone and "UTC"))
        return f"CAST({name} AS {kind}) {operator} {kind} '{moment}'"


class SQLite(Standard):
    """Any column may hold any type, no cast fails, and times are text."""

    def identifier(self, name: str) -> str:
        """Between double quotes, the name of an absent column would be read as a string."""
        return "`" + name.replace("`", "``") + "`"

    def least(self, values: Sequence[str]) -> str:
        return f"MIN({', '.join(values)})"

    def within(self, value: str, bound: float) -> str:
        return f"MIN(MAX({value}, {double(-bound)}), {double(bound)})"

    def guard(self, column: Column) -> str | None:
        name = self.identifier(column.name)
        if column.is_numeric:
            wanted, unread = "a number", f"{name} <> '' AND CAST({name} AS NUMERIC) <> {name}"
        elif column.kind == "time":
            wanted, unread = "a time such as 09:30", f"{name} NOT GLOB '[0-2][0-9]:[0-5][0-9]*'"
        elif column.kind == "datetime":
            wanted, unread = (
                "an ISO 8601 date",
                f"{name} NOT GLOB '{'[0-9]' * 4}-[01][0-9]-[0-3][0-9]*'",
            )
            if column.timezone:
                unread += f" OR {name} IS NOT NULL AND {self._utc_seconds(name)} IS NULL"
        else:
            return None
        # An expression has no way to raise an error but this: a bad path, which SQLite quotes.
        message = literal(f"column {column.name} needs {wanted}, not: ")
        return f"WHEN {unread} THEN json_extract('{{}}', {message} || {name})"

    def number(self, name: str) -> str:
        return f"CAST(NULLIF({self.identifier(name)}, '') AS NUMERIC)"

    def _as_text(self, name: str) -> str:
        return self._as_label(f"CAST({self.identifier(name)} AS TEXT)")

    def _as_label(self, name: str) -> str:
        return f"{name} COLLATE BINARY"

    def _code(self, column: Column) -> str:
        name = self.identifier(column.name)
        return (
            f"CASE WHEN CAST({name} AS NUMERIC) = {name} THEN CAST({name} AS NUMERIC) ELSE '' END"
        )

    def _compare_number(self, name: str, operator: str, edge: Edge) -> str:
        return f"{self.number(name)} {operator} {literal(edge)}"

    def _compare_time(self, column: Column, operator: str, edge: int) -> str:
        name = self.identifier(column.name)
        if column.kind == "duration":
            raise ValueError(f"SQLite has no type for the durations in {name}. Fit on seconds.")
        whole, fraction = times.value(column.kind, edge - edge % _SECOND), f"{edge % _SECOND:09d}"
        if column.timezone:
            value = f"{self._utc_seconds(name)}, CAST('0' || substr({name}, 20) AS REAL)"
            return f"({value}) {operator} ('{whole}', 0.{fraction})"
        # The cut has every digit that a value equal to it might have.
        return f"replace({name}, 'T', ' ') {operator} '{whole}.{fraction}'"

    def _utc_seconds(self, name: str) -> str:
        """Without the fraction of a second, which SQLite would round."""
        return f"datetime(substr({name}, 1, 19) || ltrim(substr({name}, 20), '.0123456789'))"
