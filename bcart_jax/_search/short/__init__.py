"""The short tree: the best of each size up to a few leaves, and how far its splits hold."""

from bcart_jax._search.short.fit import default_resamples, fit_short_tree
from bcart_jax._search.short.ranks import Ranks
from bcart_jax._search.short.result import ShortTree
from bcart_jax._search.short.search import MOST_LEAVES
from bcart_jax._search.short.space import LOSSES

__all__ = ["LOSSES", "MOST_LEAVES", "Ranks", "ShortTree", "default_resamples", "fit_short_tree"]
