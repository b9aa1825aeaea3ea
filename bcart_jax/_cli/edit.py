"""`bcart edit`."""

import json
import re
import warnings
from typing import Any

import click

from bcart_jax._cli.outputs import check_outputs
from bcart_jax._cli.table_options import TableOptions, table_options
from bcart_jax._formatting import for_json

_STEPS = "split", "replace", "prune", "forbid", "round_cuts", "undo", "replay", "competitors"


class _InOrder(click.Command):
    """Click gives each flag's values together, so the order of the steps is noted first."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        ctx.meta["steps"] = [option.name for option in given if option.name in _STEPS]
        return super().parse_args(ctx, args)


def _at_nodes(_: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> list[Any]:
    """A callback for NODE:TEXT, as the arguments of the editor's method."""
    steps: list[Any] = []
    for text in texts:
        match = re.fullmatch(r"\s*(\d+)\s*(?::\s*(.+))?", text)
        if option.name == "forbid":
            steps.append((match[2], int(match[1])) if match and match[2] else (text, 0))
        elif match and (match[2] or option.name == "split"):
            steps.append((int(match[1]), match[2]))
        else:
            raise click.BadParameter(f'{text!r} is not of the form "3: age" or "3: age <= 30".')
    return steps


def _step(name: str, metavar: str, help: str) -> Any:
    reading = {"type": int} if metavar == "NODE" else {"callback": _at_nodes}
    return click.option(name, multiple=True, metavar=metavar, help=help, **reading)


@click.command(cls=_InOrder)
@click.argument("model")
@click.argument("data")
@_step("--competitors", "NODE", "List the best rule of each column there.")
@_step("--split", "NODE[:BY]", 'Divide a leaf by its best rule, a column, or as "3: age <= 30".')
@_step("--replace", "NODE:BY", "Give a split another rule, or a column's best.")
@_step("--prune", "NODE", "Merge the leaves under it.")
@_step("--forbid", "[NODE:]COLUMN", "Search the tree, or that subtree, again without the column.")
@click.option("--round-cuts", count=True, help="Round each cut as far as the resamples support.")
@click.option("--undo", count=True, help="Take back the last edit.")
@click.option(
    "--replay",
    multiple=True,
    metavar="FILE",
    help="Make that model's edits. If DATA is a new table, MODEL is first fitted to it.",
)
@click.option("--weights", metavar="COLUMN", help="As in the fit, if `bcart fit` did not make it.")
@click.option("--groups", metavar="COLUMN", help="Likewise.")
@click.option("--strata", metavar="COLUMN", help="Likewise.")
@click.option("--test", "test_file", metavar="FILE", help="Validate on this table of new rows.")
@click.option("--out", metavar="FILE", help="Save the edited model.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object in place of text.")
@table_options
def edit(
    model: str,
    data: str,
    table: TableOptions,
    test_file: str | None,
    out: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Change a saved short tree, and see what each change costs.

    MODEL comes from `bcart fit --out`, and DATA is the table that it was fitted to. The steps are
    made in their order, and each names a node of the tree as the last one left it. With no step,
    the tree is printed with its nodes' ids.
    """
    from bcart_jax import load
    from bcart_jax._cli.held_out import calibrate
    from bcart_jax._cli.saved_fit import open_editor, read_as_fitted, short_tree_of
    from bcart_jax._io.files import check_writable
    from bcart_jax._present.edits import competitors

    inputs = {"the model": model, "the input": data, "--test": test_file}
    for other in flags["replay"] or [None]:
        check_outputs({"--out": out}, inputs | {"--replay": other})
    if out is not None:
        check_writable(out)
    short, others = short_tree_of(load(model)), [load(path) for path in flags["replay"]]
    named = {key: flags[key] for key in ("weights", "groups", "strata") if flags[key]}
    short._reading_of_rows_ = {**short._reading_of_rows_, **named}
    training, held_out, test = read_as_fitted(short, data, table, test_file)
    editor, steps = open_editor(short, training, bool(others)), click.get_current_context().meta
    arguments = {name: iter(flags[name]) for name in ("split", "replace", "forbid")}
    arguments |= {name: zip(flags[name]) for name in ("prune", "competitors")}
    arguments["replay"], listed = zip(others), []
    for name in steps["steps"]:
        given: Any = next(arguments[name]) if name in arguments else ()
        try:
            result = getattr(editor, name)(*given)
        except ValueError as error:
            raise ValueError(f"--{name.replace('_', '-')}: {error}") from error
        if name == "competitors":
            listed += result.assign(node=given[0]).to_dict("records")
            result = competitors(result, f"What could stand at node {given[0]}") or "No rule fits."
        if not as_json:
            click.echo(f"{result}\n")

    is_changed = bool({*steps["steps"]} - {"competitors"})
    if not (is_changed or out or test_file or as_json):
        return click.echo(editor)
    edited = editor.model
    try:
        if held_out:
            calibrate(edited, held_out)
        if test:
            with warnings.catch_warnings(action="ignore"):  # The account gives these.
                edited.validate(test.X, test.y, test.weights, **test.labels)
    finally:
        if out is not None:
            edited.save(out)
    account = edited._account()
    click.echo(
        json.dumps(for_json(account.summary() | {"competitors": listed})) if as_json else account
    )
    if is_changed and out is None:
        click.echo("The edited tree was not saved. Add --out FILE.", err=True)
