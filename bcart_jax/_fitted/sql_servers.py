"""SQL for database servers. It is written as PostgreSQL's, and SQLGlot translates it.

That is syntax alone. Where a server means something else by it, a class here makes up for that.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from bcart_jax._data import Column, times
from bcart_jax._data.cuts import Edge
from bcart_jax._data.vectors import Level
from bcart_jax._fitted.sql_dialects import SQLite, Standard, literal
from bcart_jax._model.settings import one_of

_MICROSECOND = times.NANOSECONDS["us"]


class PostgreSQL(Standard):
    dialect = "postgres"  # as SQLGlot names it

    def finished(self, sql: str) -> str:
        import sqlglot  # Slow to import, and rarely needed.

        parsed = sqlglot.parse_one(sql, read="postgres")
        return parsed.sql(
            self.dialect, copy=False, pretty=True, unsupported_level=sqlglot.ErrorLevel.RAISE
        )

    def _compare_time(self, column: Column, operator: str, edge: int) -> str:
        """No value lies between two microseconds, so a finer cut is rounded down."""
        return super()._compare_time(column, operator, edge - edge % _MICROSECOND)


class _Server(PostgreSQL):
    """Numbers are compared as doubles: these servers do not all print a float32 as Python does."""

    title: str
    text_type = "TEXT"
    moment_type = "TIMESTAMP(6)"
    zoned_type: str | None = "TIMESTAMPTZ"
    time_type = "TIME(6)"

    def number(self, name: str) -> str:
        return f"CAST({self.identifier(name)} AS DOUBLE PRECISION)"

    def _as_text(self, name: str) -> str:
        return f"CAST({self.identifier(name)} AS {self.text_type})"

    def _as_label(self, name: str) -> str:
        return f"CAST({name} AS {self.text_type})"

    def _exactly(self, text: str) -> str:
        """So that it equals no text of another case, or with other accents."""
        return text

    def _among(self, operand: str, values: Sequence[Level]) -> list[str]:
        is_text = bool(values) and isinstance(values[0], str)
        return super()._among(self._exactly(operand) if is_text else operand, values)

    def _code(self, column: Column) -> str:
        largest = max(abs(float(level)) for level in column.levels)
        return super()._code(column) if largest >= 2**53 else self.number(column.name)

    def _compare_number(self, name: str, operator: str, edge: Edge) -> str:
        if isinstance(edge, int) and 2**53 <= abs(edge) < 2**64:
            return f"{self._exact_integer(name, edge)} {operator} {edge}"
        return f"{self.number(name)} {operator} {literal(edge)}"

    def _compare_time(self, column: Column, operator: str, edge: int) -> str:
        kinds = {"time": self.time_type, "datetime": self.moment_type}
        kind = self.zoned_type if column.timezone else kinds.get(column.kind)
        if kind is None:
            held = "times with a zone" if column.timezone else "durations"
            raise ValueError(
                f"{self.title} has no type for the {held} in {column.name!r}. Fit on numbers, or "
                "on times without a zone."
            )
        moment = times.value(column.kind, edge - edge % _MICROSECOND, column.timezone and "UTC")
        name = self.identifier(column.name)
        return f"CAST({name} AS {kind}) {operator} CAST('{moment}' AS {kind})"


class MySQL(_Server):
    dialect, title, zoned_type, moment_type = "mysql", "MySQL", None, "DATETIME(6)"

    def number(self, name: str) -> str:
        """A blank would be read as 0."""
        return f"CAST(NULLIF({self._as_text(name)}, '') AS DOUBLE PRECISION)"

    def _exactly(self, text: str) -> str:
        return f"CAST({text} AS BINARY)"


class SQLServer(_Server):
    dialect, title, text_type = "tsql", "SQL Server", "NVARCHAR(4000)"

    def literal(self, value: Level) -> str:
        """It has no TRUE, and keeps only its code page's letters in text that lacks an N."""
        if isinstance(value, bool):
            return str(int(value))
        return "N" * isinstance(value, str) + literal(value)

    def least(self, values: Sequence[str]) -> str:
        """It has no LEAST before version 2022."""
        return f"(SELECT MIN(v) FROM (VALUES ({'), ('.join(values)})) AS candidates (v))"

    def within(self, value: str, bound: float) -> str:
        ends = f"WHEN {value} > {bound} THEN {bound} WHEN {value} < {-bound} THEN {-bound}"
        return f"CASE {ends} ELSE {value} END"

    def _exactly(self, text: str) -> str:
        return f"{text} COLLATE Latin1_General_100_BIN2"


class BigQuery(_Server):
    dialect, title = "bigquery", "BigQuery"
    moment_type, time_type, longest_name = "TIMESTAMP", "TIME", 300

    def aliases(self, names: Sequence[str]) -> list[str]:
        """A column's name may hold few signs. Where only those tell it apart, they become words."""
        plain = [re.sub(r"\W", "_", name) for name in names]
        counts = Counter(plain)
        return super().aliases(
            [
                own if counts[own] == 1 else re.sub(r"\W", lambda sign: _in_words(sign[0]), name)
                for name, own in zip(names, plain, strict=True)
            ]
        )

    def number(self, name: str) -> str:
        value = super().number(name)
        return f"CASE WHEN IS_NAN({value}) THEN NULL ELSE {value} END"


class Snowflake(_Server):
    dialect, title, moment_type = "snowflake", "Snowflake", "TIMESTAMPNTZ"

    def number(self, name: str) -> str:
        """NaN sorts above every number."""
        return f"NULLIF({super().number(name)}, CAST('NaN' AS DOUBLE PRECISION))"


def _in_words(sign: str) -> str:
    name = unicodedata.name(sign, "").lower().removesuffix(" sign").removeprefix("hyphen-")
    return re.sub(r"\W", "_", f"_{name}")


DIALECTS = {
    "standard": Standard(),
    "sqlite": SQLite(),
    "postgres": PostgreSQL(),
    "mysql": MySQL(),
    "sqlserver": SQLServer(),
    "bigquery": BigQuery(),
    "snowflake": Snowflake(),
}
_OTHER_NAMES = {"postgresql": "postgres", "tsql": "sqlserver", "duckdb": "standard"}


def dialect_named(name: str) -> Standard:
    return DIALECTS[one_of(_OTHER_NAMES.get(str(name), name), DIALECTS, "SQL dialect")]
