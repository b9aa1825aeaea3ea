"""The 1998 paper's settings for its algorithm. Nothing is learned."""

from dataclasses import replace

import numpy as np

from bcart_jax._sampler.adaptation.base import Adaptation
from bcart_jax._sampler.groups.group import Group
from bcart_jax._sampler.kernels.dms1998 import Dms1998

_STEPS = 50_000
_BURN_IN = 10_000


class PaperSettings(Adaptation):
    usual_steps = _STEPS

    def start(self, group: Group) -> Group:
        """Burn-in is the paper's, or a quarter of a shorter run."""
        return replace(group, warm_up=min(_BURN_IN, (self.steps or _STEPS) // 4), settled=True)

    def is_annealing(self, group: Group) -> bool:
        return group.step < group.warm_up // 2

    def kernel(self, group: Group) -> Dms1998:
        leaf, prior = self.problem.model.leaf, self.problem.prior["kind"]
        if prior != "poisson" or (plug_in := leaf.plugged_in()) is None:
            raise ValueError(
                'The sampler "dms1998" needs the poisson prior and normal or categorical leaves, '
                f'not the {prior} prior and {leaf.kind} leaves. Use the sampler "tempered".'
            )
        return Dms1998(plug_in, np.int64(group.warm_up // 2))
