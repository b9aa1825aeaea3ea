"""The flags of the commands that fit: what to predict, and how to sample."""

import click

from bcart_jax._cli.flags import together

target_options = together(
    click.option("--target", metavar="COLUMN", help="The column to predict."),
    click.option(
        "--task",
        type=click.Choice(["regression", "classification"]),
        help="By default, chosen from the target's values.",
    ),
    click.option("--weights", metavar="COLUMN", help="How many each row stands for."),
    click.option(
        "--weight-kind",
        type=click.Choice(["auto", "repeats", "sampling"]),
        help="Whether the weights count observations, or a survey's population. By default, auto.",
    ),
    click.option(
        "--groups", metavar="COLUMN", help="Rows that share its value are not independent."
    ),
    click.option("--strata", metavar="COLUMN", help="The parts that were sampled apart."),
    click.option(
        "--drop-missing-target",
        is_flag=True,
        help="Leave out rows with a missing or infinite target.",
    ),
)

run_options = together(
    click.option(
        "--sampler", metavar="NAME", help="tempered (default), restarts, exact or dms1998."
    ),
    click.option("--restarts", type=int, metavar="N", help="Runs to pool, in four groups."),
    click.option(
        "--steps",
        type=int,
        metavar="N",
        help="One chain's proposals, warm-up included. By default, until converged or at a budget.",
    ),
    click.option(
        "--max-time",
        type=float,
        metavar="SECONDS",
        help="Stop each fit's sampling after this long.",
    ),
    click.option("--device", type=click.Choice(["cpu", "gpu"]), help="By default, a GPU if any."),
    click.option(
        "--seed",
        "random_state",
        type=click.IntRange(min=0),
        metavar="N",
        help="By default, that of --resume, or 0.",
    ),
)
