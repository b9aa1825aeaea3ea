"""What the user may choose about a run."""

import time
from dataclasses import dataclass, field

from bcart_jax._model.settings import number, one_of, whole_number
from bcart_jax._sampler.adaptation import SAMPLERS

MAX_RESTARTS = 65_536


@dataclass(frozen=True)
class Settings:
    """None stands for a default that follows from the table and the device."""

    sampler: str = "tempered"
    restarts: int | None = None
    steps: int | None = None  # one chain's proposals, warm-up included
    max_time: float | None = None  # seconds, for the whole fit
    device: str | None = None
    seed: int = 0
    back_end: str = "auto"
    # An estimator makes its settings first, so reading the table counts towards `max_time`.
    started: float = field(default_factory=lambda: time.perf_counter(), compare=False)

    def __post_init__(self) -> None:
        one_of(self.sampler, [*SAMPLERS, "exact"], "sampler")
        one_of(self.back_end, ("auto", "kernel", "xla"), "back end")
        whole_number(self.seed, "The seed", 0)
        if self.restarts is not None:
            whole_number(self.restarts, "restarts", 1, MAX_RESTARTS)
        if self.steps is not None:
            whole_number(self.steps, "steps", 1, 10**15)
        if self.max_time is not None:
            number(self.max_time, "max_time", above=0)
        if self.device is not None:
            one_of(self.device, ("cpu", "gpu"), "device")
