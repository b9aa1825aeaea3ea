"""What a leaf model of your own builds on. Defining a subclass with a `kind` registers it."""

from bcart_jax._model.leaves.base import LeafModel
from bcart_jax._model.pytrees import static

__all__ = ["LeafModel", "static"]
