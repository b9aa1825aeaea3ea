"""The account of an effect tree, and of how it held on new rows."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bcart_jax._effects.arms import ASK_DIRECTION
from bcart_jax._effects.result import Effects, Replication
from bcart_jax._effects.selection import Estimate
from bcart_jax._fitted.conditions import plain
from bcart_jax._formatting import in_full, percent, quantity
from bcart_jax._present import edits
from bcart_jax._present.account import Account, Grid, Part, Share
from bcart_jax._present.short import ShortAccount
from bcart_jax._present.wording import Wording

_SUREST = 0.999  # No simulation can vouch for more.
_COLUMNS_SHOWN = 8


class EffectAccount(ShortAccount):
    no_split = "has no subgroup"

    def __init__(self, effects: Effects, wording: Wording) -> None:
        super().__init__(effects.short.tree, short=effects.short, wording=wording)
        self.effects, self.design = effects, effects.design

    @property
    def notices(self) -> list[str]:
        return [*self.effects.warnings, *edits.notices(self.short)]

    def _parts(self) -> Iterable[Part]:
        yield from (self.sensitivity, self.odds, self.leaves, self.best_arms, self.whom_to_treat)
        yield from (self.splits, self.stability, self.rivals, self.overlap, self.balance)
        yield from (self.record, self.no_gain * bool(self.short.edits), self.assumptions)

    def _values(self) -> dict[str, Any]:
        effects, policy = self.effects, self.effects.policy
        terms = policy._asdict() if policy else {}
        values = {
            **self.design_values,
            "effect": self.as_dicts(effects.overall),
            "probability_varies": effects.probability_varies,
            "leaves": effects.leaves.reset_index().to_dict("records"),
            "policy": policy and {"cost": self.by_arm(terms.pop("costs")), **terms},
            "gains": _by_index(effects.gains),
            "gain_curve": _by_index(effects.gain_curve),
            "warnings": self.notices,
            **self._of_the_search(),
        }
        if (found := effects.confounding) is not None:
            values["sensitivity"] = self.as_dicts(found.strengths, ("effect", "interval"))
            values |= {"overlap": _by_index(found.overlap), "balance": _by_index(found.balance)}
        return values

    @property
    def design_values(self) -> dict[str, Any]:
        treated = self.design.treated
        return self.design._asdict() | {"treated": list(treated) if treated[1:] else treated[0]}

    def by_arm(self, values: Any) -> Any:
        """One treatment's stands by itself."""
        return dict(zip(self.design.treated, values, strict=True)) if values[1:] else values[0]

    def as_dicts(self, by_arm: np.ndarray, names: tuple[str, ...] = Estimate._fields) -> Any:
        return self.by_arm([dict(zip(names, own, strict=True)) for own in by_arm.tolist()])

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
    def arms(self) -> list[str]:
        """The control and the treatments. A number or a flag needs its column's name."""
        name = self.wording.name(self.design.treatment)
        return [
            plain(arm) if isinstance(arm, str) else f"{name} = {arm}" for arm in self.design.arms
        ]

    @property
    def question(self) -> str:
        treated = self.arms[1:]
        return "Which arm works for whom?" if treated[1:] else f"For whom does {treated[0]} work?"

    @property
    def headline(self) -> str:
        size = self.short.tree.n_leaves
        found = f"The data support {size} subgroups" if size > 1 else "The data support no subgroup"
        if self.short.edits:
            found = f"The tree was edited, to {f'{size} subgroups' if size > 1 else 'no subgroup'}"
        assumed = (not self.design.randomised) * (
            "The treatment was not randomised, and it is assumed that nothing hidden confounds it. "
        )
        return f"{assumed}{found}. Overall, {self.changes(self.effects.overall)}."

    def changes(self, overall: np.ndarray) -> str:
        (control, first, *others), found = self.arms, [self.with_interval(*own) for own in overall]
        value, interval = found[0]
        said = (
            f"{first} changes {self.measure} by {value} against {control} (90% interval {interval})"
        )
        rest = [f"{arm} by {own[0]} ({own[1]})" for arm, own in zip(others, found[1:], strict=True)]
        return ", and ".join([", ".join([said, *rest[:-1]]), *rest[-1:]])

    @property
    def sensitivity(self) -> str:
        if (found := self.effects.confounding) is None:
            return ""
        needed = []
        for arm, (whole, part) in zip(self.arms[1:], found.strengths, strict=True):
            near = f"{percent(part)} to bring its interval to 0" if part else "its interval holds 0"
            needed.append(f"{percent(whole)} for {arm} ({near})")
        return (
            "To explain away the overall effect, a hidden confounder would have to account for "
            "this share of what the columns leave unexplained, both of the outcome and of who was "
            f"treated: {'; '.join(needed)}."
        )

    @property
    def odds(self) -> str:
        if math.isnan(probability := self.effects.probability_varies):
            return "No split was allowed, so nothing is known of whether the effect varies."
        shown = "The search shows subgroups from 75%."
        if probability >= 0.75 and self.short.found.n_leaves == 1:
            shown = "No one split is clear enough to show."
        return (
            "The probability that the effect varies with these columns is "
            f"{percent(min(probability, _SUREST))}, from even odds before the data. {shown}"
        )

    @property
    def _what_stability_is(self) -> str:
        cuts = " Of the resamples that make it too, nine in ten cut within the likely range."
        return (
            "Stability is the probability that the effect really differs by that column there, "
            f"and not by another or none.{cuts * bool(self.short.resamples)}"
        )

    @property
    def assumptions(self) -> str:
        design = self.design
        given = (
            design.propensity and f", with the chances in {self.wording.name(design.propensity)}"
        )
        said = [f"The treatment is assumed to be randomised{given or ''}."]
        if not design.randomised:
            said = [
                "The columns are assumed to hold every common cause of the treatment and the "
                f"outcome, and nothing that the treatment changed{given or ''}."
            ]
        if design.horizon is not None:
            said.append("Censoring is assumed to depend on the arm alone.")
        adjusted = "are not" if design.randomised else "are weighted by their chances"
        said.append(
            f"Effects are adjusted for the other columns, and the arms' outcomes {adjusted}."
        )
        if self.short.tree.n_leaves > 1:
            said.append("Each subgroup's effect and interval allow for its having been selected.")
        return " ".join(said)

    @property
    def best_arms(self) -> str:
        """What that column of a table of several arms means."""
        if len(self.arms) == 2:
            return ""
        if (higher := self.design.higher_is_better) is None:
            return f"No arm is called best, since either way could be better. {ASK_DIRECTION}."
        net = ", net of its cost" * (self.effects.policy is not None)
        agree = " Beside it is the share of the resamples that agree." * bool(self.short.resamples)
        end = "highest" if higher else "lowest"
        return f"The best arm is that in which {self.measure} is {end}{net}.{agree}"

    @property
    def whom_to_treat(self) -> str:
        policy, rule, sizes = self.effects.policy, self.effects.rule, self.effects.sizes
        if policy is None or rule is None:
            return ""
        costs = [self._exactly(cost) for cost in policy.costs]
        if len(set(costs)) > 1:
            costs = [", ".join(map(" for ".join, zip(costs, self.arms[1:], strict=True)))]
        said = (
            f"Treat where {self.measure} {'rises' if policy.higher_is_better else 'falls'} by more "
            f"than the cost, {costs[0]}"
        )
        if policy.budget is not None:
            said += f", the largest gains first, up to the budget of {percent(policy.budget)}"
        said += f": {percent(rule.shares @ sizes / sizes.sum())} of the rows."
        if self.effects.gains is None or self.effects.gains.isna().any(axis=None):
            return said
        return f"{said} On held-out rows, a rule found in this way {self.gain(self.effects.gains)}."

    def gain(self, gains: pd.DataFrame) -> str:
        over_all, over_none = (self.with_interval(*gain) for gain in gains.to_numpy())
        others = "all" if gains.index[0] == "all" else "the budget's share by lot"
        others += " with the best single treatment" * (len(self.arms) > 2)
        return (
            f"gains {over_all[0]} a row over treating {others} (90% interval {over_all[1]}), and "
            f"{over_none[0]} over treating none ({over_none[1]})"
        )

    @cached_property
    def leaves(self) -> Grid:
        """With several treatments, each arm has a line."""
        effects, rows = self.effects, []
        for leaf, node in enumerate(effects.leaves.index):
            width = float(np.min(np.diff(effects.estimates[leaf, :, 1:])))
            arms = [
                f"{self.in_units(mean, width)} ({count:,})"
                for mean, count in zip(effects.outcomes[leaf], effects.rows[leaf], strict=True)
            ]
            found = [
                dict(zip(("Effect", "90% interval"), self.with_interval(*own), strict=True))
                for own in effects.estimates[leaf]
            ]
            first = {"Subgroup": self.rule(node), "Leaf": str(node)}
            if len(arms) == 2:
                named = {f"{name} (rows)": own for name, own in zip(self.arms, arms, strict=True)}
                rows.append(first | named | found[0] | self._treat(leaf))
                continue
            for arm, cells in enumerate([dict.fromkeys(found[0], ""), *found]):
                line: dict[str, Any] = dict.fromkeys(first, "") if arm else first
                line |= {"Arm": self.arms[arm], "Outcome (rows)": arms[arm]} | cells
                if effects.rule is not None and effects.rule.arms[leaf] == arm:
                    share = effects.agreement[leaf]
                    line["Best"] = "yes" if np.isnan(share) else Share.of(share)
                    line |= self._treat(leaf)
                rows.append(line)
        return Grid(rows)

    def _treat(self, leaf: int) -> dict[str, str]:
        if self.effects.policy is None or self.effects.rule is None:
            return {}
        share = self.effects.rule.shares[leaf]
        return {"Treat": {0: "no", 1: "yes"}.get(share, f"{percent(share)}, by lot")}

    @property
    def overlap(self) -> Grid:
        if (found := self.effects.confounding) is None:
            return Grid([])
        rows = [
            {"Arm": name, "Rows": quantity(own.rows), "Worth": f"{own.effective_rows:,.0f}"}
            | {"Least": percent(own.least)}
            | {"Nine in ten": f"{percent(own.low)} to {percent(own.high)}"}
            for name, own in zip(self.arms, found.overlap.itertuples(), strict=True)
        ]
        return Grid(rows, "Overlap: what each arm's rows are worth once weighted, and its chance")

    @property
    def balance(self) -> Grid:
        if (found := self.effects.confounding) is None:
            return Grid([])
        worst = found.balance.loc[found.balance.max(axis=1).nlargest(_COLUMNS_SHOWN).index]
        rows = [
            {"Column": self.wording.name(name), "As found": f"{was:.2f}", "Weighted": f"{now:.2f}"}
            for name, was, now in worst.itertuples()
        ]
        return Grid(rows, "Balance: the arms' largest differences, in standard deviations")

    @property
    def rivals(self) -> Grid:
        """None to a single leaf: a resample adds its noise to the table's, and often splits."""
        return super().rivals if self.tree.n_leaves > 1 else Grid([])

    @property
    def replication(self) -> "ToldReplication | None":
        return self.effects.validation and ToldReplication(self, self.effects.validation)

    def _exactly(self, value: float) -> str:
        return self.wording.number(
            self.tree.domain.target_name, value, in_full(float(f"{value:.14g}"))
        )

    def with_interval(self, value: float, lower: float, upper: float) -> tuple[str, str]:
        if math.isnan(value):
            return "too few rows", ""
        return self.in_units(value, upper - lower), self._interval(lower, upper)


