"""The account of a posterior."""

import math
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import pandas as pd

from bcart_jax._fitted import FittedTree
from bcart_jax._formatting import leaves_in_words, probability
from bcart_jax._present.account import Account, Grid, Part, Rules, Share
from bcart_jax._sampler.posterior import Posterior
from bcart_jax._summaries.rivals import Difference, differences, distinct_rivals
from bcart_jax._tree.arrays import MAX_DEPTH, MAX_LEAVES

UNDER_THE_MODEL = (
    "The posterior over trees. Its probabilities hold under the model, which is a tree."
)
STOPS = {
    "converged": "Stopped on converging.",
    "budget": "Stopped at the default budget.",
    "futility": "Stopped early: it could not converge within the default budget, and its trees "
    "had stopped improving.",
    "steps": "Stopped at the steps asked for.",
    "time": "Stopped at the time limit.",
    "interrupt": "Interrupted: these are the draws so far.",
    "exact": "",
}
_PRESSING = 0.05
_RIVALS = 3
_LONGEST_RIVAL = 8  # leaves, for a rival to be printed in full
_LISTED = 8


class ToldPosterior(Account, Posterior):
    """Printing it gives a summary. Tables have a `probability` and its Monte Carlo `error`."""

    @property
    def headline(self) -> str:
        return self.verdict.headline

    @property
    def notices(self) -> list[str]:
        """Without the advice, whose time no two runs share."""
        unconverged = " ".join([self.headline, *self.verdict.reasons])
        return [unconverged] * (not self.verdict.converged) + limits_pressed(self)

    @property
    def warnings(self) -> list[str]:
        """The notices, with advice."""
        return [str(self.timed_verdict)] * (not self.verdict.converged) + limits_pressed(self)

    def _parts(self) -> Iterable[Part | None]:
        modal = self.modal_tree
        found = "Most probable tree" if self.verdict.converged else "Best tree found"
        yield " ".join(self.timed_verdict.advice)
        yield self.domain.directions_in_words
        yield Rules(modal, title=f"{found}: {_standing(self, modal)}")
        for rank, (rival, change) in enumerate(rivals_of(self, _RIVALS), start=1):
            title = f"Rival {rank}: {_standing(self, rival)}. It {change}."
            yield Rules(rival, title=title) if rival.n_leaves <= _LONGEST_RIVAL else title
        yield shares("Number of leaves", self.leaves)
        yield shares("Column at the root", self.root)
        yield shares("Column used anywhere", self.inclusion)
        yield " ".join(_footer(self))
        yield self.domain.leaf.note

    def _values(self) -> dict[str, Any]:
        effort, note = self.effort, self.domain.leaf.note
        tables = {"leaves": self.leaves, "root": self.root, "inclusion": self.inclusion}
        evidence = {name: getattr(self, name) for name in ("log_evidence", "log_evidence_error")}
        return {
            "sampler": self.sampler,
            "converged": self.verdict.converged,
            **{name: dict(table["probability"].items()) for name, table in tables.items()},
            "errors": {name: dict(table["error"].items()) for name, table in tables.items()},
            **(evidence if self.log_evidence is not None else {}),
            "modal_tree": _tree_summary(self.modal_tree),
            "nearest_tree": _tree_summary(self.nearest_tree),
            "top_trees": [_tree_summary(tree) for tree in self.top_trees],
            "modal_tree_by_leaves": {
                size: _tree_summary(tree) for size, tree in self.modal_tree_by_leaves.items()
            },
            "best_fit_by_leaves": {size: t.loss for size, t in self.best_fit_by_leaves.items()},
            "verdict": asdict(self.verdict),
            **({"note": note} if note else {}),
            **{name: value for name, value in asdict(effort).items() if "seconds" not in name},
            "seconds": {"compile": effort.compile_seconds, "sampling": effort.sampling_seconds},
        }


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
    found = distinct_rivals(problem, trees, most)
    return list(zip(found, differences(problem, trees[0], found), strict=True))


def _tree_summary(tree: FittedTree) -> dict[str, Any]:
    return tree.summary() | {"error": tree.error, "restarts": tree.restarts, "groups": tree.groups}


def _standing(posterior: Posterior, tree: FittedTree) -> str:
    parts = [leaves_in_words(tree.n_leaves)]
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


def shares(name: str, table: pd.DataFrame) -> Grid:
    """The likeliest few. Leaf counts stand in their own order."""
    table = table[table["probability"] >= 0.0005].nlargest(_LISTED, "probability")
    table = table.sort_index() if table.index.dtype.kind == "i" else table
    return Grid(
        [
            {
                name: str(label),
                "Probability": Share.of(share, _share(share) + _plus_or_minus(error, ".3f")),
            }
            for label, share, error in table[["probability", "error"]].itertuples()
        ]
    )


def _footer(posterior: Posterior) -> list[str]:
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
    return lines


def _share(value: float) -> str:
    """Rounded first, so that a sum of shares that should be 1 prints as 1."""
    return probability(round(value, 9), 3)


def _plus_or_minus(error: float | None, form: str) -> str:
    return f" +/- {error:{form}}" if error and math.isfinite(error) else ""
