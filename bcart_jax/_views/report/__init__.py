"""A fitted model as one HTML page that needs no network."""

import warnings
from typing import Any

from bcart_jax import __version__
from bcart_jax._diagnostics import verdict
from bcart_jax._estimators.short import ShortTreeEstimator
from bcart_jax._fitted import FittedTree
from bcart_jax._posterior import Posterior
from bcart_jax._posterior.description import STOPS, rivals_of
from bcart_jax._posterior.markup import by_node, render
from bcart_jax._short import ShortTree
from bcart_jax._views import chains, columns, sizes
from bcart_jax._views.report.pictures import chart, tree_picture
from bcart_jax._views.survival import survival
from bcart_jax._views.tree_drawing import STABILITY
from bcart_jax._views.trees import meaning_of_support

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
            values |= _about_short(model._shown_short)
        elif isinstance(model, ShortTreeEstimator):
            page, values = "short", _about_short(model._result_)
        else:
            page, values = "method", _about_method(model)
    return render(f"_views/report/{page}.html", version=__version__, **shared, **values)


def _about_method(model: Any) -> dict[str, Any]:
    tree = getattr(model, "tree_", None)
    if not isinstance(tree, FittedTree):
        return {"tree": None, "description": model._describe()}
    return {"tree": tree, "picture": tree_picture(tree), "description": model._describe()}


def _about_short(short: ShortTree) -> dict[str, Any]:
    return {
        "short": short,
        "short_picture": tree_picture(short.tree, short.stability_by_node, meaning=STABILITY),
    }


def _about_posterior(posterior: Posterior) -> dict[str, Any]:
    support, modal = posterior.split_support(), posterior.modal_tree
    meaning = meaning_of_support(posterior)
    used = min(_LISTED, int((posterior.inclusion["probability"] > 0).sum()))
    run = posterior.run
    has_draws = run is not None and run.kept is not None
    return {
        "posterior": posterior,
        "picture": tree_picture(modal, dict(support["support"].items()), meaning=meaning),
        "support": by_node(support, "support"),
        "rivals": [
            (tree, change, tree_picture(tree, marked=change.added))
            for tree, change in rivals_of(posterior, _RIVALS)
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
