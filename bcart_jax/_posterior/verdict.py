"""Whether a run converged, judged on the trees' structure, and what to try if it did not."""

import math
from dataclasses import dataclass, field

import numpy as np

from bcart_jax._data import Schema
from bcart_jax._posterior import shares
from bcart_jax._sampling import Run
from bcart_jax._sampling.records import Segment, root_columns

MOST_ERROR = 0.01  # in total variation
# R-hat is about 1 + 1 / (effective draws in one restart), and restarts here are many and short.
MOST_R_HAT = 1.02
_COLUMN_USE = "use of columns"
_MOST_COLUMN_R_HAT = 1.05  # the worst of many columns, so it has more room
FEWEST_EFFECTIVE_DRAWS = 400
FEWEST_ROUND_TRIPS = 2  # for each restart, on average
# Restarts that leap share a grammar, and so its blind spots. Only round trips can find those.
FEWEST_ROUND_TRIPS_WITH_LEAPS = 100  # in all
FEWEST_RESTARTS = 4
_FEWEST_DRAWS = 8
_RARE = 0.02  # R-hat says little of an event rarer than this
_MOST_COLUMNS_CHECKED = 16
_OUT_OF_REACH = 100  # times the steps so far
_SIMPLIFY = (
    "A simpler model converges sooner: use fewer columns, a larger min_samples_leaf or a smaller "
    "max_leaves."
)


@dataclass(frozen=True)
class Verdict:
    converged: bool
    headline: str
    reasons: tuple[str, ...] = ()
    advice: tuple[str, ...] = ()
    r_hat: dict[str, float] = field(default_factory=dict)
    ess: dict[str, float] = field(default_factory=dict)
    round_trips: int | None = None  # of all ladders, after warm-up
    leaves_error: float | None = None  # in total variation
    root_error: float | None = None

    def __str__(self) -> str:
        return " ".join((self.headline, *self.reasons, *self.advice))


def errors_of(schema: Schema, kept: Segment) -> tuple[float, float]:
    """The Monte Carlo errors of the leaf-count and root distributions."""
    leaves, root = shares.leaves_table(kept.leaves), shares.root_table(schema, kept.roots)
    return shares.total_variation_error(leaves["error"]), shares.total_variation_error(
        root["error"]
    )


def judge(schema: Schema, run: Run) -> Verdict:
    kept = run.kept
    if run.sampler == "dms1998":
        return Verdict(
            False,
            "A search, by the algorithm of 1998: its probabilities are shares of its visits.",
            ("They do not converge to the posterior's, however long it runs.",),
            ('For the posterior, use the sampler "tempered" or "exact".',),
        )
    if run.restarts < FEWEST_RESTARTS:
        return _cannot_judge(
            f"That takes {FEWEST_RESTARTS} restarts to compare, and this run has {run.restarts}.",
            "Leave the number of restarts at its default.",
        )
    if kept is None or len(kept.draw_steps) < _FEWEST_DRAWS:
        return _cannot_judge("The run has too few draws.", "Allow more steps, or more time.")
    r_hat, ess = _diagnostics(schema, kept)
    leaves_error, root_error = errors_of(schema, kept)
    reasons = (
        *_ladder_faults(run, kept),
        *_disagreement(r_hat, ess),
        *_imprecision({"leaf count": leaves_error, "root column": root_error}),
    )
    error = max(leaves_error, root_error)
    headline = (
        "Not converged: the trees are the best found, but their probabilities are not reliable."
        if reasons
        else f"Converged: {run.restarts} independent restarts agree, to within {error:.3f}."
    )
    round_trips = int(kept.round_trips.sum()) if run.n_rungs > 1 else None
    advice = _advice(run, kept, error, r_hat) if reasons else ()
    return Verdict(
        not reasons, headline, reasons, advice, r_hat, ess, round_trips, leaves_error, root_error
    )


def _cannot_judge(reason: str, advice: str) -> Verdict:
    return Verdict(False, "Convergence cannot be judged.", (reason,), (advice,))


