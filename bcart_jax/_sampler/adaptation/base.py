"""What an adaptation is: from one group's draws to one kernel's parameters."""

from abc import ABC, abstractmethod
from typing import ClassVar

from bcart_jax._model.problem import Problem
from bcart_jax._sampler.groups.group import Group
from bcart_jax._sampler.kernels.base import Kernel


class Adaptation(ABC):
    """It keeps nothing of a group, so one serves them all. What it learns goes into the group."""

    # Its arrays in `Group.learned`, as (key, dtype, axes). Files keep and check them.
    learns: ClassVar[tuple[tuple[str, str, str], ...]] = ()
    usual_steps: ClassVar[int | None] = None  # of a run, where the method prescribes them

    def __init__(self, problem: Problem, steps: int | None = None) -> None:
        self.problem, self.steps = problem, steps

    def start(self, group: Group) -> Group:
        """Before the first step."""
        return group

    def adapt(self, group: Group) -> Group:
        """At the end of each segment."""
        return group

    def is_annealing(self, group: Group) -> bool:
        """Whether the coming segment's draws are at another temperature than the posterior's."""
        return False

    def is_on(self, group: Group) -> bool:
        """Whether its kernel acts in the coming segment."""
        return True

    @abstractmethod
    def kernel(self, group: Group) -> Kernel:
        """For the segment that holds the group's step."""
