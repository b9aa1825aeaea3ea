"""How well a fitted model predicts rows that it has not seen."""

from bcart_jax._summaries.validation.result import Validation

__all__ = ["Validation"]
