"""An effect tree in words, and in plain values."""

import math
from typing import Any

from bcart_jax._effects.result import Effects
from bcart_jax._fitted.conditions import plain
from bcart_jax._formatting import in_full
from bcart_jax._present.markup import by_node, percent
from bcart_jax._present.posterior import for_json, wrapped
from bcart_jax._present.short import aligned, to_the_width

Rows = list[tuple[str, ...]]  # a heading, and then the rows of a table; or nothing to show
_RIVALS = 3
_SUREST = 0.999  # No simulation can vouch for more.


class InWords:
    """The first four methods give the table's own terms, and a report has its reader's."""

    def __init__(self, effects: Effects) -> None:
        self.effects, self.design, self.short = effects, effects.design, effects.short

    def name(self, column: str) -> str:
        return plain(column)

    def amount(self, value: float, usual: str) -> str:
        return usual

    def rule(self, node: int) -> str:
        return self.short.tree.rule_of(node)

    def split(self, node: int) -> str:
        return str(self.short.splits["rule"][node])

    @property
    def measure(self) -> str:
        """What an effect is a difference in."""
        design, name = self.design, self.name(self.short.tree.domain.target_name)
        if design.horizon is not None:
            return f"mean {name} up to {self.amount(design.horizon, in_full(design.horizon))}"
        if design.event is not None:
            return f"the risk that {name} is {plain(design.event)}"
        return f"mean {name}"

    @property
    def arms(self) -> tuple[str, str]:
        """The control and the treatment. A number or a flag needs its column's name."""
        control, treated = (
            plain(arm) if isinstance(arm, str) else f"{self.name(self.design.treatment)} = {arm}"
            for arm in (self.design.control, self.design.treated)
        )
        return control, treated

    @property
    def headline(self) -> str:
        size, (control, treated) = self.short.n_leaves, self.arms
        found = f"The data support {size} subgroups" if size > 1 else "The data support no subgroup"
        value, interval = self._with_interval(*self.effects.overall)
        return (
            f"{found}. Overall, {treated} changes {self.measure} by {value} against {control} "
            f"(90% interval {interval})."
        )

    @property
    def odds(self) -> str:
        if math.isnan(probability := self.effects.probability_varies):
            return "No split was allowed, so nothing is known of whether the effect varies."
        return (
            "The probability that the effect varies with these columns is "
            f"{percent(min(probability, _SUREST))}, from even odds before the data. Subgroups are "
            "shown from 75%."
        )

    @property
    def assumptions(self) -> str:
        design = self.design
        chances = design.propensity and f", with the chances in {self.name(design.propensity)}"
        said = [f"The treatment is assumed to be randomised{chances or ''}."]
        if design.horizon is not None:
            said.append("Censoring is assumed to depend on the arm alone.")
        said.append("Effects are adjusted for the other columns, and the arms' outcomes are not.")
        if self.short.n_leaves > 1:
            said.append("Each subgroup's effect and interval allow for its having been selected.")
        return " ".join(said)

    @property
    def whom_to_treat(self) -> str:
        policy, gains, leaves = self.effects.policy, self.effects.gains, self.effects.leaves
        if policy is None or gains is None:
            return ""
        share = leaves["rows"][leaves["treat"]].sum() / leaves["rows"].sum()
        said = (
            f"Treat where {self.measure} {'rises' if policy.higher_is_better else 'falls'} by more "
            f"than the cost, {self.amount(policy.cost, in_full(policy.cost))}: {percent(share)} of "
            "the rows."
        )
        if gains.isna().any(axis=None):
            return said
        over_all, over_none = (self._with_interval(*gain) for gain in gains.to_numpy())
        return (
            f"{said} On held-out rows, a rule found in this way gains {over_all[0]} a row over "
            f"treating all (90% interval {over_all[1]}), and {over_none[0]} over treating none "
            f"({over_none[1]})."
        )

    @property
    def leaves(self) -> Rows:
        arms = [f"{arm} (rows)" for arm in self.arms]
        rows: Rows = [("Subgroup", *arms, "Effect", "90% interval", "Treat")]
        for node, leaf in self.effects.leaves.to_dict("index").items():
            width, outcomes = leaf["upper"] - leaf["lower"], []
            for arm in "control", "treated":
                mean, count = leaf[f"{arm}_outcome"], leaf[f"{arm}_rows"]
                outcomes.append(f"{self.amount(mean, to_the_width(mean, width))} ({count:,})")
            effect = self._with_interval(leaf["value"], leaf["lower"], leaf["upper"])
            treat = {True: "yes", False: "no", None: ""}[leaf.get("treat")]
            rows.append((self.rule(node), *outcomes, *effect, treat))
        return rows

    @property
    def stability(self) -> str:
        return bool(self.splits) * (
            f"Stability is the share of {self.short.resamples} resamples of the rows whose own "
            "tree makes that split too. Nine in ten of those cut in the range shown."
        )

    @property
    def splits(self) -> Rows:
        if self.short.n_leaves == 1 or not self.short.resamples:
            return []
        rows: Rows = [("Split", "Stability", "Cut", "Twins")]
        for node, split in by_node(self.short.splits, "stability").items():
            twins = ", ".join(map(self.name, split["twins"]))
            rows.append((self.split(node), percent(split["support"]), split["cuts"], twins))
        return rows

    @property
    def rivals(self) -> Rows:
        """None to a single leaf: a resample adds its noise to the table's, and often splits."""
        if self.short.n_leaves == 1 or not self.short.rivals:
            return []
        rows: Rows = [("A resample's tree", "Share"), ("is like this", percent(self.short.share))]
        for tree, share, _, difference in self.short.rivals[:_RIVALS]:
            rows.append((difference if tree.n_leaves > 1 else "has no subgroup", percent(share)))
        return rows

    def __str__(self) -> str:
        parts: list[str | Rows] = [self.leaves, self.whom_to_treat, self.splits, self.stability]
        parts += self.rivals, self.assumptions, *self.effects.warnings
        shown = (
            wrapped(part) if isinstance(part, str) else aligned(part) for part in parts if part
        )
        return "\n\n".join([f"{self.headline}\n{wrapped(self.odds)}", *shown])

    def _with_interval(self, value: float, lower: float, upper: float) -> tuple[str, str]:
        own, start, end = (
            self.amount(each, to_the_width(each, upper - lower)) for each in (value, lower, upper)
        )
        return own, f"{start} to {end}"


def as_summary(effects: Effects) -> dict[str, Any]:
    short, policy, gains = effects.short.summary(), effects.policy, effects.gains
    summary = effects.design._asdict() | {
        "effect": effects.overall._asdict(),
        "probability_varies": effects.probability_varies,
        "leaves": effects.leaves.reset_index().to_dict("records"),
        "policy": policy and policy._asdict(),
        "gains": None if gains is None else gains.to_dict("index"),
        "warnings": effects.warnings,
    }
    kept = "tree", "settled", "resamples", "splits", "share", "rivals"
    return for_json(summary) | {key: short[key] for key in kept}
