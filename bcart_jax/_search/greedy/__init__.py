"""Greedy growth and cost-complexity pruning, on the padded trees."""

from bcart_jax._search.greedy.cart import cart_sequence
from bcart_jax._search.greedy.starts import fine_cells, noise_variance, random_trees

__all__ = ["cart_sequence", "fine_cells", "noise_variance", "random_trees"]
