"""A fitted model as one HTML page that needs no network."""

import warnings
from collections.abc import Sequence
from typing import Any

from bcart_jax import __version__
from bcart_jax._estimators.choice import choose_tree
from bcart_jax._estimators.effects import EffectTree
from bcart_jax._estimators.short import ShortTreeEstimator
from bcart_jax._fitted import FittedTree
from bcart_jax._model.settings import one_of
from bcart_jax._present import validation as description
from bcart_jax._present.markup import by_node, render
from bcart_jax._present.plots import chains, columns, sizes
from bcart_jax._present.plots.survival import survival
from bcart_jax._present.plots.tree_drawing import STABILITY
from bcart_jax._present.plots.trees import meaning_of_support
from bcart_jax._present.plots.validation import charts_of
from bcart_jax._present.posterior import STOPS, rivals_of
from bcart_jax._present.report.effects import about_effects
from bcart_jax._present.report.pictures import chart, tree_picture
from bcart_jax._present.report.reading import Reading
from bcart_jax._present.wording import ReaderWording
from bcart_jax._sampler.diagnostics import verdict
from bcart_jax._sampler.posterior import Posterior

SECTIONS = "tree", "leaves", "validation", "stability", "appendix"
_RIVALS = 4
_LISTED = 15


def as_html(
    model: Any,
    title: str | None = None,
    wording: ReaderWording | None = None,
    tree: str | int | None = None,
    sections: Sequence[str] | None = None,
) -> str:
    sections = [sections] if isinstance(sections, str) else sections
    chosen = [one_of(name, SECTIONS, "section") for name in sections or SECTIONS]
    wording = wording or ReaderWording()
    settings = {name: value for name, value in model.get_params().items() if value is not None}
    settings.pop("checkpoint", None)  # A private path, and no part of the model.
    values: dict[str, Any] = {"kind": type(model).__name__, "settings": settings}
    values |= {"sections": chosen, "wording": wording}
    with warnings.catch_warnings():
        # The browser sets the pictures' text, and has fonts that matplotlib lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        if hasattr(model, "posterior_") or isinstance(model, ShortTreeEstimator):
            wording.check(model._domain)
            page, values = "model", values | _about_model(model, tree, wording, chosen)
        elif tree is not None:
            raise ValueError(f"A {type(model).__name__} has no choice of trees. Leave out tree.")
        elif isinstance(model, EffectTree):
            page, values = "effects", values | about_effects(model._effects, wording)
            title = title or f"For whom does {values['words'].arms[1]} work?"
        else:
            page, values = "method", values | _about_method(model, wording)
    reading = values["reading"]
    title = title or (f"What predicts {reading.target}?" if reading else values["kind"])
    return render(f"_present/report/{page}.html", version=__version__, title=title, **values)


def _about_method(model: Any, wording: ReaderWording) -> dict[str, Any]:
    tree = getattr(model, "tree_", None)
    if not isinstance(tree, FittedTree):
        return {"reading": None, "description": model._describe()}
    wording.check(tree.domain)
    return {
        "reading": Reading(tree, "tree", wording),
        "picture": tree_picture(tree, wording=wording),
        "description": model._describe(),
    }


def _about_model(
    model: Any, tree: str | int | None, wording: ReaderWording, sections: Sequence[str]
) -> dict[str, Any]:
    posterior, found = getattr(model, "posterior_", None), model.validation_
    shown, name, short = choose_tree(model, tree)
    found = found and found._about(name)
    reading = Reading(shown, name, wording, short, found)
    subject = reading.event if reading.tree.domain.classes is not None else reading.target
    charts = charts_of(found) if found and "validation" in sections else []
    return {
        "reading": reading,
        "lead_picture": tree_picture(reading.tree, reading.stabilities, (), STABILITY, wording),
        "tables": description,
        "charts": {c.__name__: chart(c, found, 3.6, 4.4, subject=subject) for c in charts},
        **(_about_posterior(posterior) if posterior and "appendix" in sections else {}),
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
