"""The short tree: the best of each size up to a few leaves, and how far its splits hold."""

from bcart_jax._search.short.fit import default_resamples, fit_short_tree
from bcart_jax._search.short.ranks import Ranks
from bcart_jax._search.short.result import ShortTree
from bcart_jax._search.short.space import MOST_LEAVES

__all__ = ["MOST_LEAVES", "Ranks", "ShortTree", "default_resamples", "fit_short_tree"]
