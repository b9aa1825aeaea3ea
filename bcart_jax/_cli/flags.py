"""Several of click's options as one decorator."""

import functools
from collections.abc import Callable
from typing import Any

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]


def together(*options: Decorator) -> Decorator:
    """Help lists them in this order."""
    return lambda command: functools.reduce(lambda inner, add: add(inner), options[::-1], command)
