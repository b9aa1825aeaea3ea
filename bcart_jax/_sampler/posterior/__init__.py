"""Pooling across restarts, and summaries."""

from bcart_jax._sampler.diagnostics.verdict import Verdict
from bcart_jax._sampler.posterior.fit import fit_posterior
from bcart_jax._sampler.posterior.pooling import Draws
from bcart_jax._sampler.posterior.posterior import Effort, Posterior
from bcart_jax._sampler.run.stopping import Progress

__all__ = ["Draws", "Effort", "Posterior", "Progress", "Verdict", "fit_posterior"]
