"""The flags that say what to predict, for the commands that fit."""

from collections.abc import Callable
from typing import Any

import click

_OPTIONS = (
    click.option("--target", metavar="COLUMN", help="The column to predict."),
    click.option(
        "--task",
        type=click.Choice(["regression", "classification"]),
        help="By default, chosen from the target's values.",
    ),
    click.option("--weights", metavar="COLUMN", help="A column that counts repeats of each row."),
    click.option(
        "--drop-missing-target",
        is_flag=True,
        help="Leave out rows with a missing or infinite target.",
    ),
)


def target_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
