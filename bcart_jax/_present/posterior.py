"""A posterior in words, and in plain values."""

from __future__ import annotations

import math
import textwrap
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import pandas as pd

from bcart_jax import _formatting
from bcart_jax._fitted import FittedTree
from bcart_jax._summaries.rivals import Difference, difference, distinct_rivals
from bcart_jax._tree.arrays import MAX_DEPTH, MAX_LEAVES

if TYPE_CHECKING:
    from bcart_jax._sampler.posterior.posterior import Posterior

STOPS = {
    "converged": "Stopped on converging.",
    "budget": "Stopped at the default budget.",
    "steps": "Stopped at the steps asked for.",
    "time": "Stopped at the time limit.",
    "interrupt": "Interrupted: these are the draws so far.",
    "exact": "",
}
_PRESSING = 0.05
_RIVALS = 3
_LONGEST_RIVAL = 8  # leaves, for a rival to be printed in full
_LISTED = 8
_WIDTH = 96


def limits_pressed(posterior: Posterior) -> list[str]:
    problem, trees = posterior.problem, posterior.draws.trees
    by_rows = problem.data.total_weight // problem.min_samples_leaf
    at_leaves = (trees.n_leaves == problem.max_leaves).mean() * (1 < problem.max_leaves < by_rows)
    deepest = trees.positions.max(axis=-1) >= 1 << max(problem.max_depth - 1, 0)
    limits = (
        ("max_leaves", problem.max_leaves, MAX_LEAVES, at_leaves),
        ("max_depth", problem.max_depth, MAX_DEPTH, deepest.mean()),
    )
    # A lower cap is the user's own choice, so it draws no advice.
    return [
        f"The posterior presses on {name}: {share:.0%} of the draws are at its limit of {limit}."
        + " Raise min_samples_leaf." * (limit == most)
        for name, limit, most, share in limits
        if share > _PRESSING
    ]


def rivals_of(posterior: Posterior, most: int) -> list[tuple[FittedTree, Difference]]:
    """The best trees that divide the rows in other ways than the modal tree."""
    problem, by_leaves = posterior.problem, posterior.modal_tree_by_leaves.values()
    trees = [*posterior.top_trees, *posterior.restart_modal_trees, *by_leaves]
    return [
        (tree, difference(problem, trees[0], tree))
        for tree in distinct_rivals(problem, trees, most)
    ]


def as_summary(posterior: Posterior) -> dict[str, Any]:
    effort = posterior.effort
    tables = {"leaves": posterior.leaves, "root": posterior.root, "inclusion": posterior.inclusion}
    evidence = {
        "log_evidence": posterior.log_evidence,
        "log_evidence_error": posterior.log_evidence_error,
    }
    summary = {
        "sampler": posterior.sampler,
        "converged": posterior.verdict.converged,
        **{name: dict(table["probability"].items()) for name, table in tables.items()},
        "errors": {name: dict(table["error"].items()) for name, table in tables.items()},
        **(evidence if posterior.log_evidence is not None else {}),
        "modal_tree": _tree_summary(posterior.modal_tree),
        "nearest_tree": _tree_summary(posterior.nearest_tree),
        "top_trees": [_tree_summary(tree) for tree in posterior.top_trees],
        "modal_tree_by_leaves": {
            size: _tree_summary(tree) for size, tree in posterior.modal_tree_by_leaves.items()
        },
        "best_fit_by_leaves": {
            size: tree.loss for size, tree in posterior.best_fit_by_leaves.items()
        },
        "verdict": asdict(posterior.verdict),
        **({"note": posterior.domain.leaf.note} if posterior.domain.leaf.note else {}),
        **{name: value for name, value in asdict(effort).items() if "seconds" not in name},
        "seconds": {"compile": effort.compile_seconds, "sampling": effort.sampling_seconds},
    }
    return for_json(summary)


def _tree_summary(tree: FittedTree) -> dict[str, Any]:
    return tree.summary() | {"error": tree.error, "restarts": tree.restarts, "groups": tree.groups}


