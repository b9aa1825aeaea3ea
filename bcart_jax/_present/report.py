"""A fitted model as one HTML page that needs no network."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bcart_jax import __version__
from bcart_jax._model.settings import one_of
from bcart_jax._present import periods
from bcart_jax._present import validation as tables
from bcart_jax._present.account import Rules, render
from bcart_jax._present.effects import EffectAccount
from bcart_jax._present.plots import chains, columns, sizes
from bcart_jax._present.plots.forest_plot import draw_effects, draw_gains
from bcart_jax._present.plots.periods import shares_by_period, values_by_period
from bcart_jax._present.plots.pictures import Picture, chart, embedded, tree_picture
from bcart_jax._present.plots.survival import draw_curves, survival
from bcart_jax._present.plots.tree_drawing import STABILITY
from bcart_jax._present.plots.trees import meaning_of_support
from bcart_jax._present.plots.validation import charts_of
from bcart_jax._present.posterior import STOPS, rivals_of, shares
from bcart_jax._present.short import ShortAccount
from bcart_jax._present.tree import Reading
from bcart_jax._present.wording import ReaderWording
from bcart_jax._sampler.diagnostics import verdict
from bcart_jax._sampler.posterior import Posterior

SECTIONS = "tree", "leaves", "validation", "stability", "appendix"
_RIVALS = 4
_LISTED = 15


def as_html(
    model: Any,
    reading: Reading | None,
    wording: ReaderWording,
    title: str | None,
    sections: Sequence[str] | None,
    times: Sequence[float] | None,
) -> str:
    """`reading` is of the tree that leads, if the model has one."""
    sections = [sections] if isinstance(sections, str) else sections
    chosen = [one_of(name, SECTIONS, "section") for name in sections or SECTIONS]
    if reading:
        wording.check(reading.tree.domain)
    if np.size(() if times is None else times):
        if not (reading and reading.tree.domain.leaf.is_censored):
            raise ValueError("Only survival leaves have a chance at each time. Give no times.")
        reading = replace(reading, times=times)
    settings = {name: value for name, value in model.get_params().items() if value is not None}
    settings.pop("checkpoint", None)  # A private path, and no part of the model.
    posterior, kind = getattr(model, "posterior_", None), type(model).__name__
    # The short tree does not rest on the posterior, whose notices then wait for their own place.
    later = posterior.notices if posterior and reading and reading.short else []
    own = reading.notices if isinstance(reading, ShortAccount) else []
    notices = [each for each in dict.fromkeys([*model.notices_, *own]) if each not in later]
    with warnings.catch_warnings():
        # The browser sets the pictures' text, and has fonts that matplotlib lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        if isinstance(reading, EffectAccount):
            page, values = "effects", _about_effects(reading)
            title = title or reading.question
        elif reading and hasattr(model, "validate"):
            page, values = "model", _about_model(reading, chosen)
            values |= _about_posterior(posterior) if posterior and "appendix" in chosen else {}
        else:
            page, values = "method", {"description": model._describe()}
            if reading:
                picture = tree_picture(reading.tree, wording=wording)
                values |= {"rules": Rules(reading.tree), "picture": picture}
    if reading and (name := reading.tree.domain.leaf.baseline_name):
        title = title or f"Where does {wording.name(name)} go wrong?"
    values |= {"title": title or (f"What predicts {reading.target}?" if reading else kind)}
    values |= {"reading": reading, "wording": wording, "notices": notices, "later": later}
    values |= {"kind": kind, "settings": settings, "sections": chosen, "version": __version__}
    return render(f"{page}.html", **values)


def _about_effects(reading: EffectAccount) -> dict[str, Any]:
    draw_effects(figure := Figure(), reading)
    boxes = tree_picture(reading.tree, wording=reading.wording).boxes
    gain_chart = reading.effects.gain_curve is not None and chart(draw_gains, reading, width=5.6)
    return {"picture": embedded(figure)._replace(boxes=boxes), "gain_chart": gain_chart}


def _about_model(reading: Reading, sections: Sequence[str]) -> dict[str, Any]:
    tree, found = reading.tree, reading.validation
    subject = reading.event if tree.domain.classes is not None else reading.target
    charts = charts_of(found) if found and "validation" in sections else []
    has_periods = found is not None and found.periods is not None and reading.is_validated
    by_period = [values_by_period, shares_by_period] * (has_periods and "validation" in sections)
    height = 3.2 + 0.19 * min(tree.n_leaves, 8)
    return {
        "periods": periods,
        "period_charts": [chart(c, found, height, 5.2, rule=reading.rule) for c in by_period],
        "lead_picture": tree_picture(tree, reading.stabilities, (), STABILITY, reading.wording),
        "tables": tables,
        "curves": tree.domain.leaf.is_censored and "leaves" in sections and _curves(reading),
        "charts": {c.__name__: chart(c, found, 3.6, 4.4, subject=subject) for c in charts},
    }


def _curves(reading: Reading) -> Picture:
    tree, followed = reading.tree, reading.short and reading.short.follow_up
    height = 3.6 + 0.2 * min(tree.n_leaves, 8)
    return chart(draw_curves, tree, height, 5.6, followed=followed, subject=reading.target)


def _about_posterior(posterior: Posterior) -> dict[str, Any]:
    support, modal = posterior.split_support(), posterior.modal_tree
    meaning, doubted = meaning_of_support(posterior), not posterior.verdict.converged
    used = min(_LISTED, int((posterior.inclusion["probability"] > 0).sum()))
    run = posterior.run
    has_draws = run is not None and run.kept is not None
    return {
        "posterior": posterior,
        "picture": tree_picture(modal, dict(support["support"].items()), meaning=meaning),
        "rules": Rules(modal, Reading(modal).notes_on(support, "support" + "?" * doubted)),
        "roots": shares("The first split is on", posterior.root),
        "rivals": [
            (Rules(tree), change, tree_picture(tree, marked=change.added))
            for tree, change in rivals_of(posterior, _RIVALS)
        ],
        "importance": used and chart(columns.importance, posterior, 1.1 + 0.36 * used, top=used),
        "survival": posterior.domain.leaf.is_censored and chart(survival, posterior, 6.5),
        "leaf_count": chart(sizes.leaf_count, posterior),
        "fit_by_size": chart(sizes.fit_by_size, posterior),
        "trace": has_draws and chart(chains.trace, posterior, running_mean=True),
        "ladder": has_draws and len(posterior.ladder) > 1 and chart(chains.ladder, posterior),
        "limits": verdict,
        "stop": STOPS[posterior.effort.stopped_by],
    }
