"""The flags that constrain the trees."""

import re
from typing import Any

import click

from bcart_jax._cli.flags import together

constraint_options = together(
    click.option(
        "--increasing",
        multiple=True,
        metavar="COLUMN",
        help="The prediction never falls as this column rises. Repeatable.",
    ),
    click.option(
        "--decreasing",
        multiple=True,
        metavar="COLUMN",
        help="The prediction never rises as this column rises. Repeatable.",
    ),
    click.option(
        "--top-split",
        multiple=True,
        metavar="SPLIT",
        help='A split of every tree, as in "age <= 30" for the root. Number several by node, depth '
        'first, as in "0: age <= 30" and "2: region = north". Repeatable.',
    ),
)
FLAGS = "increasing", "decreasing", "top_split"


def as_settings(given: dict[str, Any]) -> dict[str, Any]:
    """The keys of a model file that these flags stand for."""
    if both := set(given["increasing"]) & set(given["decreasing"]):
        raise click.UsageError(f"{min(both)!r} is both --increasing and --decreasing. Choose one.")
    splits: dict[str, str] = {}
    for text in given["top_split"]:
        numbered = re.fullmatch(r"\s*(\d+):\s*(.*)", text)
        position, split = numbered.groups() if numbered else ("1", text)
        if splits.setdefault(position, split) != split:
            raise click.UsageError(
                f'Two --top-split are at {position}. Number each by its node, as in "0: ...".'
            )
    directions = dict.fromkeys(given["increasing"], 1) | dict.fromkeys(given["decreasing"], -1)
    settings = {"monotonic_cst": directions, "top_splits": splits}
    return {key: value for key, value in settings.items() if value}
