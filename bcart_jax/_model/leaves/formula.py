"""A leaf's prediction as a formula in the user's columns and units."""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

from bcart_jax._formatting import as_variable, in_full, rounded_within

LARGEST_LINK = 300.0  # whose exponential, times any exposure, is still finite
_ROUNDING = 1e-3  # What rounding one coefficient may cost, as a share of the largest term's spread.


def _as_term(name: str) -> str:
    """A soft tree's indicators, such as [site = A], bring their own brackets."""
    return name if name.startswith("[") and name.endswith("]") else as_variable(name)


class Formula(NamedTuple):
    """`exposure x inverse link(intercept + sum of slope x column)`.

    With the logit link it is the probability of the second class. A `baseline` column goes
    through the link, and is added to the intercept.
    """

    link: Literal["identity", "log", "logit"]
    intercept: float
    slopes: dict[str, float]  # by column name
    if_missing: dict[str, float]  # what stands in for each of those columns where it is missing
    exposure: str | None = None
    baseline: str | None = None
    baseline_class: int = 1  # the class whose probability that is, under the logit link

    def rounded(self, scales: Mapping[str, float]) -> "Formula":
        """With as few digits as keep its value, for columns of those standard deviations.

        A column that lies far from 0, such as a year, needs more of them.
        """
        spread = max((abs(slope) * scales[name] for name, slope in self.slopes.items()), default=0)
        error = _ROUNDING * (spread or abs(self.intercept))
        slopes = {
            name: rounded_within(slope, error / (abs(self.if_missing[name]) + scales[name]))
            for name, slope in self.slopes.items()
        }
        return self._replace(intercept=rounded_within(self.intercept, error), slopes=slopes)

    def __str__(self) -> str:
        if self.baseline is not None and self.link == "logit":
            factor = math.exp(self.intercept if self.baseline_class else -self.intercept)
            return f"{factor:.3g} * the odds of {as_variable(self.baseline)}"
        if self.baseline is not None:
            sign = "-" if self.intercept < 0 else "+"
            return f"{as_variable(self.baseline)} {sign} {in_full(abs(self.intercept))}"
        text = in_full(self.intercept) + "".join(
            f" {'-' if slope < 0 else '+'} {in_full(abs(slope))} * {_as_term(name)}"
            for name, slope in self.slopes.items()
        )
        if self.link != "identity":
            text = f"{'exp' if self.link == 'log' else 'logistic'}({text})"
        return text if self.exposure is None else f"{text} * {as_variable(self.exposure)}"
