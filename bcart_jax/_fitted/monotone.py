"""Whether a fitted tree keeps the directions of its columns."""

from bcart_jax._fitted.tree import FittedTree
from bcart_jax._tree.arrays import to_splits
from bcart_jax._tree.regions import order_of, splits_of


def keeps_directions(tree: FittedTree) -> bool:
    """For every possible row, with missing values in any column."""
    columns = tree.domain.schema.columns
    directions, n_bins = [c.direction for c in columns], [c.n_bins for c in columns]
    if not any(directions):
        return True
    values = tree.domain.leaf.parameters(tree.sums[:, : tree.n_leaves])[-1].tolist()
    order = order_of(directions, n_bins, [True] * len(columns))
    return not any(order.violations(splits_of(to_splits(tree.tree), n_bins), values))
