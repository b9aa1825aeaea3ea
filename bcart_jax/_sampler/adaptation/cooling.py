"""Single chains cool over the first half of each round of warm-up."""

import math
from dataclasses import replace

import numpy as np

from bcart_jax._sampler.adaptation.base import Adaptation
from bcart_jax._sampler.groups import plan
from bcart_jax._sampler.groups.group import Group
from bcart_jax._sampler.groups.rounds import ends_round, round_of
from bcart_jax._sampler.kernels.annealing import Annealing

_ANNEALED_SHARE = 1 / 8  # of a default run


class CoolingSchedule(Adaptation):
    def adapt(self, group: Group) -> Group:
        enough = _ANNEALED_SHARE * plan.default_steps_per_restart(self.problem)
        return replace(group, settled=group.step >= enough) if ends_round(group.step) else group

    def is_annealing(self, group: Group) -> bool:
        return not group.settled and group.step < sum(round_of(group.step)) // 2

    def kernel(self, group: Group) -> Annealing:
        start, end = round_of(group.step)
        rate = math.log1p(plan.table_rows(self.problem) / 4) / ((end - start) // 2)
        return Annealing(np.int64(0 if group.settled else (start + end) // 2), np.float64(rate))
