"""A fitted model as one HTML page that needs no network."""

import warnings
from typing import Any

import pandas as pd

from bcart_jax import __version__
from bcart_jax._diagnostics import verdict
from bcart_jax._fitted import FittedTree
from bcart_jax._posterior import Posterior
from bcart_jax._posterior.description import STOPS
from bcart_jax._posterior.markup import render
from bcart_jax._views import chains, columns, sizes
from bcart_jax._views.canvas import brief
from bcart_jax._views.report.pictures import chart, tree_picture
from bcart_jax._views.survival import survival
from bcart_jax._views.trees import compared

_RIVALS = 4
_LISTED = 15


def as_html(model: Any) -> str:
    settings = {name: value for name, value in model.get_params().items() if value is not None}
    settings.pop("checkpoint", None)  # A private path, and no part of the model.
    shared = {"kind": type(model).__name__, "settings": settings}
    with warnings.catch_warnings():
        # The browser sets the pictures' text, and has fonts that matplotlib lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        if hasattr(model, "posterior_"):
            page, values = "posterior", _about_posterior(model.posterior_)
        else:
            page, values = "method", _about_method(model)
    return render(f"_views/report/{page}.html", version=__version__, **shared, **values)


def _about_method(model: Any) -> dict[str, Any]:
    tree = getattr(model, "tree_", None)
    if not isinstance(tree, FittedTree):
        return {"tree": None, "description": model._describe()}
    return {"tree": tree, "picture": tree_picture(tree), "description": model._describe()}


def _about_posterior(posterior: Posterior) -> dict[str, Any]:
    support, trees = posterior.split_support(), posterior.top_trees[: 1 + _RIVALS]
    used = min(_LISTED, int((posterior.inclusion["probability"] > 0).sum()))
    run = posterior.run
    has_draws = run is not None and run.kept is not None
    return {
        "posterior": posterior,
        "picture": tree_picture(trees[0], dict(support["support"].items())),
        "support": {
            node: {"support": split["support"], "cuts": _spread(split)}
            for node, split in support.to_dict("index").items()
        },
        "rivals": [
            (each.tree, tree_picture(each.tree, marked=each.marked)) for each in compared(trees)[1:]
        ],
        "importance": used and chart(columns.importance, posterior, 1.1 + 0.36 * used, top=used),
        "survival": posterior.domain.leaf.kind == "survival" and chart(survival, posterior, 4.6),
        "leaf_count": chart(sizes.leaf_count, posterior),
        "fit_by_size": chart(sizes.fit_by_size, posterior),
        "trace": has_draws and chart(chains.trace, posterior, running_mean=True),
        "ladder": has_draws and len(posterior.ladder) > 1 and chart(chains.ladder, posterior),
        "limits": verdict,
        "stop": STOPS[posterior.effort.stopped_by],
    }


def _spread(split: dict[str, Any]) -> str:
    """Where nine in ten of the matching splits cut. Categories and flags have no cut."""
    ends = [split["cut_lower"], split["cut_upper"]]
    cuts = [end for end in ends if not pd.isna(end) and not isinstance(end, bool)]
    return " to ".join(dict.fromkeys(map(brief, cuts)))
