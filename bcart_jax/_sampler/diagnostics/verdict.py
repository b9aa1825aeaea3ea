"""Whether a run converged, judged on the trees' structure, and what to try if it did not."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from bcart_jax._data import Schema
from bcart_jax._formatting import duration
from bcart_jax._sampler.adaptation import races
from bcart_jax._sampler.diagnostics import shares
from bcart_jax._sampler.diagnostics.errors import distance_bound, expected_distance, standard_error
from bcart_jax._sampler.diagnostics.mixing import r_hat_and_effective_draws
from bcart_jax._sampler.groups.plan import GROUPS, restarts_by_group
from bcart_jax._sampler.groups.records import Sample, root_columns
from bcart_jax._sampler.run import Run

MOST_BOUND = 0.04  # in total variation
# R-hat is about 1 + 1 / (effective draws in one restart), and restarts here are many and short.
MOST_R_HAT = 1.02
_COLUMN_USE = "use of columns"
_MOST_COLUMN_R_HAT = 1.05  # the worst of many columns, so it has more room
FEWEST_EFFECTIVE_DRAWS = 100  # as four groups show them, which can be a quarter of the truth
_FEWEST_ROUND_TRIPS = 2  # for each restart, on average within each group
_FEWEST_ARRIVALS = 2  # on average over the groups whose races stand for their ladders
_STUCK = 0.5  # one restart's distance from the rest, in total variation
_FEWEST_DRAWS = 8
_RARE = 0.02  # R-hat says little of an event rarer than this
_MOST_COLUMNS_CHECKED = 16
_OUT_OF_REACH = 100  # times the steps so far
_LONGEST_WAIT = 12 * 3600  # seconds
_NOT_CONVERGED = (
    "Not converged: the trees are the best found, but their probabilities are not reliable."
)
_SIMPLIFY = (
    "A simpler model converges sooner: use fewer columns, a larger min_samples_leaf or a smaller "
    "max_leaves."
)
_HOPELESS = "The averaged predictions are usually good all the same.", _SIMPLIFY


@dataclass(frozen=True)
class Verdict:
    converged: bool
    headline: str
    reasons: tuple[str, ...] = ()
    advice: tuple[str, ...] = ()
    r_hat: dict[str, float] = field(default_factory=dict)
    ess: dict[str, float] = field(default_factory=dict)
    round_trips: int | None = None  # of all ladders, after warm-up
    leaves_error: float | None = None  # the expected distance from the truth, in total variation
    root_error: float | None = None
    bound: float | None = None  # on both of those distances, 95% of the time
    advised_steps: int | None = None  # of one chain, if the advice is to run longer

    def __str__(self) -> str:
        return " ".join((self.headline, *self.reasons, *self.advice))

    def overruled(self, reason: str, steps: int) -> "Verdict":
        """`steps` is how many each chain has made."""
        longer = _rounded(2 * steps)
        verdict = replace(self, converged=False, headline=_NOT_CONVERGED, reasons=(reason,))
        return replace(verdict, advice=(_run_longer(longer), _SIMPLIFY), advised_steps=longer)

    def timed(self, seconds_a_step: float, steps: int) -> "Verdict":
        """With the time that running longer would take, which no two runs share."""
        if self.advised_steps is None:
            return self
        seconds, others = (self.advised_steps - steps) * seconds_a_step, self.advice[1:]
        if seconds > _LONGEST_WAIT:
            return replace(self, advice=others or _HOPELESS, advised_steps=None)
        longer = f"{self.advice[0]} That would take about {duration(seconds)} more."
        return replace(self, advice=(longer, *others))


def distributions(schema: Schema, kept: Sample) -> dict[str, np.ndarray]:
    """`[restart, outcome]`: those that the verdict gives a bound for."""
    leaves = kept.leaves / kept.leaves[0].sum()
    return {"leaf count": leaves, "root column": shares.root_shares(schema, kept.roots)}


def judge(schema: Schema, run: Run) -> Verdict:
    kept = run.kept
    if run.is_search:
        return Verdict(
            False,
            "A search, by the algorithm of 1998: its probabilities are shares of its visits.",
            ("They do not converge to the posterior's, however long it runs.",),
            ('For the posterior, use the sampler "tempered" or "exact".',),
        )
    if run.restarts < GROUPS:
        return _cannot_judge(
            f"That takes {GROUPS} restarts to compare, and this run has {run.restarts}.",
            "Leave the number of restarts at its default.",
        )
    if kept is None or len(kept.draw_steps) < _FEWEST_DRAWS:
        return _cannot_judge("The run has too few draws.", "Allow more steps, or more time.")
    if run.flaw:
        return _cannot_judge(*run.flaw)
    r_hat, ess = _diagnostics(schema, kept)
    found = distributions(schema, kept)
    bounds = {name: distance_bound(each) for name, each in found.items()}
    bound, (leaves_error, root_error) = max(bounds.values()), map(expected_distance, found.values())
    reasons = (
        *_stale_starts(run, kept),
        *(_disagreement(r_hat, ess) or _stuck_restarts(found)),
        *_imprecision(bounds),
    )
    agreed = (
        f"Converged: {len(run.groups)} independent groups of restarts agree on the leaf count and "
        f"the root, to within {_rounded_up(max(bound, 0.001))} with 95% confidence. Agreement "
        "cannot rule out a better tree that none of them reached."
    )
    advised_steps, advice = _advice(run, bound, r_hat) if reasons else (None, ())
    return Verdict(
        not reasons,
        _NOT_CONVERGED if reasons else agreed,
        reasons,
        advice,
        r_hat,
        ess,
        int(kept.round_trips.sum()) if run.n_rungs > 1 else None,
        leaves_error,
        root_error,
        bound,
        advised_steps,
    )


def _cannot_judge(reason: str, advice: str) -> Verdict:
    return Verdict(False, "Convergence cannot be judged.", (reason,), (advice,))


def _diagnostics(schema: Schema, kept: Sample) -> tuple[dict[str, float], dict[str, float]]:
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
    """Of `[restart, draw]`. The draws are worth no more than the groups' agreement shows."""
    if trace.min() == trace.max():
        return 1.0, trace.size
    # Ranks change nothing of a flag, and take most of the time.
    r_hat, ess = r_hat_and_effective_draws(trace, by_ranks=trace.dtype != bool)
    with np.errstate(divide="ignore"):
        return r_hat, float(min(ess, trace.var() / standard_error(trace.mean(axis=1)) ** 2))


