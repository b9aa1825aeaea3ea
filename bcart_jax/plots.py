"""Pictures of trees and of the posterior.

Each function takes a fitted estimator or its `posterior_`, draws on `ax` or else on a new figure,
and returns the axes.
"""

from bcart_jax._present.plots.chains import ladder, trace
from bcart_jax._present.plots.columns import importance, partial_dependence
from bcart_jax._present.plots.comparison import comparison
from bcart_jax._present.plots.forest_plot import effects, gains
from bcart_jax._present.plots.partition_map import partition
from bcart_jax._present.plots.periods import periods
from bcart_jax._present.plots.sizes import fit_by_size, leaf_count
from bcart_jax._present.plots.survival import survival
from bcart_jax._present.plots.trees import rivals, tree
from bcart_jax._present.plots.validation import validation

__all__ = [
    "comparison",
    "effects",
    "fit_by_size",
    "gains",
    "importance",
    "ladder",
    "leaf_count",
    "partial_dependence",
    "partition",
    "periods",
    "rivals",
    "survival",
    "trace",
    "tree",
    "validation",
]
