"""Pooling across restarts, the verdict, and summaries."""

from bcart_jax._posterior.fit import fit_posterior
from bcart_jax._posterior.pooling import Draws
from bcart_jax._posterior.posterior import Effort, Posterior
from bcart_jax._posterior.stopping import Progress
from bcart_jax._posterior.verdict import Verdict

__all__ = ["Draws", "Effort", "Posterior", "Progress", "Verdict", "fit_posterior"]