def _stale_starts(run: Run, kept: Sample) -> list[str]:
    if not _reaches_the_prior(run):
        return ["The data favour their trees so strongly that no chain gets a fresh start."]
    for group, own in zip(run.groups, restarts_by_group(run.restarts), strict=True):
        made, needed = kept.round_trips[own].sum(), _FEWEST_ROUND_TRIPS * len(own)
        if group.n_rungs > 1 and made < needed:
            return [
                f"Chains seldom got a fresh start: one group made {made:,} round trips, and it "
                f"needs {needed:,}."
            ]
    raced = [own for own in map(races.arrivals, run.groups) if own is not None]
    if (fewest := min(map(len, raced), default=races.FEWEST)) < races.FEWEST:
        return [f"One group has made {fewest} searches from nothing, and it needs {races.FEWEST}."]
    if (arrived := sum(own.sum() for own in raced)) < (needed := _FEWEST_ARRIVALS * len(raced)):
        return [f"Only {arrived} searches from nothing reached these trees, and {needed} must."]
    return []


def _reaches_the_prior(run: Run) -> bool:
    """Of the groups that have ladders."""
    return all(group.betas[-1] == 0 for group in run.groups if group.n_rungs > 1)


def _stuck_restarts(found: dict[str, np.ndarray]) -> list[str]:
    """A few restarts that stay apart hardly move R-hat, yet their trees may be the right ones."""
    for name, each in found.items():
        others = (each.sum(axis=0) - each) / (len(each) - 1)
        if stuck := int((np.abs(each - others).sum(axis=1) / 2 > _STUCK).sum()):
            return [f"{stuck} of {len(each)} restarts stayed at another {name} than the rest."]
    return []


def _disagreement(r_hat: dict[str, float], ess: dict[str, float]) -> list[str]:
    if failing := [name for name, value in r_hat.items() if not value <= _most_r_hat(name)]:
        worst = max(failing, key=r_hat.__getitem__)
        return [
            f"The restarts disagree on the {', the '.join(failing)} (R-hat up to "
            f"{_rounded_up(r_hat[worst])}; at most {_most_r_hat(worst)} is agreement)."
        ]
    fewest = min(value for name, value in ess.items() if name != _COLUMN_USE)
    if fewest < FEWEST_EFFECTIVE_DRAWS:
        return [f"The draws are worth only {fewest:.0f} independent ones."]
    return []


def _most_r_hat(name: str) -> float:
    return _MOST_COLUMN_R_HAT if name == _COLUMN_USE else MOST_R_HAT


def _imprecision(bounds: dict[str, float]) -> list[str]:
    return [
        f"The {name}'s probabilities may be off by {_rounded_up(min(bound, 1))}; the limit is "
        f"{MOST_BOUND}."
        for name, bound in bounds.items()
        if bound > MOST_BOUND
    ]


def _rounded_up(value: float) -> str:
    """So that a value past its limit never prints as the limit."""
    return f"{np.ceil(value * 1000) / 1000:.3f}"


def _advice(run: Run, bound: float, r_hat: dict[str, float]) -> tuple[int | None, tuple[str, ...]]:
    """Squared errors, and R-hat's excess, both fall in proportion to the run's length."""
    excesses = ((value - 1) / (_most_r_hat(name) - 1) for name, value in r_hat.items())
    factor = 2 * max(1.0, (bound / MOST_BOUND) ** 2, *excesses)
    is_hopeless = factor > _OUT_OF_REACH and run.step > 10_000
    others: tuple[str, ...] = ()
    if run.n_rungs == 1 and races.arrivals(run.groups[0]) is None:
        others = ('The default sampler, "tempered", moves between rival trees more freely.',)
    if is_hopeless or not (others or _reaches_the_prior(run)):
        return None, others or _HOPELESS
    steps = _rounded(min(factor, _OUT_OF_REACH) * run.step)
    return steps, (_run_longer(steps), *others)


def _run_longer(steps: int) -> str:
    return f"Run longer: try about {steps:,} steps."


def _rounded(steps: float) -> int:
    unit = 10 ** int(math.log10(steps))
    return math.ceil(steps / unit) * unit
