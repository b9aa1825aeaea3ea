"""The flags of `bcart fit` that describe a trial."""

import click

from bcart_jax._cli.flags import together

effect_options = together(
    click.option(
        "--treatment",
        metavar="COLUMN",
        help="Each row's arm in a randomised trial. Find subgroups in which its effect differs.",
    ),
    click.option("--control", metavar="ARM", help="The treatment's control arm."),
    click.option("--propensity", metavar="COLUMN", help="Each row's known chance of treatment."),
    click.option("--horizon", type=float, metavar="TIME", help="Compare mean survival up to then."),
    click.option(
        "--cost",
        type=float,
        metavar="AMOUNT",
        help="Of treating one row, in the target's units. Say whom to treat.",
    ),
    click.option(
        "--lower-is-better",
        "higher_is_better",
        is_flag=True,
        callback=lambda _, __, given: False if given else None,
        help="The treatment is meant to lower the target.",
    ),
    click.option(
        "--min-samples-arm", type=int, metavar="N", help="The fewest of each arm in a leaf: 10."
    ),
)
