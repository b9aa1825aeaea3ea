"""`bcart fit`."""

import json
import warnings
from typing import Any

import click

from bcart_jax._cli.constraint_options import FLAGS, as_settings, constraint_options
from bcart_jax._cli.effect_options import effect_options
from bcart_jax._cli.fitting_options import run_options, target_options
from bcart_jax._cli.flags import COSTS, by_class
from bcart_jax._cli.outputs import check_outputs
from bcart_jax._cli.table_options import TableOptions, table_options
from bcart_jax._errors import suggest

_BAYESIAN, _SHORT, _EFFECT = "bayesian", "short", "effect"


@click.command()
@click.argument("data")
@target_options
@click.option("--model", "model_file", metavar="MODEL.json", help="Columns, priors and limits.")
@click.option(
    "--method",
    metavar="NAME",
    default=_BAYESIAN,
    help="short for the short tree alone, or another method, such as cart.",
)
@click.option("--no-short-tree", is_flag=True, help="Give the posterior alone.")
@click.option(
    "--predictor",
    "predictors",
    multiple=True,
    metavar="COLUMN",
    help="Use only the columns named so. Repeatable.",
)
@click.option("--drop", multiple=True, metavar="COLUMN", help="Leave a column out. Repeatable.")
@click.option(
    "--max-leaves",
    type=int,
    metavar="N",
    help="The most leaves of any tree. The short tree has up to 8, or N if that is 32 or less.",
)
@click.option("--max-depth", type=int, metavar="N", help="The most splits above a leaf.")
@click.option("--min-samples-leaf", type=float, metavar="N", help="The fewest rows in a leaf: 5.")
@click.option("--resamples", type=int, metavar="N", help="For the short tree's stability: 100.")
@click.option(
    "--event",
    metavar="CLASS",
    help="Whose rate to show. Of two, by default the rarer. With --treatment, the label whose risk "
    "is compared, or for censored times the column that is 1 where the event was seen.",
)
@click.option("--costs", metavar="COSTS", callback=by_class, help=COSTS)
@click.option(
    "--class-weight",
    metavar="WEIGHTS",
    callback=by_class,
    help="Multiply the weights of each class's rows: balanced, or as in bad=5,good=1.",
)
@click.option(
    "--concentration", type=float, metavar="N", help="A leaf's prior, in rows of each class: 1."
)
@click.option(
    "--holdout",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="FRACTION",
    help="Keep this share of the rows out of the fit, to validate and to calibrate intervals.",
)
@click.option("--test", "test_file", metavar="FILE", help="Validate on this table of new rows.")
@constraint_options
@click.option("--score-tree", metavar="TREE.json", help="Score your splits beside the short tree.")
@effect_options
@run_options
@click.option("--checkpoint", metavar="FILE", help="Keep the run here, and continue it if found.")
@click.option(
    "--resume",
    metavar="FILE",
    help="Continue a checkpoint or a saved model's run, with its settings.",
)
@click.option("--out", metavar="FILE", help="Save the fitted model.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object in place of text.")
@click.option("--quiet", is_flag=True, help="Show no progress bar.")
@table_options
def fit(
    data: str,
    table: TableOptions,
    model_file: str | None,
    drop_missing_target: bool,
    method: str,
    no_short_tree: bool,
    drop: tuple[str, ...],
    holdout: float | None,
    test_file: str | None,
    score_tree: str | None,
    resume: str | None,
    out: str | None,
    as_json: bool,
    quiet: bool,
    **flags: Any,
) -> None:
    """Find a short tree and how far its splits hold, and summarise the posterior over trees.

    DATA is a CSV, TSV or Parquet file, or one of example:kyphosis, example:ozone,
    example:five_leaf, example:biopsy and example:colon. A flag overrides the same key in the model
    file.
    """
    from bcart_jax._cli.held_out import calibrate, hold_out, read_test_for
    from bcart_jax._cli.own_tree import read_tree
    from bcart_jax._cli.training_input import TABLE_KEYS, read_model_file, read_training_input
    from bcart_jax._estimators import resuming
    from bcart_jax._estimators.short import check_resamples
    from bcart_jax._io.files import check_writable
    from bcart_jax._model.settings import kind_and_settings

    # A run may be continued in its own file. `--checkpoint` replaces nothing but a checkpoint.
    outputs = {"--checkpoint": flags["checkpoint"], "--out": out}
    inputs = {"the input": data, "the model file": model_file, "--test": test_file}
    check_outputs(outputs, inputs | {"--score-tree": score_tree})
    check_outputs({}, {"the run": resume, "the checkpoint": flags["checkpoint"]})
    if method == _BAYESIAN and flags["treatment"] is not None:
        method = _EFFECT
    estimators = estimators_for(method)
    parameters = {name for estimator in estimators for name in estimator().get_params()}
    adds_short = method == _BAYESIAN and not no_short_tree
    if no_short_tree and method != _BAYESIAN:
        raise ValueError(f"--no-short-tree does not apply to --method {method}.")
    if (holdout or test_file) and method not in (_BAYESIAN, _SHORT):
        remedy = "--cost cross-validates the tree" if method == _EFFECT else "Use `bcart compare`"
        raise ValueError(f"Held-out rows do not apply to --method {method}. {remedy}.")
    if score_tree and not (adds_short or method == _SHORT):
        raise ValueError("--score-tree compares with the short tree, and this fit has none.")
    parameters |= {"resamples"} if adds_short else set()
    flags["predictors"] = list(flags["predictors"]) or None
    unused = {"prior", "leaf"} - parameters  # so that one model file serves every method
    model = read_model_file(model_file, sorted(parameters - {"checkpoint", "verbose"} | unused))
    for name in sorted(unused & model.keys()):
        click.echo(f"--method {method} ignores the model file's {name!r}.", err=True)
        del model[name]
    constraints = {name: flags.pop(name) for name in FLAGS}
    if method in (_BAYESIAN, _SHORT):
        model |= as_settings(constraints, model)
        if (concentration := flags.pop("concentration")) is not None:
            kind, leaf = kind_and_settings(model.get("leaf"), "categorical", "leaf")
            model["leaf"] = leaf | {"kind": kind, "concentration": concentration}
    else:
        model |= {name: value for name, value in constraints.items() if value}
    model |= {name: value for name, value in flags.items() if value is not None}
    for name in [*model, *["resume"] * (resume is not None and method != _BAYESIAN)]:
        if name not in (*parameters, *TABLE_KEYS):
            flag = name.replace("higher_is", "lower_is").replace("_", "-")
            raise ValueError(f"--{flag} does not apply to --method {method}.")
    check_resamples(model.get("resamples"))
    if out is not None:
        check_writable(out)
    earlier = None if resume is None else resuming.read_checkpoint(resume, flags["checkpoint"])
    if earlier:
        model = resuming.known_parameters(earlier) | resuming.known_columns(earlier) | model
    if method == _EFFECT:
        model["task"] = "regression"  # It tells numbers from labels itself.
    training = read_training_input(data, table, model, drop_missing_target, drop)

    model.setdefault("random_state", 0)
    for name in "event", "costs", "class_weight":
        if name in model and training.task == "regression" and method != _EFFECT:
            raise ValueError(f"--{name.replace('_', '-')} needs classes, and this is a regression.")
    held_out = None
    if holdout:
        training, held_out = hold_out(training, holdout, model["random_state"])
    test = held_out
    if test_file:
        test = read_test_for(training, test_file, table, model, drop_missing_target)
    model["categorical"] = training.categorical or None
    if method == _BAYESIAN:
        model["verbose"] = not quiet
    own_tree, scored = score_tree and read_tree(score_tree, training, model), None
    estimator = _configured(method, training.task, model)
    if method == _BAYESIAN:
        short = _short_tree_for(training.task, model) if adds_short else None
        _fit_bayesian(estimator, short, training, earlier, shows_short=not as_json)
    else:
        estimator.fit(training.X, training.y, training.weights)
    try:
        try:
            if method != _BAYESIAN or estimator.posterior_.effort.stopped_by != "interrupt":
                if held_out:
                    calibrate(estimator, held_out)
                if score_tree:
                    scored = estimator.score_tree(
                        own_tree, training.X, training.y, training.weights
                    )
                if test:
                    with_short = getattr(estimator, "_short_", None) is not None
                    estimator._validate(test.X, test.y, test.weights, with_short)
        finally:
            if out is not None:
                estimator.save(out)
    finally:  # A full disk must not lose the result too.
        click.echo(_result(estimator, scored, as_json))


