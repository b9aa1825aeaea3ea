"""The draws in ArviZ's layout, with each restart as a chain."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from bcart_jax._fitted import Ensemble
from bcart_jax._model.problem import Problem
from bcart_jax._model.settings import whole_number
from bcart_jax._summaries.columns import column_index
from bcart_jax._tree.arrays import take

if TYPE_CHECKING:
    from bcart_jax._sampler.posterior import Posterior

_LEAST_DRAWS_PER_CHAIN = 4  # ArviZ estimates no effective sample size from fewer.
_BLOCK_DRAWS = 2000


def to_arviz(posterior: "Posterior", log_likelihood: bool, max_values: int) -> Any:
    try:
        import arviz
        import xarray
    except ImportError as error:
        raise ImportError('to_arviz needs an extra: pip install "bcart-jax[arviz]".') from error

    problem, draws = posterior.problem, posterior.draws
    chains, length = draws.log_prior.shape
    n_values = problem.data.n_rows * log_likelihood
    stride = _stride(chains, length, n_values, whole_number(max_values, "max_values", 1))
    kept = slice(None), slice(None, None, stride)
    log_prior, log_marginal = draws.log_prior[kept], draws.log_likelihood[kept]
    places = tuple(np.indices((chains, length))[:, :, ::stride].reshape(2, -1))
    weights = np.full(log_prior.size, 1 / log_prior.size)
    sums = draws.sums[:, places[0], places[1]]
    trees = Ensemble(posterior.domain, take(draws.trees, places), sums, weights)

    def group(**variables: tuple[np.ndarray, *tuple[str, ...]]) -> Any:
        arrays = {
            name: (["chain", "draw", *dims], values.reshape(log_prior.shape + (-1,) * len(dims)))
            for name, (values, *dims) in variables.items()
        }
        dataset = xarray.Dataset(arrays)
        return dataset.assign_coords({dim: np.arange(size) for dim, size in dataset.sizes.items()})

    depths = np.frexp(trees.layout.positions.max(axis=1))[1] - 1
    structure = group(
        n_leaves=(trees.trees.n_leaves,), depth=(depths,), splits=(_splits(trees), "column")
    )
    groups = {
        "posterior": structure.assign_coords(column=column_index(posterior.domain.schema)),
        "sample_stats": group(
            lp=(log_prior + log_marginal,),
            log_prior=(log_prior,),
            log_marginal_likelihood=(log_marginal,),
        ),
        "observed_data": xarray.Dataset(
            {"y": ("row", problem.data.y)}, {"row": np.arange(problem.data.n_rows)}
        ),
    }
    if log_likelihood:
        groups["log_likelihood"] = group(y=(_pointwise(problem, trees), "row"))
    if arviz.__version__.startswith("0."):  # the last for Python 3.11, which reads no DataTree
        return arviz.InferenceData(**groups)
    return xarray.DataTree.from_dict(groups)


def _stride(chains: int, length: int, n_rows: int, max_values: int) -> int:
    """The least thinning that keeps the pointwise log likelihood within `max_values`."""
    if chains * length * n_rows <= max_values:
        return 1
    room = max_values // (chains * n_rows)
    stride = -(-length // max(room, 1))
    if min(room, len(range(0, length, stride))) < _LEAST_DRAWS_PER_CHAIN:
        raise ValueError(
            f"The log likelihood of {n_rows:,} rows in {chains:,} chains does not fit in "
            f"max_values={max_values:,}, even when thinned. Raise max_values, at 8 bytes a value, "
            "or pass log_likelihood=False."
        )
    warnings.warn(
        f"One draw in {stride} is kept, so that the log likelihood fits in "
        f"max_values={max_values:,}.",
        stacklevel=4,
    )
    return stride


def _splits(trees: Ensemble) -> np.ndarray:
    """`[draw, column]`: how many splits read each column."""
    members, (draw, slot) = trees.domain.schema.members, trees.layout.splits
    counts = np.zeros((len(trees), members.shape[1]), np.int16)
    np.add.at(counts, draw, members[trees.trees.rules.column[draw, slot]])
    return counts


def _pointwise(problem: Problem, trees: Ensemble) -> np.ndarray:
    """`[draw, row]`: each row's weight times its log density, at drawn leaf parameters."""
    data, leaf, rng = problem.data, problem.model.leaf, np.random.default_rng(0)
    found = np.empty((len(trees), data.n_rows))
    for start in range(0, len(trees), _BLOCK_DRAWS):
        block = trees.take(np.arange(len(trees))[start : start + _BLOCK_DRAWS])
        for rows, parameters in block.at_rows(block.draw_parameters(rng), data.codes):
            features = None if problem.features is None else problem.features[..., rows]
            density = leaf.log_density(parameters, features, data.y[rows])
            found[start : start + _BLOCK_DRAWS, rows] = density * data.weights[rows]
    return found
