"""The default fit: a short tree, shown as soon as it is known, and the posterior."""

import warnings
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import click
import joblib
from tqdm import tqdm

from bcart_jax import _process
from bcart_jax._estimators import resuming
from bcart_jax._model.problem import Problem
from bcart_jax._search.short.space import Space

_BRIEF_CELLS = 20_000  # of a table, whose search ends while the sampler compiles


def fit_both(bayesian: Any, short: Any, training: Any, earlier: Any, shows_short: bool) -> None:
    """The search starts once the sampler's settings are checked too."""
    rows = training.X, training.y, training.weights
    searches: list[Future[None]] = []

    def search(space: Space) -> None:
        short._search(space)
        if shows_short:
            text = str(short._account().results["short_tree"])
            with tqdm.external_write_mode():
                click.echo(text + "\n")

    def start_search() -> None:
        with warnings.catch_warnings(action="ignore"):  # The table's warnings have been given.
            space = short._read(*rows, **training.labels)
        if bayesian.max_time is None and _leaves_cores_idle(space.problem):
            searches.append(beside.submit(search, space))
        else:
            search(space)

    # Not through `fit`, which cannot tell a flag given as its default from none.
    earlier = earlier or resuming.read_checkpoint(None, bayesian.checkpoint)
    with ThreadPoolExecutor(1) as beside:
        bayesian._fit_after(
            earlier, *rows, start_search if short else lambda: None, **training.labels
        )
    for each in searches:
        each.result()
    bayesian._short_ = short
    bayesian._warn()


def _leaves_cores_idle(problem: Problem) -> bool:
    """Such a search is also brief, so that Ctrl-C need not reach it."""
    is_brief = problem.data.codes.size < _BRIEF_CELLS and problem.model.leaf.step_cost <= 1
    return is_brief and _process.is_own and joblib.cpu_count() > 1
