"""What several commands' flags share."""

import functools
import json
from collections.abc import Callable
from typing import Any

import click

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

COSTS = (
    "Predict the class of least expected cost. Give the cost of missing each class, as in "
    "bad=5,good=1, or a matrix whose rows are true classes, as in [[0,1],[5,0]]."
)


def together(*options: Decorator) -> Decorator:
    """Help lists them in this order."""
    return lambda command: functools.reduce(lambda inner, add: add(inner), options[::-1], command)


def by_class(_: click.Context, option: click.Parameter, text: str | None) -> Any:
    """A callback that reads JSON, or CLASS=NUMBER pairs. The word "balanced" stays."""
    if text is None or text == "balanced":
        return text
    try:
        if text.lstrip().startswith(("[", "{")):
            return json.loads(text)
        pairs = [item.rsplit("=", 1) for item in text.split(",")]
        return {label.strip(): float(number) for label, number in pairs}
    except ValueError as error:
        matrix = "a matrix such as [[0,1],[5,0]], or " * (option.name == "costs")
        message = f"{option.opts[0]} takes {matrix}pairs such as bad=5,good=1, not {text!r}."
        raise ValueError(message) from error


def by_column(_: click.Context, option: click.Parameter, items: tuple[str, ...]) -> dict[str, str]:
    """A callback for a repeatable COLUMN=TEXT."""
    for item in items:
        if "=" not in item:
            raise click.BadParameter(f"{item!r} is not of the form {option.metavar}.")
    return dict(item.split("=", 1) for item in items)


def tree_name(_: click.Context, __: click.Parameter, text: str | None) -> str | int | None:
    """A callback for a name, or a number of leaves."""
    return int(text) if text and text.isdecimal() else text