def for_json(value: Any) -> Any:
    """Keys become text, and a number that JSON lacks becomes null."""
    if isinstance(value, dict):
        return {str(key): for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [for_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_text(posterior: Posterior) -> str:
    modal = posterior.modal_tree
    found = "Most probable tree" if posterior.verdict.converged else "Best tree found"
    sections = [
        wrapped(str(posterior.timed_verdict)),
        *map(wrapped, filter(None, [posterior.domain.directions_in_words])),
        f"{found}: {_standing(posterior, modal)}\n{_indented(modal)}",
        *(
            f"Rival {rank}: {_standing(posterior, rival)}\n{wrapped(f'It {change}.')}"
            + (f"\n{_indented(rival)}" if rival.n_leaves <= _LONGEST_RIVAL else "")
            for rank, (rival, change) in enumerate(rivals_of(posterior, _RIVALS), start=1)
        ),
        _table("Number of leaves", posterior.leaves.nlargest(_LISTED, "probability").sort_index()),
        _table("Column at the root", posterior.root.nlargest(_LISTED, "probability")),
        _table("Column used anywhere", posterior.inclusion.nlargest(_LISTED, "probability")),
        "\n".join(wrapped(line) for line in _footer(posterior) if line),
    ]
    return "\n\n".join(sections)


def _standing(posterior: Posterior, tree: FittedTree) -> str:
    parts = [f"{tree.n_leaves} {'leaf' if tree.n_leaves == 1 else 'leaves'}"]
    if tree.probability:
        chance = tree.probability
        shown = f"{chance:.3g}" if chance < 0.5 else _share(chance)
        parts.append(f"probability {shown}{_plus_or_minus(tree.error, '.1g')}")
    if posterior.run is not None:
        parts.append(found_by(posterior, tree))
    return ", ".join(parts)


def found_by(posterior: Posterior, tree: FittedTree) -> str:
    if tree.groups is None:  # It was saved by a run whose restarts learned together.
        return f"found by {tree.restarts} of {posterior.effort.restarts} restarts"
    return f"found by {tree.groups} of {posterior.effort.groups} groups"


def _table(title: str, table: pd.DataFrame) -> str:
    table = table[table["probability"] >= 0.0005]
    width = max((len(str(label)) for label in table.index), default=0)
    rows = (
        f"  {label!s:<{width}}  {_share(probability)}{_plus_or_minus(error, '.3f')}"
        for label, probability, error in table[["probability", "error"]].itertuples()
    )
    return "\n".join([title, *rows])


def _footer(posterior: Posterior) -> list[str | None]:
    effort, verdict, lines = posterior.effort, posterior.verdict, []
    if posterior.log_evidence is not None:
        error = _plus_or_minus(posterior.log_evidence_error, ".2f")
        lines.append(f"Log evidence {posterior.log_evidence:.2f}{error}.")
    if verdict.r_hat:
        trips = "" if verdict.round_trips is None else f", {verdict.round_trips:,} round trips"
        lines.append(
            f"R-hat at most {max(verdict.r_hat.values()):.3f}, "
            f"at least {min(verdict.ess.values()):,.0f} effective draws{trips}."
        )
    if posterior.run is not None:
        ladders = f" of {effort.rungs} rungs" if effort.rungs > 1 else ""
        lines.append(
            f"{posterior.run.step:,} steps in each of {effort.restarts} restarts{ladders}: "
            f"{effort.steps:,} proposals in all. " + STOPS[effort.stopped_by]
        )
    lines.append(
        f"Device {effort.device}, {effort.back_end}: {effort.sampling_seconds:.1f} s, "
        f"after {effort.compile_seconds:.1f} s of compiling."
    )
    return [*lines, posterior.domain.leaf.note]


def _share(value: float) -> str:
    """Rounded first, so that a sum of shares that should be 1 prints as 1."""
    return _formatting.probability(round(value, 9), 3)


def _plus_or_minus(error: float | None, form: str) -> str:
    return f" +/- {error:{form}}" if error and math.isfinite(error) else ""


def _indented(tree: FittedTree) -> str:
    return textwrap.indent(tree.to_text(), "  ")


def wrapped(text: str) -> str:
    return textwrap.fill(text, _WIDTH, break_on_hyphens=False)
