"""The flags that choose what each leaf holds."""

from typing import Any

import click

from bcart_jax._cli.flags import together

leaf_options = together(
    click.option(
        "--leaf",
        "leaf_kind",
        metavar="KIND",
        help="poisson for counts, gamma for positive amounts, tweedie for amounts that are often "
        "0, survival with --event COLUMN, or another kind.",
    ),
    click.option(
        "--exposure",
        metavar="COLUMN",
        help="What each row's count or amount is for, such as years. Alone, it means poisson.",
    ),
    click.option("--power", type=float, metavar="P", help="Of tweedie leaves' variance: 1.5."),
    click.option("--log-target", is_flag=True, help="Fit the logarithm of a positive target."),
    click.option(
        "--baseline",
        metavar="COLUMN",
        help="Another model's predictions. The tree finds where the target departs from them.",
    ),
)
_FLAGS = "leaf_kind", "exposure", "power", "log_target", "concentration"
_IMPLIED = {"power": "tweedie", "exposure": "poisson", "concentration": "categorical"}


def leaf_setting(flags: dict[str, Any], in_file: Any, method: str, applies: bool) -> Any:
    """The model file's `leaf` under these flags, which leave `flags`. None if unchanged."""
    from bcart_jax._model.settings import kind_and_settings

    given = {name: flags.pop(name) for name in _FLAGS}
    given = {
        name: value for name, value in given.items() if value is not None and value is not False
    }
    if given and not applies:
        flag = next(iter(given)).removesuffix("_kind").replace("_", "-")
        raise ValueError(f"--{flag} does not apply to --method {method}.")
    kind, settings = kind_and_settings(in_file, "", "leaf")
    if (chosen := given.pop("leaf_kind", None)) not in (None, kind):
        kind, settings = chosen, {} if kind else settings
    if given.pop("log_target", False):
        if kind not in ("", "normal", "lognormal"):
            raise ValueError(f"--log-target needs normal leaves, not {kind} ones.")
        kind = chosen = "lognormal"
    if kind == "survival" and flags["event"] is not None:
        given["event"], flags["event"] = flags["event"], None
    if not (given or chosen):
        return None
    kind = kind or next(implied for name, implied in _IMPLIED.items() if name in given)
    return {**settings, "kind": kind, **given}
