"""A leaf's prediction as a formula in the user's columns and units."""

from typing import Literal, NamedTuple


class Formula(NamedTuple):
    """`exposure x inverse link(intercept + sum of slope x column)`.

    With the logit link it is the probability of the second class.
    """

    link: Literal["identity", "log", "logit"]
    intercept: float
    slopes: dict[str, float]  # by column name
    if_missing: dict[str, float]  # what stands in for each of those columns where it is missing
    exposure: str | None = None

    def __str__(self) -> str:
        text = f"{self.intercept:.4g}" + "".join(
            f" {'-' if slope < 0 else '+'} {abs(slope):.4g} * {name}"
            for name, slope in self.slopes.items()
        )
        if self.link != "identity":
            text = f"{'exp' if self.link == 'log' else 'logistic'}({text})"
        return text if self.exposure is None else f"{text} * {self.exposure}"
