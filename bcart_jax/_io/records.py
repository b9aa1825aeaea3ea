"""The types that the format is declared in. Each one writes, reads, checks and names its values."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from operator import attrgetter
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bcart_jax._errors import listing

# These axes have one length in a whole file. Any other has one length within its record.
SHARED_AXES = ("row", "column", "word", "statistic", "feature", "output")


class Invalid(ValueError):
    """Data that the format does not allow, and the keys that lead to it."""

    path = ""


class Scope(NamedTuple):
    """What has been read so far: the lengths of axes, and the domain that all trees share."""

    shared: dict[str, Any]
    local: dict[str, int]
    migrations: Mapping[str, Callable[[Any], Any]] = {}  # of an older file's records, by name

    def check_axis(self, axis: str, length: int) -> None:
        """An axis is a name, a name and "+1", a number, or "_" for any length."""
        name, _, extra = axis.partition("+")
        known = self.shared if name in SHARED_AXES else self.local
        first = int(name) if name.isdigit() else length - int(extra or 0)
        expected = known.setdefault(name, first) + int(extra or 0)
        if name != "_" and length != expected:
            raise Invalid(f"has length {length:,} along its axis {axis!r}, not {expected:,}")


@contextmanager
def under(key: Any) -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        error.path = f"/{key}{error.path}"
        raise


def require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise Invalid(otherwise)


def require_keys(found: Any, keys: Sequence[str]) -> None:
    missing = [key for key in keys if key not in found]
    unknown = [key for key in found if key not in keys]
    problems = [f"lacks the key {listing(missing)}"] * bool(missing)
    problems += [f"has the unknown key {listing(unknown)}"] * bool(unknown)
    require(not problems, ", and ".join(problems))


class Type:
    """This base allows any plain data, as a user's setting needs."""

    parts: Sequence["Type"] = ()

    def write(self, value: Any) -> Any:
        return value

    def read(self, data: Any, scope: Scope) -> Any:
        return data

    def __str__(self) -> str:
        return "any"

    def _expect(self, data: Any, kinds: Any) -> None:
        if not isinstance(data, kinds):
            found = "null" if data is None else f"of type {type(data).__name__}"
            raise Invalid(f"is {found}, not {self}")


@dataclass
class Scalar(Type):
    name: str
    kinds: tuple[type, ...]

    def write(self, value: Any) -> Any:
        return value.item() if isinstance(value, np.generic) else value

    def read(self, data: Any, scope: Scope) -> Any:
        if type(value := self.write(data)) not in self.kinds:
            self._expect(value, ())
        return value

    def __str__(self) -> str:
        return self.name


ANY = Type()
FLAG = Scalar("flag", (bool,))
INTEGER = Scalar("integer", (int,))
NUMBER = Scalar("number", (int, float))
TEXT = Scalar("text", (str,))
LABEL = Scalar("label", (bool, int, float, str))


@dataclass
class Array(Type):
    dtypes: str  # as in "float64", "float64 or int32" or "any"
    axes: str  # as in "tree slot"

    def write(self, value: Any) -> Any:
        return np.asarray(value)

    def read(self, data: Any, scope: Scope) -> Any:
        self._expect(data, np.ndarray | np.generic)
        axes = self.axes.split()
        typed = self.dtypes == "any" or data.dtype.name in self.dtypes.split()
        require(typed and data.ndim == len(axes), f"is {data.dtype}{list(data.shape)}, not {self}")
        for axis, length in zip(axes, data.shape, strict=True):
            scope.check_axis(axis, length)
        return data

    def __str__(self) -> str:
        return f"{self.dtypes}[{', '.join(self.axes.split())}]"


class Maybe(Type):
    def __init__(self, inner: Type) -> None:
        self.inner, self.parts = inner, [inner]

    def write(self, value: Any) -> Any:
        return None if value is None else self.inner.write(value)

    def read(self, data: Any, scope: Scope) -> Any:
        return None if data is None else self.inner.read(data, scope)

    def __str__(self) -> str:
        return f"{self.inner} or null"


class Apart(Type):
    """A model inside a model, with a domain and axes of its own."""

    def __init__(self, inner: Type) -> None:
        self.inner, self.parts = inner, [inner]

    def write(self, value: Any) -> Any:
        return self.inner.write(value)

    def read(self, data: Any, scope: Scope) -> Any:
        return self.inner.read(data, Scope({}, {}, scope.migrations))

    def __str__(self) -> str:
        return str(self.inner)


