"""The account of an effect tree."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from bcart_jax._effects.result import Effects
from bcart_jax._fitted.conditions import plain
from bcart_jax._formatting import in_full, percent
from bcart_jax._present.account import Grid, Part
from bcart_jax._present.short import ShortAccount
from bcart_jax._present.wording import Wording

_SUREST = 0.999  # No simulation can vouch for more.


class EffectAccount(ShortAccount):
    no_split = "has no subgroup"

    def __init__(self, effects: Effects, wording: Wording) -> None:
        super().__init__(effects.short.tree, short=effects.short, wording=wording)
        self.effects, self.design = effects, effects.design

    @property
    def notices(self) -> list[str]:
        return self.effects.warnings

    def _parts(self) -> Iterable[Part]:
        yield from (self.odds, self.leaves, self.whom_to_treat, self.splits, self.stability)
        yield from (self.rivals, self.assumptions)

    def _values(self) -> dict[str, Any]:
        effects, policy, gains = self.effects, self.effects.policy, self.effects.gains
        return {
            **self.design._asdict(),
            "effect": effects.overall._asdict(),
            "probability_varies": effects.probability_varies,
            "leaves": effects.leaves.reset_index().to_dict("records"),
            "policy": policy and policy._asdict(),
            "gains": None if gains is None else gains.to_dict("index"),
            "warnings": self.notices,
            **self._of_the_search(),
        }

    @property
    def measure(self) -> str:
        """What an effect is a difference in."""
        design, name = self.design, self.target
        if design.horizon is not None:
            return f"mean {name} up to {self._exactly(design.horizon)}"
        if design.event is not None:
            return f"the risk that {name} is {plain(design.event)}"
        return f"mean {name}"

    @property
    def arms(self) -> tuple[str, str]:
        """The control and the treatment. A number or a flag needs its column's name."""
        control, treated = (
            plain(arm)
            if isinstance(arm, str)
            else f"{self.wording.name(self.design.treatment)} = {arm}"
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
        chances = (
            design.propensity and f", with the chances in {self.wording.name(design.propensity)}"
        )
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
            f"than the cost, {self._exactly(policy.cost)}: {percent(share)} of "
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

    @cached_property
    def leaves(self) -> Grid:
        rows = []
        for node, leaf in self.effects.leaves.to_dict("index").items():
            cells, width = {"Subgroup": self.rule(node)}, leaf["upper"] - leaf["lower"]
            for name, arm in zip(self.arms, ("control", "treated"), strict=True):
                mean = self.in_units(leaf[f"{arm}_outcome"], width)
                cells[f"{name} (rows)"] = f"{mean} ({leaf[f'{arm}_rows']:,})"
            effect, interval = self._with_interval(leaf["value"], leaf["lower"], leaf["upper"])
            treat = {True: "yes", False: "no", None: ""}[leaf.get("treat")]
            rows.append(cells | {"Effect": effect, "90% interval": interval, "Treat": treat})
        return Grid(rows)

    @property
    def rivals(self) -> Grid:
        """None to a single leaf: a resample adds its noise to the table's, and often splits."""
        return super().rivals if self.tree.n_leaves > 1 else Grid([])

    def _exactly(self, value: float) -> str:
        return self.wording.number(self.tree.domain.target_name, value, in_full(value))

    def _with_interval(self, value: float, lower: float, upper: float) -> tuple[str, str]:
        return self.in_units(value, upper - lower), self._interval(lower, upper)
