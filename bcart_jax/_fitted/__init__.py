"""Trees after fitting: prediction, and each tree in the user's terms."""

from bcart_jax._fitted.domain import Domain
from bcart_jax._fitted.ensemble import Ensemble
from bcart_jax._fitted.routing import MISSING_STRATEGIES
from bcart_jax._fitted.tree import FittedTree

__all__ = ["MISSING_STRATEGIES", "Domain", "Ensemble", "FittedTree"]