class List(Type):
    def __init__(self, item: Type, build: type = tuple, axis: str = "_") -> None:
        self.item, self.parts, self.build, self.axis = item, [item], build, axis

    def write(self, value: Any) -> Any:
        return [self.item.write(item) for item in value]

    def read(self, data: Any, scope: Scope) -> Any:
        self._expect(data, list | tuple)
        scope.check_axis(self.axis, len(data))
        items = []
        try:
            for item in data:
                items.append(self.item.read(item, scope))
        except Invalid:
            with under(len(items)):  # Entered only now, since a table can have millions of cuts.
                raise
        return self.build(items)

    def __str__(self) -> str:
        return f"list of {self.item}" + f" by {self.axis}" * (self.axis != "_")


class Map(Type):
    def __init__(self, key: Scalar, item: Type) -> None:
        self.key, self.item, self.parts = key, item, [item]

    def write(self, value: Any) -> Any:
        return {self.key.write(key): self.item.write(item) for key, item in value.items()}

    def read(self, data: Any, scope: Scope) -> Any:
        self._expect(data, dict)
        items = {}
        for key, item in data.items():
            with under(key):
                items[self.key.read(key, scope)] = self.item.read(item, scope)
        return items

    def __str__(self) -> str:
        return f"map from {self.key} to {self.item}"


@dataclass
class Frame(Type):
    index: str
    columns: dict[str, str]  # the dtype of each
    optional: dict[str, str] = field(default_factory=dict)  # all of them, or none

    def read(self, data: Any, scope: Scope) -> Any:
        self._expect(data, pd.DataFrame)
        require(data.index.name == self.index, f"has the index {data.index.name!r}, not {self}")
        columns = self.columns | (self.optional if self.optional.keys() & set(data) else {})
        require_keys(list(data), list(columns))
        for name, dtype in columns.items():
            with under(name):
                Array(dtype if len(data) else "any", "_").read(data[name].to_numpy(), scope)
        return data

    def __str__(self) -> str:
        optional = f", and perhaps {', '.join(self.optional)}" * bool(self.optional)
        return f"table by {self.index} of {', '.join(self.columns)}{optional}"


REQUIRED = object()


class Key(NamedTuple):
    """`at` is the attribute that holds the value, where that is not named as the key is.

    `default` is what a file that lacks the key is read as if it held.
    """

    name: str
    type: Type
    meaning: str = ""
    at: str | Callable[[Any], Any] | None = None
    default: Any = REQUIRED

    def of(self, value: Any) -> Any:
        if callable(self.at):
            return self.at(value)
        return (
            value[self.name] if isinstance(value, dict) else attrgetter(self.at or self.name)(value)
        )

    @property
    def argument(self) -> str:
        """Its name in the call that builds the object."""
        return self.at if isinstance(self.at, str) and self.at.isidentifier() else self.name


class Record(Type):
    """A JSON object with exactly these keys.

    `build` takes their values as keywords, and may raise `Invalid`. As "module:name", it is
    imported on first use. If `scoped`, it gets the scope first. An `inline` record has the axes of
    the record around it.
    """

    def __init__(
        self,
        name: str,
        build: Callable[..., Any] | str,
        *keys: Key,
        scoped: bool = False,
        inline: bool = False,
    ) -> None:
        self.name, self.build, self.keys = name, build, keys
        self.scoped, self.inline = scoped, inline
        self.parts = [key.type for key in keys]

    def write(self, value: Any) -> Any:
        return {key.name: key.type.write(key.of(value)) for key in self.keys}

    def read(self, data: Any, scope: Scope) -> Any:
        self._expect(data, dict)
        if self.name in scope.migrations:
            data = scope.migrations[self.name](dict(data))
        names = [key.name for key in self.keys]
        if data.keys() < set(names):  # Beside an unknown key, a missing one is damage.
            data = {k.name: k.default for k in self.keys if k.default is not REQUIRED} | data
        require_keys(data, names)
        scope, values = scope if self.inline else scope._replace(local={}), {}
        for key in self.keys:
            with under(key.name):
                values[key.argument] = key.type.read(data[key.name], scope)
        build = resolve_name(self.build) if isinstance(self.build, str) else self.build
        return build(*[scope] * self.scoped, **values)

    def __str__(self) -> str:
        return self.name


class Choice(Type):
    """One of several records, which the key "kind" tells apart."""

    def __init__(
        self, name: str, kind_of: Callable[[Any], str], options: Mapping[str, Record]
    ) -> None:
        self.name, self.kind_of, self.options = name, kind_of, dict(options)

    def write(self, value: Any) -> Any:
        kind = self.kind_of(value)
        return {"kind": kind, **self.options[kind].write(value)}

    def read(self, data: Any, scope: Scope) -> Any:
        self._expect(data, dict)
        require("kind" in data, "lacks the key 'kind'")
        rest = dict(data)
        if (kind := str(rest.pop("kind"))) not in self.options:
            raise Invalid(f"has the kind {kind!r}, which is none of {listing(self.options)}")
        return self.options[kind].read(rest, scope)

    def __str__(self) -> str:
        return self.name
