"""Checks shared by everything that takes settings from the user."""

import math
import numbers
from collections.abc import Collection, Mapping
from typing import Any

from bcart_jax._errors import suggest


def with_defaults(given: Any, defaults: Mapping[str, Any], where: str) -> dict[str, Any]:
    """The defaults, overridden by the given values that are not None. Unknown keys are refused."""
    if not isinstance(given, Mapping):
        raise ValueError(f"{where} must be a mapping with keys among {list(defaults)}: {given!r}.")
    for key in given:
        if key not in defaults:
            raise ValueError(f"{where} has no setting {key!r}.{suggest(str(key), list(defaults))}")
    return {**defaults, **{key: value for key, value in given.items() if value is not None}}


def one_of(value: Any, options: Collection[str], name: str) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"Unknown {name} {value!r}.{suggest(str(value), list(options))}")
    return value


def number(value: Any, name: str, above: float = -math.inf, below: float = math.inf) -> float:
    is_real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_real or not above < value < below:
        sides = {"above": above, "below": below}
        bounds = [f" {side} {bound:g}" for side, bound in sides.items() if math.isfinite(bound)]
        raise ValueError(f"{name} must be a finite number{' and'.join(bounds)}, not {value!r}.")
    return float(value)


def whole_number(value: Any, name: str, least: int, most: float = math.inf) -> int:
    is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not is_whole or not least <= value <= most:
        bounds = f"from {least:,} to {most:,}" if most < math.inf else f"of {least:,} or more"
        raise ValueError(f"{name} must be a whole number {bounds}, not {value!r}.")
    return int(value)


def flag(value: Any, name: str) -> bool:
    if value not in (True, False):
        raise ValueError(f"{name} must be true or false, not {value!r}.")
    return bool(value)


def kind_and_settings(value: Any, default_kind: str, name: str) -> tuple[Any, dict[str, Any]]:
    """Read None, `"kind"` or `{"kind": ..., **settings}`."""
    if value is None or isinstance(value, str):
        return default_kind if value is None else value, {}
    if not isinstance(value, Mapping):
        raise ValueError(
            f'{name} must be a name or a mapping such as {{"kind": "{default_kind}"}}.'
        )
    settings = dict(value)
    return settings.pop("kind", default_kind), settings
