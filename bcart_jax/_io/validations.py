"""The record of a validation."""

from typing import Any

import pandas as pd

from bcart_jax._io.records import NUMBER, TEXT, Key, List, Map, Maybe, Record, Scope, Type, require
from bcart_jax._present.validation import ToldValidation
from bcart_jax._summaries.validation.result import Shift


class _Frame(Type):
    """A table with these columns, and any that only some models have."""

    def __init__(self, columns: str) -> None:
        self.columns = columns.split()

    def read(self, data: Any, scope: Scope) -> Any:
        self._expect(data, pd.DataFrame)
        require(set(self.columns) <= set(data), f"is not a {self}")
        return data

    def __str__(self) -> str:
        return f"table with {', '.join(self.columns)}"


_LEAVES = _Frame("rule rows fitted lower upper new_rows new new_lower new_upper agrees")
_SHIFT = Record("shift", Shift, Key("predicted", NUMBER), Key("observed", NUMBER))
_PERIODS = _Frame(
    "period node rows fitted_share share share_moved fitted value lower upper value_moved"
)
VALIDATION = Record(
    "validation",
    ToldValidation,
    Key("rows", NUMBER, "how many new rows there were"),
    Key("loss_name", TEXT),
    Key("event", Maybe(TEXT), "in words"),
    Key("scores", _Frame("loss error gain gain_error behind behind_error"), "by model"),
    Key("leaves_by_tree", Map(TEXT, _LEAVES), "by node"),
    Key("calibration", Maybe(_Frame("model predicted rows observed lower upper"))),
    Key("lift", Maybe(_Frame("model share captured lift"))),
    Key("residuals", Maybe(_Frame("model predicted rows mean lower upper"))),
    Key("coverage", Maybe(_Frame("model kind level covered lower upper width"))),
    Key("notes", List(TEXT)),
    Key("cautions", List(TEXT), "what was warned of in the new rows", default=()),
    Key("seen_share", NUMBER, "of the rows, that seemed to be training rows", default=0.0),
    Key("shift", Maybe(_SHIFT), "of the overall level, if beyond chance", default=None),
    Key("lorenz", Maybe(_Frame("model share captured")), default=None),
    Key("confusion", Maybe(_Frame("model actual predicted rows")), default=None),
    Key("periods", Maybe(_PERIODS), "by period and leaf", default=None),
)
