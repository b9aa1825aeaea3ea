"""An effect tree, with all that is known of it."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bcart_jax._effects.confounding import Confounding
from bcart_jax._effects.cross_fitting import Floats
from bcart_jax._effects.policy import Policy, Rule
from bcart_jax._effects.rules import EffectRules
from bcart_jax._effects.selection import Estimate
from bcart_jax._effects.trial import Comparison
from bcart_jax._fitted import FittedTree
from bcart_jax._model.leaves.effect import ROWS
from bcart_jax._search.short import ShortTree


class Replication(NamedTuple):
    """What new rows show in the tree's leaves. The arrays are as in `Effects`."""

    rows: NDArray[np.int64]
    estimates: Floats
    overall: Floats
    slope: Estimate  # the share of the fitted differences between leaves that they show
    gains: pd.DataFrame | None
    cautions: list[str]


@dataclass(frozen=True, eq=False)
class Effects:
    design: Comparison
    short: ShortTree  # of the rows' scores
    rows: NDArray[np.int64]  # [leaf, arm]
    outcomes: Floats  # [leaf, arm]
    estimates: Floats  # [leaf, treatment, 3]: the effect and its interval
    overall: Floats  # [treatment, 3]
    agreement: Floats  # by leaf: the share of the resamples with the same best arm
    probability_varies: float  # NaN if no split was allowed
    policy: Policy | None
    gains: pd.DataFrame | None
    gain_curve: pd.DataFrame | None
    cautions: list[str]
    unknown: FittedTree | None  # It predicts over a half where no effect is known.
    confounding: Confounding | None
    validation: Replication | None = None

    @property
    def sizes(self) -> Floats:
        return self.short.tree.sums[ROWS, : self.short.tree.n_leaves]

    @cached_property
    def rule(self) -> Rule | None:
        """None if it is not known which way is better."""
        policy = deciding(self.design, self.policy)
        return policy and policy.rule(self.estimates[..., 0].T, self.sizes)

    @cached_property
    def leaves(self) -> pd.DataFrame:
        table: dict[str, Any] = {"control_rows": self.rows[:, 0]}
        table["control_outcome"] = self.outcomes[:, 0]
        for place, suffix in enumerate(self.suffixes, 1):
            table[f"treated_rows{suffix}"] = self.rows[:, place]
            table[f"treated_outcome{suffix}"] = self.outcomes[:, place]
        table |= self.by_treatment(self.estimates)
        if self.rule is not None:
            table |= {"best_arm": self.labels[self.rule.arms], "agreement": self.agreement}
        return self.short.leaves[["rule", "rows"]].assign(**table, **self._whom_to_treat)

    @cached_property
    def tree(self) -> EffectRules:
        outputs = self.by_treatment(self.estimates, "effect")
        if self.rule is not None and len(self.suffixes) > 1:
            outputs["chosen_arm"] = self.labels[self.rule.arms * (self.rule.shares > 0)]
        own = {each.name: getattr(self.short.tree, each.name) for each in fields(FittedTree)}
        return EffectRules(**own, outputs=outputs | self._whom_to_treat, unknown=self.unknown)

    @property
    def suffixes(self) -> list[str]:
        """Of each treatment's columns."""
        treated = self.design.treated
        return [f"_{arm}" for arm in treated] if len(treated) > 1 else [""]

    @property
    def labels(self) -> NDArray[np.object_]:
        return np.array(self.design.arms, object)

    def by_treatment(self, estimates: Floats, value: str = "value") -> dict[str, Any]:
        return {
            name + suffix: estimates[:, place, part]
            for place, suffix in enumerate(self.suffixes)
            for part, name in enumerate((value, "lower", "upper"))
        }

    def told(self, overall: Floats) -> Estimate | pd.DataFrame:
        """As a user gets them: a table only if there are several treatments."""
        if len(overall) == 1:
            return Estimate(*overall[0].tolist())
        return pd.DataFrame(overall, pd.Index(self.design.treated, name="arm"), Estimate._fields)

    @property
    def warnings(self) -> list[str]:
        return [*self.cautions, *self.short.warnings]

    @property
    def _whom_to_treat(self) -> dict[str, Any]:
        if self.policy is None or self.rule is None:
            return {}
        shares = {} if self.policy.budget is None else {"share": self.rule.shares}
        return {"treat": self.rule.shares == 1, **shares}


def deciding(design: Comparison, policy: Policy | None) -> Policy | None:
    """Without a cost, the best arm is that with the best outcome."""
    if policy is not None or design.higher_is_better is None:
        return policy
    return Policy((0.0,) * len(design.treated), design.higher_is_better)
