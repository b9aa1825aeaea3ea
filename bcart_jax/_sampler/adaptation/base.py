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
    starts_late: ClassVar[bool] = False  # A group has those arrays only once its kernel is on.
    usual_steps: ClassVar[int | None] = None  # of a run, where the method prescribes them

    def __init__(self, problem: Problem, steps: int | None = None, is_on_cpp: bool = False) -> None:
        """`is_on_cpp` is whether the chains run in the C++ kernel."""
        self.problem, self.steps, self.is_on_cpp = problem, steps, is_on_cpp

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

    def steps_to_adapt(self, group: Group) -> int:
        """The local steps that `adapt` makes, or work that takes as long."""
        return 0

    def extra_steps(self, group: Group) -> float:
        """The local steps that it and its kernel make, while each chain makes one of its own."""
        return 0.0

    @abstractmethod
    def kernel(self, group: Group) -> Kernel:
        """For the segment that holds the group's step."""
