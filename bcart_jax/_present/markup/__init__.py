"""A posterior in HTML: the short form that a notebook shows, and the parts of the full report."""

import functools
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from bcart_jax._fitted.nodes import counted
from bcart_jax._formatting import rate

if TYPE_CHECKING:
    import jinja2

    from bcart_jax._sampler.posterior import Posterior


def percent(share: float) -> str:
    """Never rounded to a certainty that it is not. Only a fixed split has no share."""
    if pd.isna(share):
        return "fixed"
    if 0 < share < 0.0001:
        return "<0.01%"
    if 0.995 <= share < 1 - 1e-9:
        return ">99%"
    return f"{100 * share:.2g}%" if share < 0.095 else f"{share:.0%}"


def leaves_in_words(count: int) -> str:
    return f"{count:,} {'leaf' if count == 1 else 'leaves'}"


def brief(value: Any) -> str:
    """A value without its needless ending."""
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00")
    return str(value).removesuffix(".0" if isinstance(value, float) else "")


def by_node(splits: pd.DataFrame, share: str) -> dict[int, dict[str, Any]]:
    """Each split's share, its twins, and where nine in ten of the matching splits cut, in words."""
    found = {}
    for node, split in splits.to_dict("index").items():
        ends = [split["cut_lower"], split["cut_upper"]]
        cuts = [end for end in ends if not pd.isna(end) and not isinstance(end, bool)]
        spread = " to ".join(dict.fromkeys(map(brief, cuts)))
        found[node] = {"support": split[share], "cuts": spread, "twins": split.get("twins", ())}
    return found


@functools.cache
def _templates() -> "jinja2.Environment":
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parents[2]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "percent": percent,
        "leaves": leaves_in_words,
        "rate": rate,
        "rows": counted,
        "by_node": by_node,
        "whole": "{:,.0f}".format,
    }
    return templates


def render(template: str, **values: Any) -> str:
    """`template` is a path inside the package."""
    return _templates().get_template(template).render(values)


def short_form(posterior: "Posterior") -> str:
    return render("_present/markup/short_form.html", posterior=posterior)