class ToldReplication(Account):
    """What `EffectTree.validate` found: `leaves`, `effect`, `slope` and `gains`."""

    def __init__(self, fit: EffectAccount, found: Replication) -> None:
        self._fit, self._found, self.slope, self.gains = fit, found, found.slope, found.gains
        effects = fit.effects
        self.effect = effects.told(found.overall)
        fitted = {
            f"fitted{s}": effects.estimates[:, at, 0] for at, s in enumerate(effects.suffixes)
        }
        self.leaves = effects.leaves[["rule"]].assign(
            rows=found.rows.sum(axis=1), **fitted, **effects.by_treatment(found.estimates)
        )

    @property
    def headline(self) -> str:
        return f"On {self._found.rows.sum():,} new rows, {self._fit.changes(self._found.overall)}."

    @property
    def notices(self) -> list[str]:
        return self._found.cautions

    @property
    def findings(self) -> str:
        said, (value, lower, upper) = [], self.slope
        if not math.isnan(value):
            verdict = "hold up" if lower > 0 else "are not confirmed"
            said.append(
                f"The subgroups {verdict}: these rows show {value:z.2f} times the fitted "
                f"differences between them (90% interval {lower:z.2f} to {upper:z.2f})."
            )
        if self.gains is not None:
            said.append(f"Here the rule {self._fit.gain(self.gains)}.")
        return " ".join(said)

    @property
    def table(self) -> Grid:
        fit, found, rows = self._fit, self._found, []
        for leaf, node in enumerate(self.leaves.index if len(self.leaves) > 1 else ()):
            for arm, name in enumerate(fit.arms[1:]):
                value, interval = fit.with_interval(*found.estimates[leaf, arm])
                rows.append(
                    {"Subgroup": fit.rule(node) * (arm == 0), "Arm": name * (len(fit.arms) > 2)}
                    | {"Rows": f"{found.rows[leaf].sum():,}" * (arm == 0)}
                    | {"Fitted": fit.with_interval(*fit.effects.estimates[leaf, arm])[0]}
                    | {"On new rows": value, "90% interval": interval}
                )
        return Grid(rows)

    def _parts(self) -> Iterable[Part]:
        return self.findings, self.table

    def _values(self) -> dict[str, Any]:
        return {
            "effect": self._fit.as_dicts(self._found.overall),
            "slope": self.slope._asdict(),
            "leaves": self.leaves.reset_index().to_dict("records"),
            "gains": _by_index(self.gains),
        }


def _by_index(table: pd.DataFrame | None) -> Any:
    return None if table is None else table.to_dict("index")