def _result(estimator: Any, scored: Any, as_json: bool) -> str:
    if as_json:
        return json.dumps(
            estimator._summary() | ({"scored_tree": scored.summary()} if scored else {})
        )
    has_shown_short = hasattr(estimator, "posterior_")
    text = estimator._describe(with_short=False) if has_shown_short else estimator._describe()
    return text + (f"\n\nYour tree, beside the short tree\n{scored}" if scored else "")


def _configured(method: str, task: str, model: dict[str, Any]) -> Any:
    estimator = estimators_for(method)[task == "classification"]()
    return estimator.set_params(**{k: model[k] for k in estimator.get_params() if k in model})


def _short_tree_for(task: str, model: dict[str, Any]) -> Any:
    from bcart_jax._short import MOST_LEAVES

    if model.get("max_leaves", 0) > MOST_LEAVES:
        model = {name: value for name, value in model.items() if name != "max_leaves"}
    return _configured(_SHORT, task, model)


def _fit_bayesian(
    bayesian: Any, short: Any, training: Any, earlier: Any, shows_short: bool
) -> None:
    """The short tree comes once the settings are checked, and is shown while the sampler runs."""
    from bcart_jax._estimators import resuming

    rows = training.X, training.y, training.weights

    def fit_short() -> None:
        # The table's warnings have been given, and the summary says if the search settled.
        with warnings.catch_warnings(action="ignore"):
            short.fit(*rows)
        if shows_short:
            click.echo(short._describe() + "\n")

    # Not through `fit`, which cannot tell a flag given as its default from none.
    earlier = earlier or resuming.read_checkpoint(None, bayesian.checkpoint)
    bayesian._fit_after(earlier, *rows, fit_short if short else lambda: None)
    bayesian._short_ = short
    bayesian._warn()


def estimators_for(method: str) -> tuple[Any, Any]:
    """The regressor's class and the classifier's."""
    if method == _BAYESIAN:
        from bcart_jax import BayesianCARTClassifier, BayesianCARTRegressor

        return BayesianCARTRegressor, BayesianCARTClassifier
    if method == _SHORT:
        from bcart_jax import ShortTreeClassifier, ShortTreeRegressor

        return ShortTreeRegressor, ShortTreeClassifier
    if method == _EFFECT:
        from bcart_jax import EffectTree

        return EffectTree, EffectTree
    from bcart_jax._methods import METHODS

    if method not in METHODS:
        raise ValueError(
            f"Unknown method {method!r}.{suggest(method, [_BAYESIAN, _SHORT, _EFFECT, *METHODS])}"
        )
    return METHODS[method]
