"""From a method's name, the model file and the flags to an estimator."""

from inspect import signature
from typing import Any

import click

from bcart_jax._cli.constraint_options import FLAGS, as_settings
from bcart_jax._cli.leaf_options import leaf_setting
from bcart_jax._errors import suggest

BAYESIAN, SHORT, EFFECT = "bayesian", "short", "effect"


def settings_for(
    method: str, model_file: str | None, flags: dict[str, Any], adds_short: bool, resumes: bool
) -> dict[str, Any]:
    """The model file under the flags. One that does not apply to the method is refused."""
    from bcart_jax._cli.training_input import TABLE_KEYS, read_model_file
    from bcart_jax._estimators.short import check_resamples

    parameters = {name for estimator in estimators_for(method) for name in estimator().get_params()}
    parameters |= {"resamples", "loss"} if adds_short else set()
    flags = flags | {"predictors": list(flags["predictors"]) or None}
    unused = {"prior", "leaf"} - parameters  # so that one model file serves every method
    model = read_model_file(model_file, sorted(parameters - {"checkpoint", "verbose"} | unused))
    for name in sorted(unused & model.keys()):
        click.echo(f"--method {method} ignores the model file's {name!r}.", err=True)
        del model[name]
    flags["leaf"] = leaf_setting(flags, model.get("leaf"), method, method in (BAYESIAN, SHORT))
    constraints = {name: flags.pop(name) for name in FLAGS}
    if method in (BAYESIAN, SHORT):
        model |= as_settings(constraints)
    else:
        model |= {name: value for name, value in constraints.items() if value}
    model |= {name: value for name, value in flags.items() if value is not None}
    known, fit = {*parameters, *TABLE_KEYS}, estimators_for(method)[0].fit
    known -= {
        key for key in {"groups", "strata"} & model.keys() if key not in signature(fit).parameters
    }
    for name in [*model, *["resume"] * (resumes and method != BAYESIAN)]:
        if name not in known:
            flag = name.replace("_", "-")
            if model.get(name) is False:
                flag = flag.replace("higher", "lower").replace("randomised", "not-randomised")
            raise ValueError(f"--{flag} does not apply to --method {method}.")
    check_resamples(model.get("resamples"))
    return model


def most_rows_for(method: str, model: dict[str, Any], needs_posterior: bool) -> int:
    """A default fit of a long table gives the short tree alone, unless the sampler is asked for."""
    asks_for_sampler = needs_posterior or model.keys() & {"sampler", "restarts", "steps"}
    is_default = method == BAYESIAN and not asks_for_sampler
    return estimators_for(SHORT if is_default else method)[0]._most_rows


def configured(method: str, task: str, model: dict[str, Any]) -> Any:
    estimator = estimators_for(method)[task == "classification"]()
    return estimator.set_params(**{k: model[k] for k in estimator.get_params() if k in model})


def short_tree_for(task: str, model: dict[str, Any]) -> Any:
    return configured(SHORT, task, within_short_limit(model))


def within_short_limit(model: dict[str, Any]) -> dict[str, Any]:
    from bcart_jax._search.short import MOST_LEAVES

    is_over = model.get("max_leaves", 0) > MOST_LEAVES
    return {name: value for name, value in model.items() if not (is_over and name == "max_leaves")}


def estimators_for(method: str) -> tuple[Any, Any]:
    """The regressor's class and the classifier's."""
    if method == BAYESIAN:
        from bcart_jax import BayesianCARTClassifier, BayesianCARTRegressor

        return BayesianCARTRegressor, BayesianCARTClassifier
    if method == SHORT:
        from bcart_jax import ShortTreeClassifier, ShortTreeRegressor

        return ShortTreeRegressor, ShortTreeClassifier
    if method == EFFECT:
        from bcart_jax import EffectTree

        return EffectTree, EffectTree
    from bcart_jax._estimators.classic import METHODS

    if method not in METHODS:
        raise ValueError(
            f"Unknown method {method!r}.{suggest(method, [BAYESIAN, SHORT, EFFECT, *METHODS])}"
        )
    return METHODS[method]
