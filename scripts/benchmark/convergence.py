"""Time to convergence. Distance is from the reference answer, or else the most between seeds."""

import itertools
import time

import numpy as np

from scripts.benchmark import cases

_CAPS = {"Computers": 8, "mlc_churn": 12}
_LARGE_TREES = ["concrete", "College", "Sacramento", "quakes", "friedman_1000"]
_SEEDS = dict.fromkeys(["Hitters", "Carseats", "Boston", *_CAPS], 3)
_SEEDS |= dict.fromkeys(_LARGE_TREES, 2)
_GIVEN_FIVE_MINUTES = [
    *_SEEDS,
    *("friedman_500", "concrete_500", "ames_500", "College_500", "Wage_500"),
]
NAMES = [*cases.REFERENCES, *_GIVEN_FIVE_MINUTES, "chessboard"]


def measure(name: str, short: bool) -> cases.Rows:
    case = cases.load(name)
    seeds, cap = _SEEDS.get(name, 1), {"max_leaves": _CAPS[name]} if name in _CAPS else {}
    limit = 300 if name in _GIVEN_FIVE_MINUTES and not short else None
    models, seconds = [], []
    for seed in range(min(seeds, 2) if short else seeds):
        started = time.perf_counter()
        models.append(case.fit(random_state=seed, max_time=limit, **cap))
        seconds.append(time.perf_counter() - started)
    summaries = [model.posterior_.summary() for model in models]
    verdicts = [model.posterior_.verdict for model in models]
    efforts = [model.posterior_.effort for model in models]
    pairs = itertools.combinations(summaries + [case.answer] * bool(case.answer), 2)
    yield {
        "Problem": name,
        "Converged": f"{sum(model.converged_ for model in models)} of {len(models)}",
        "Median, s": float(np.median(seconds)),
        "Longest, s": max(seconds),
        "Steps a second": float(np.median([own.steps / own.sampling_seconds for own in efforts])),
        "Restarts x rungs": "{restarts} x {rungs}".format_map(summaries[0]),
        "Million steps": float(np.mean([summary["steps"] for summary in summaries])) / 1e6,
        "Largest bound": max(each.bound for each in verdicts),
        "Largest R-hat": max(max(each.r_hat.values()) for each in verdicts),
        "Round trips": min(each.round_trips for each in verdicts),
        "Distance": max(itertools.starmap(cases.distance, pairs), default=None),
        "Modal leaves": models[0].modal_tree_.n_leaves,
    }
    if name == "chessboard":
        new = cases.load(name, seed=1)
        right = np.mean(models[0].modal_tree_.predict(new.X) == new.y)
        yield {"Problem": name, "The modal tree's share right on new rows": float(right)}
