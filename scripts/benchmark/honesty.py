"""Runs of many lengths against exact answers: does the stated bound hold when one says converged?

`tempered` starts the independence move early. `graph` is that sampler with the graph move instead,
and `races` has no ladders either. A seed's first converged length is counted apart too, since that
is where a run left to itself would stop.
"""

from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

from bcart_jax._model.problem import Problem
from bcart_jax._present.posterior import ToldPosterior
from bcart_jax._sampler.adaptation.trees import with_independence
from bcart_jax._sampler.diagnostics.shares import leaves_table, root_table
from bcart_jax._sampler.posterior import assessment, fit_posterior
from bcart_jax._sampler.run import Settings
from bcart_jax._sampler.run.runner import Runner
from scripts.benchmark import cases
from scripts.benchmark.stepping import each_group, with_graphs, with_races

NAMES = ["tempered", "graph", "races", "restarts"]
_SIMULATED = ["exclusive_or", "two_stories", "checkerboard", "parity", "staircase"]
_RESTARTS = {"tempered": 16, "graph": 16, "races": 16, "restarts": 64}
_LENGTHS = {
    "tempered": (2048, 4096, 8192, 12_288, 16_384, 24_576, 32_768),
    "graph": (2048, 3072, 4096, 6144, 8192, 12_288, 16_384),
    "races": (1280, 1536, 1792, 2048, 2560, 3072, 4096),
    "restarts": (32_768, 65_536, 98_304, 131_072, 163_840, 196_608, 262_144),
}
_STARTS = {"graph": with_graphs, "races": with_races}
_WHOLE_TREES_FROM = 1024
_FAR = 0.05


def simulated(name: str) -> cases.Case:
    """120 rows of few values. Rival roots explain them, and no local move joins their trees."""
    rng = np.random.default_rng(_SIMULATED.index(name))
    x = rng.integers(6, size=(4, 120))
    high = x >= 3
    if name == "two_stories":  # The first column is a noisy copy of the other two's interaction.
        x[0] = np.where(rng.random(120) < 0.99, 3 * (high[1] ^ high[2]), 3 * high[0]) + x[0] % 3
    signal = {
        "exclusive_or": 2.0 * (high[0] ^ high[1]) + 0.7 * (high[0] & high[2]),
        "two_stories": 2.0 * (high[1] ^ high[2]),
        "checkerboard": 1.8 * ((x[0] // 2 + high[1]) % 2),
        "parity": 2.1 * (high[0] ^ high[1] ^ high[2]),
        "staircase": 2.0 * (x[0] + x[1] > 5) + 1.2 * (high[2] & high[3]),
    }[name]
    X = pd.DataFrame(x.T).add_prefix("x")
    return cases.Case(X, pd.Series(rng.normal(signal), name="y"), "regression")


def measure(sampler: str, short: bool) -> cases.Rows:
    found = []
    for name in [*_SIMULATED, "five_leaf"]:
        case = simulated(name) if name in _SIMULATED else cases.load(name)
        problem = case.problem()
        answer = (
            case.answer or ToldPosterior.of(fit_posterior(problem, Settings("exact"))).summary()
        )
        seeds = range(1 if short else 5)
        with mock.patch.object(assessment, "allowed_mass", _once(assessment.allowed_mass)):
            found.append(pd.concat([_looks(problem, answer, sampler, seed) for seed in seeds]))
        yield _summary(sampler, name, found[-1])
    yield _summary(sampler, "All", pd.concat(found))


def _once(estimate: Callable[..., Any]) -> Callable[..., Any]:
    """The prior's allowed mass is the same for every run of a problem, and slow to estimate."""
    found = []

    def first(*arguments: Any) -> Any:
        if not found:
            found.append(estimate(*arguments))
        return found[0]

    return first


def _looks(problem: Problem, answer: Any, sampler: str, seed: int) -> pd.DataFrame:
    """A longer run extends a shorter one, so one seed's run serves every length."""
    settings = Settings(
        "tempered" if sampler in _STARTS else sampler, _RESTARTS[sampler], seed=seed
    )
    runner, looks = Runner(problem, settings), []
    run = runner.advance_to(runner.start(), _WHOLE_TREES_FROM)
    run = (
        _STARTS[sampler](runner, run) if sampler in _STARTS else each_group(run, with_independence)
    )
    for steps in _LENGTHS[sampler]:
        run = runner.advance_to(run, steps)
        verdict = assessment.Assessment(runner, run).verdict
        shares = {
            "leaves": leaves_table(run.kept.leaves)["probability"],
            "root": root_table(problem.data.schema, run.kept.roots)["probability"],
        }
        looks.append((verdict.converged, verdict.bound, cases.distance(shares, answer)))
    table = pd.DataFrame(looks, columns=["converged", "bound", "distance"])
    return table.assign(first=table["converged"].cumsum().eq(1) & table["converged"])


def _summary(sampler: str, name: str, looks: pd.DataFrame) -> dict[str, Any]:
    passed = looks[looks["converged"]]
    held = passed["distance"] <= passed["bound"]
    return {
        "Sampler": sampler,
        "Problem": name,
        "Runs": len(looks),
        "Over 0.05 off": int((looks["distance"] > _FAR).sum()),
        "Converged": len(passed),
        "Within the bound": int(held.sum()),
        "At the first good look": f"{held[passed['first']].sum()} of {passed['first'].sum()}",
        "Farthest converged": float(passed["distance"].max()) if len(passed) else None,
    }
