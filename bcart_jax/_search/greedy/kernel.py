"""Best-first growth in C++."""

import jax
import jax.numpy as jnp

from bcart_jax._native.library import library_for
from bcart_jax._search.greedy.state import Grower, Grown, Sample
from bcart_jax._tree.arrays import Tree
from bcart_jax._tree.rules import Rule


def grow(grower: Grower, sample: Sample) -> Grown:
    """From a sample of whole numbers."""
    library_for("cpu")
    results = [
        jax.ShapeDtypeStruct((grower.padding,), jnp.uint32),
        jax.ShapeDtypeStruct((grower.padding,), jnp.uint32),
        jax.ShapeDtypeStruct((grower.padding, grower.words), jnp.uint32),
        jax.ShapeDtypeStruct((), jnp.int32),
        jax.ShapeDtypeStruct((grower.padding,), jnp.float64),
        jax.ShapeDtypeStruct(sample.counts.shape, jnp.uint16),
    ]
    table = grower.codes, grower.n_bins, grower.categorical, grower.has_missing
    settings = jnp.array([*grower.limits, grower.n_classes, grower.deviance], jnp.int64)
    call = jax.ffi.ffi_call("bcart_grow", results, vmap_method="sequential")
    positions, tests, subsets, n_leaves, gains, leaves = call(
        *table, settings, grower.prices, grower.spread, *sample
    )
    return Grown(Tree(positions, Rule(tests, subsets), n_leaves), gains, leaves)
