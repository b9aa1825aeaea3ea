"""The flags of `bcart fit` that describe a trial."""

from typing import Any

import click

from bcart_jax._cli.flags import by_class, together


def _one_or_by_arm(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None or "=" in text or "{" in text:
        return by_class(context, option, text)
    return click.FLOAT(text, option, context)


def _columns(_: click.Context, __: click.Parameter, items: tuple[str, ...]) -> Any:
    if len(items) < 2:
        return items[0] if items else None
    if not all("=" in item for item in items):
        raise click.BadParameter("With several treatments, give ARM=COLUMN for each.")
    return dict(item.rsplit("=", 1) for item in items)


effect_options = together(
    click.option(
        "--treatment",
        metavar="COLUMN",
        help="Each row's arm, of 2 to 8. Find subgroups in which the treatments' effects differ.",
    ),
    click.option("--control", metavar="ARM", help="The treatment's control arm."),
    click.option(
        "--randomised/--not-randomised",
        default=None,
        help="If it was not, estimate each row's chances from the columns.",
    ),
    click.option(
        "--propensity",
        metavar="COLUMN",
        multiple=True,
        callback=_columns,
        help="Each row's known chance of treatment. With several, repeat it as ARM=COLUMN.",
    ),
    click.option("--horizon", type=float, metavar="TIME", help="Compare mean survival up to then."),
    click.option(
        "--cost",
        metavar="AMOUNT",
        callback=_one_or_by_arm,
        help="Of treating one row, in the target's units, or by arm: a=1,b=5. Say whom to treat.",
    ),
    click.option(
        "--budget", type=float, metavar="SHARE", help="Treat at most this share of the rows."
    ),
    click.option(
        "--higher-is-better/--lower-is-better",
        default=None,
        help="Which way the treatment is meant to move the target.",
    ),
    click.option(
        "--min-samples-arm", type=int, metavar="N", help="The fewest of each arm in a leaf: 10."
    ),
)
