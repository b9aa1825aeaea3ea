"""`bcart compare`."""

import json
import math
from collections.abc import Mapping
from typing import Any

import click

from bcart_jax._cli.fit_settings import estimators_for
from bcart_jax._cli.fitting_options import run_options, target_options
from bcart_jax._cli.outputs import check_outputs
from bcart_jax._cli.table_options import TableOptions, table_options

_PICTURES = (".png", ".svg", ".pdf")


@click.command()
@click.argument("data")
@target_options
@click.option(
    "--methods",
    metavar="NAMES",
    default="cart,forest,boosting",
    show_default=True,
    help="What to set beside the posterior, with commas between.",
)
@click.option("--no-bayesian", is_flag=True, help="Leave out the posterior, the slowest to fit.")
@click.option(
    "--model",
    "model_file",
    metavar="MODEL.json",
    help="As for `bcart fit`. Another method's settings go under its name.",
)
@click.option("--folds", type=click.IntRange(min=2), default=5, metavar="N", show_default=True)
@run_options
@click.option("--plot", metavar="FILE", help="Draw the result, as .png, .svg or .pdf.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object in place of text.")
@click.option("--quiet", is_flag=True, help="Show no progress bar.")
@table_options
def compare(
    data: str,
    table: TableOptions,
    methods: str,
    no_bayesian: bool,
    model_file: str | None,
    drop_missing_target: bool,
    folds: int,
    plot: str | None,
    as_json: bool,
    quiet: bool,
    **flags: Any,
) -> None:
    """Cross-validate the posterior and other methods on the same folds.

    The methods are cart, chaid, bumping, search, bagging, forest, boosting and soft. DATA is as
    for `bcart fit`.
    """
    from bcart_jax._cli.training_input import read_model_file, read_training_input
    from bcart_jax._estimators.classic import METHODS
    from bcart_jax._methods import comparison

    check_outputs({"--plot": plot}, {"the input": data, "the model file": model_file})
    names = [*["bayesian"] * (not no_bayesian), *(name.strip() for name in methods.split(","))]
    kinds = {name: estimators_for(name) for name in names if name}
    if not kinds:
        raise ValueError("There is nothing to compare. Name at least one of --methods.")
    keys = estimators_for("bayesian")[0]().get_params().keys() - {"checkpoint", "verbose"}
    model = read_model_file(model_file, [*sorted(keys), *METHODS])
    model.setdefault("random_state", 0)
    model |= {name: value for name, value in flags.items() if value is not None}
    if isinstance(model.get("leaf"), dict) and "event" in model["leaf"]:
        raise ValueError("Censored times have no RMSE to compare. Use `bcart fit` for such leaves.")
    if plot is not None:
        _check_picture(plot)
    training = read_training_input(data, table, model, drop_missing_target)
    model["categorical"] = training.categorical or None
    estimators = {
        name: _configured(name, pair[training.task == "classification"](), model)
        for name, pair in kinds.items()
    }

    options = {"folds": folds, "random_state": model["random_state"], "verbose": not quiet}
    options |= {"weight_kind": model.get("weight_kind", "auto"), **training.labels}
    result = comparison.compare(estimators, training.X, training.y, training.weights, **options)
    loss = comparison.loss_name(result)
    if as_json:
        rows = result.astype(object).where(result.notna(), None).to_dict("index")
        click.echo(json.dumps({"loss": loss, "folds": folds, "methods": rows}))
    else:
        click.echo(
            f"Held-out {loss} over {folds} folds, with standard errors\n\n{_as_text(result)}"
        )
    if plot is not None:
        _save_picture(result, plot)


def _save_picture(result: Any, path: str) -> None:
    from matplotlib.figure import Figure

    from bcart_jax import plots
    from bcart_jax._io.files import replacing

    figure = Figure((7.5, 1.1 + 0.36 * len(result)), layout="constrained")
    plots.comparison(result, ax=figure.subplots())
    with replacing(path) as file:
        figure.savefig(file, format=path.rpartition(".")[2].lower(), dpi=150)


def _check_picture(path: str) -> None:
    from bcart_jax._io.files import check_writable

    if not path.lower().endswith(_PICTURES):
        raise ValueError(f"--plot takes a new file that ends in {', '.join(_PICTURES)}: {path!r}.")
    check_writable(path)


def _configured(name: str, estimator: Any, model: Mapping[str, Any]) -> Any:
    """Every method reads the table alike. The other top-level keys are the posterior's."""
    from bcart_jax._model.settings import with_defaults

    settings = estimator.get_params()
    shared = settings if name == "bayesian" else ("cuts", "categorical", "random_state")
    settings |= {key: model[key] for key in shared if key in model}
    own = with_defaults(model.get(name, {}), settings, f"{name!r} in the model file")
    return estimator.set_params(**own)


def _as_text(result: Any) -> str:
    result = result.sort_values("loss", kind="stable").rename_axis(None)
    shown = result.drop(columns=["error", "behind_error"])
    digits = max(0, 2 - math.floor(math.log10(result["error"].min() or 1)))
    for value, error in (("loss", "error"), ("behind", "behind_error")):
        pairs = zip(result[value], result[error], strict=True)
        shown[value] = [f"{mean:,.{digits}f} +/- {spread:,.{digits}f}" for mean, spread in pairs]
    shown.loc[shown.index[0], "behind"] = "best"
    formats = {"misclassified": "{:.1%}", "leaves": "{:,.1f}", "seconds": "{:,.2f}"}
    return shown.to_string(formatters={name: form.format for name, form in formats.items()})
