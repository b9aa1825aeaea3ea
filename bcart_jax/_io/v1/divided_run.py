"""A run that began in format 1, and whose early draws do not come from independent groups."""

from dataclasses import dataclass

from bcart_jax._sampler.run import Run


@dataclass(frozen=True, eq=False)
class DividedRun(Run):
    shared_until: int = 0  # the step at which it was divided into groups

    @property
    def warm_up(self) -> int:
        return max(super().warm_up, self.shared_until * (self.step > self.shared_until))

    @property
    def flaw(self) -> tuple[str, str] | None:
        if self.step >= 2 * self.shared_until:
            return None
        return (
            "The run comes from a file of format 1, in which its restarts learned together.",
            f"Run it on to {2 * self.shared_until:,} steps, so that those draws are warm-up.",
        )
