"""Where a default posterior's CPU time goes, on one core, beside a forest of 200 trees."""

import os
import time
from collections import Counter
from collections.abc import Callable
from typing import Any
from unittest import mock

import jax
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from bcart_jax import _programs
from bcart_jax._sampler.kernels import graph_move
from bcart_jax._sampler.run import engine
from scripts.benchmark import cases, short_tables

NAMES = [
    *("kyphosis", "fgl", "pd_speech", "Pima.te", "ad_data", "biopsy", "OJ", "Computers", "HI"),
    *("BudgetFood", "weather", "nassCDS", "CPS1988", "diamonds", "flights", "Fertility"),
]
_LIMIT, _FOREST_SHARE, _MOST_FOREST_ROWS = 12, 0.1, 50_000


def measure(name: str, short: bool) -> cases.Rows:
    """With `short`, there is no fit under a time limit."""
    case = cases.load(name)
    theirs = _forest_seconds(case) if len(case.y) <= _MOST_FOREST_ROWS else None
    for limit in [None] if short else [None, _LIMIT]:
        model, spent = timed_fit(case, max_time=limit)
        yield {
            "Table": name,
            "Rows": len(case.y),
            "Columns": case.X.shape[1],
            "Limit": limit,
            "Stopped by": model.posterior_.effort.stopped_by,
            "Seconds": spent["fit"],
            "Compiling": spent["compiling"],
            "Exploring": float(spent["exploring"]),
            "Share round the chunks": spent["host"] / spent["fit"],
            "Over the forest's": theirs and spent["fit"] / theirs,
        }


def _forest_seconds(case: cases.Case) -> float:
    kind = RandomForestRegressor if case.task == "regression" else RandomForestClassifier
    forest, started = kind(round(200 * _FOREST_SHARE), random_state=0), time.process_time()
    forest.fit(short_tables.as_numbers(case.X), case.y)
    return (time.process_time() - started) / _FOREST_SHARE


def timed_fit(case: cases.Case, **settings: Any) -> tuple[Any, Counter[str]]:
    """Every program is compiled afresh. The fit's own clock counts CPU seconds too."""
    spent: Counter[Any] = Counter()

    def timed(label: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **settings: Any) -> Any:
            started, result = time.process_time(), function(*arguments, **settings)
            if label == "chunks":
                jax.block_until_ready(result)
            spent[label] += time.process_time() - started
            return result

        return call

    _programs._program.cache_clear()
    program_for = engine.program_for
    with (
        mock.patch.dict(os.environ, LOKY_MAX_CPU_COUNT="1"),
        mock.patch("time.perf_counter", time.process_time),
        mock.patch.object(_programs, "_program", timed("compiling", _programs._program)),
        mock.patch.object(engine, "program_for", lambda *all: timed("chunks", program_for(*all))),
        mock.patch.object(graph_move, "call", timed("exploring", graph_move.call)),
    ):
        model = timed("fit", case.fit)(**settings)
    spent["host"] = spent["fit"] - spent["compiling"] - spent["chunks"]
    return model, spent
