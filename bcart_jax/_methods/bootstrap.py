"""Bootstrap samples of the training rows."""

import numpy as np

from bcart_jax._model.problem import Problem
from bcart_jax._search.greedy.grower import whole_sample
from bcart_jax._search.greedy.rows import tree_stream
from bcart_jax._search.greedy.state import Sample


def bootstrap_sample(problem: Problem, seed: int, index: int) -> Sample:
    """A row that is drawn twice weighs double, but counts once towards the least leaf size."""
    whole, stream, n_rows = whole_sample(problem), tree_stream(seed, index), problem.data.n_rows
    draws = np.bincount(np.random.default_rng(stream).integers(n_rows, size=n_rows), None, n_rows)
    return Sample(whole.target, whole.weights * draws, whole.counts * (draws > 0), stream)
