"""The flags for rare classes: whose rate to show, and what decides a label."""

import click

from bcart_jax._cli.flags import COSTS, by_class, together

decision_options = together(
    click.option(
        "--event",
        metavar="CLASS",
        help="Whose rate to show. Of two, by default the rarer. With --treatment, the label whose "
        "risk is compared, or for censored times the column that is 1 where the event was seen.",
    ),
    click.option("--costs", metavar="COSTS", callback=by_class, help=COSTS),
    click.option(
        "--class-weight",
        metavar="WEIGHTS",
        callback=by_class,
        help="Multiply the weights of each class's rows: balanced, or as in bad=5,good=1.",
    ),
    click.option(
        "--concentration", type=float, metavar="N", help="A leaf's prior, in rows of each class: 1."
    ),
)
