"""Runs groups under `vmap`, in compiled chunks, on threads or devices, until it is time to stop."""

from bcart_jax._sampler.run.run import Run
from bcart_jax._sampler.run.settings import Settings

__all__ = ["Run", "Settings"]