def _diagnostics(schema: Schema, kept: Segment) -> tuple[dict[str, float], dict[str, float]]:
    """R-hat and effective draws. The root and the columns' use each count as their worst column."""
    roots = root_columns(kept.draws, len(schema.columns))
    root_flags = [roots == root for root in _most_uncertain(kept.roots.sum(0) / kept.roots.sum())]
    used = shares.column_use(schema, kept.draws)
    quantities = {
        "leaf count": [kept.draws.n_leaves],
        "root column": root_flags,
        "log weight": [kept.log_weights.round(7)],
        _COLUMN_USE: [used[..., column] for column in _most_uncertain(used.mean(axis=(0, 1)))],
    }
    r_hat, ess = {}, {}
    for name, traces in quantities.items():
        found = np.array([(1.0, roots.size), *map(_r_hat_and_ess, traces)])
        r_hat[name], ess[name] = float(found[:, 0].max()), float(found[:, 1].min())
    return r_hat, ess


def _most_uncertain(probabilities: np.ndarray) -> np.ndarray:
    certainty = np.abs(probabilities - 0.5)
    order = np.argsort(certainty, kind="stable")[:_MOST_COLUMNS_CHECKED]
    return order[certainty[order] < 0.5 - _RARE]


def _r_hat_and_ess(trace: np.ndarray) -> tuple[float, float]:
    """Of `[restart, draw]`."""
    from arviz_stats.base import array_stats  # Slow to import, and a refusal should be quick.

    if trace.min() == trace.max():
        return 1.0, trace.size
    # Ranks change nothing of a flag, and take most of the time.
    r_hat_method, ess_method = ("split", "mean") if trace.dtype == bool else ("z_scale", "bulk")
    with np.errstate(divide="ignore", invalid="ignore"):
        r_hat = array_stats.rhat(trace.astype(float), method=r_hat_method)
        return float(r_hat), float(array_stats.ess(trace.astype(float), method=ess_method))


def _ladder_faults(run: Run, kept: Segment) -> list[str]:
    if run.n_rungs == 1:
        return []
    if kept.betas[-1] > 0:
        return ["The data favour their trees so strongly that no chain gets a fresh start."]
    needed = max(FEWEST_ROUND_TRIPS * run.restarts, FEWEST_ROUND_TRIPS_WITH_LEAPS * run.leaps)
    if kept.round_trips.sum() >= needed:
        return []
    return [
        f"Chains seldom got a fresh start: {run.restarts} ladders made {kept.round_trips.sum():,} "
        f"round trips, and they need {needed:,}."
    ]


def _disagreement(r_hat: dict[str, float], ess: dict[str, float]) -> list[str]:
    if failing := [name for name, value in r_hat.items() if not value <= _most_r_hat(name)]:
        worst = max(failing, key=r_hat.__getitem__)
        return [
            f"The restarts disagree on the {', the '.join(failing)} (R-hat up to "
            f"{r_hat[worst]:.3g}; at most {_most_r_hat(worst)} is agreement)."
        ]
    fewest = min(value for name, value in ess.items() if name != _COLUMN_USE)
    if fewest < FEWEST_EFFECTIVE_DRAWS:
        return [f"The draws are worth only {fewest:.0f} independent ones."]
    return []


def _most_r_hat(name: str) -> float:
    return _MOST_COLUMN_R_HAT if name == _COLUMN_USE else MOST_R_HAT


def _imprecision(errors: dict[str, float]) -> list[str]:
    return [
        f"The {name}'s probabilities are uncertain by {error:.3f}; the limit is {MOST_ERROR}."
        for name, error in errors.items()
        if error > MOST_ERROR
    ]


def _advice(run: Run, kept: Segment, error: float, r_hat: dict[str, float]) -> tuple[str, ...]:
    """Squared errors, and R-hat's excess, both fall in proportion to the run's length."""
    excesses = ((value - 1) / (_most_r_hat(name) - 1) for name, value in r_hat.items())
    factor = 2 * max(1.0, (error / MOST_ERROR) ** 2, *excesses)
    longer = f"Run longer: try about {_rounded(min(factor, _OUT_OF_REACH) * run.step):,} steps."
    if run.n_rungs == 1:
        return longer, 'The default sampler, "tempered", moves between rival trees more freely.'
    if kept.betas[-1] > 0 or (factor > _OUT_OF_REACH and run.step > 10_000):
        return "The averaged predictions are usually good all the same.", _SIMPLIFY
    return (longer,)


def _rounded(steps: float) -> int:
    unit = 10 ** int(math.log10(steps))
    return math.ceil(steps / unit) * unit
