"""Chains and ladders: accept or reject, in compiled chunks, on threads or devices."""

from bcart_jax._sampling.run import Run
from bcart_jax._sampling.settings import Settings

__all__ = ["Run", "Settings"]
