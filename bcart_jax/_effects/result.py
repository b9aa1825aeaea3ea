"""An effect tree, with all that is known of it."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from bcart_jax._effects.policy import Policy
from bcart_jax._effects.selection import Estimate
from bcart_jax._effects.trial import Design
from bcart_jax._search.short import ShortTree


@dataclass(frozen=True, eq=False)
class Effects:
    design: Design
    short: ShortTree  # of the rows' scores
    arms: pd.DataFrame  # by leaf: each arm's rows and outcome
    overall: Estimate
    probability_varies: float  # NaN if no split was allowed
    policy: Policy | None
    gains: pd.DataFrame | None
    cautions: list[str]

    @cached_property
    def leaves(self) -> pd.DataFrame:
        own = self.short.leaves
        table = own[["rule", "rows"]].join(self.arms).join(own[["value", "lower", "upper"]])
        if self.policy is not None:
            table["treat"] = self.policy.net_benefit(table["value"].to_numpy()) > 0
        return table

    @property
    def warnings(self) -> list[str]:
        return [*self.cautions, *self.short.warnings]
