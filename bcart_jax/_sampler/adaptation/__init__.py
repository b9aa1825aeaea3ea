"""Adaptations, and the samplers that they make up. Kernels act in the order listed."""

from typing import NamedTuple

from bcart_jax._sampler.adaptation.base import Adaptation
from bcart_jax._sampler.adaptation.cooling import CoolingSchedule
from bcart_jax._sampler.adaptation.dms1998 import PaperSettings
from bcart_jax._sampler.adaptation.graph import GraphAdaptation
from bcart_jax._sampler.adaptation.ladder import LadderAdaptation
from bcart_jax._sampler.adaptation.rules import RuleAdaptation
from bcart_jax._sampler.adaptation.trees import TreeAdaptation


class Sampler(NamedTuple):
    adaptations: tuple[type[Adaptation], ...]
    is_search: bool = False  # It starts from one leaf, and its visits are not the posterior's.


SAMPLERS = {
    "tempered": Sampler((RuleAdaptation, LadderAdaptation, GraphAdaptation, TreeAdaptation)),
    "restarts": Sampler((CoolingSchedule, RuleAdaptation)),
    "dms1998": Sampler((PaperSettings,), is_search=True),
}
