"""A run, with enough about its problem to continue it, and to refuse to do so on another."""

import hashlib
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from bcart_jax._fitted import Domain
from bcart_jax._io.encoding import encode
from bcart_jax._io.leaves import DOMAIN
from bcart_jax._io.posteriors import PRIOR_AND_LIMITS
from bcart_jax._io.records import ANY, TEXT, Array, Choice, Key, Maybe, Record, Type
from bcart_jax._io.runs import RUN
from bcart_jax._model.problem import PROBLEM_SETTINGS, Problem
from bcart_jax._sampler.run import Run


class Fingerprint(NamedTuple):
    """Recognises the training rows, and holds none of them but in a glm or gp leaf."""

    domain: Domain
    rows: str
    totals: np.ndarray

    @classmethod
    def of(cls, problem: Problem) -> Self:
        data, digest = problem.data, hashlib.sha256()
        for array in data.codes, data.y, data.weights:
            digest.update(np.ascontiguousarray(array).data)
        totals = np.abs(problem.statistics).sum(axis=0) * problem.model.units
        return cls(Domain.of(problem), digest.hexdigest(), totals)


class Digests(NamedTuple):
    """All that a checkpoint of format 1 knows of its table and its leaf model."""

    data: str
    leaf: str


@dataclass(frozen=True, eq=False)
class Checkpoint:
    settings: dict[str, Any]
    table: Fingerprint | Digests
    run: Run


class _IfPlain(Type):
    """A user's own leaf model may take a setting, such as a function, that no file can hold."""

    def write(self, value: Any) -> Any:
        try:
            encode(value, [])
        except TypeError:
            return None
        return value


_TYPED = (
    *PRIOR_AND_LIMITS,
    Key("leaf", _IfPlain(), "as given; null if that is not plain data"),
    Key("splits", Maybe(TEXT)),
)
_OTHERS = [name for name in PROBLEM_SETTINGS if name not in {key.name for key in _TYPED}]
SETTINGS = Record(
    "settings",
    dict,
    *_TYPED,
    Key("cuts", ANY, "as given"),
    Key("categorical", ANY, "as given"),
    *(Key(name, ANY, "as given", default=None) for name in _OTHERS),
    Key("weights", Maybe(TEXT), "the name of their column, if known"),
    Key("weight_kind", Maybe(TEXT), "as given; null if no weight was scaled", default=None),
    *(Key(name, ANY, "as given", default=None) for name in ("event", "costs", "class_weight")),
)
_TABLE = Choice(
    "training table",
    lambda table: "fingerprint" if isinstance(table, Fingerprint) else "digests",
    {
        "fingerprint": Record(
            "fingerprint",
            Fingerprint,
            Key("domain", DOMAIN),
            Key("rows", TEXT, "SHA-256 of the bytes of a problem's codes, y and weights"),
            Key("totals", Array("float64", "statistic"), "of the rows' absolute statistics"),
        ),
        "digests": Record(
            "digests",
            Digests,
            Key("data", TEXT, "as format 1 made it"),
            Key("leaf", TEXT, "as format 1 made it"),
        ),
    },
)
CHECKPOINT = Record(
    "checkpoint", Checkpoint, Key("settings", SETTINGS), Key("table", _TABLE), Key("run", RUN)
)
