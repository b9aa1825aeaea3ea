"""Pooling across restarts, and summaries."""

from bcart_jax._diagnostics.verdict import Verdict
from bcart_jax._posterior.fit import fit_posterior
from bcart_jax._posterior.pooling import Draws
from bcart_jax._posterior.posterior import Effort, Posterior
from bcart_jax._run.stopping import Progress

__all__ = ["Draws", "Effort", "Posterior", "Progress", "Verdict", "fit_posterior"]
