"""Each row's chance of each arm, and the rows that had too little chance of some arm."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from bcart_jax._effects.clock import Clock
from bcart_jax._effects.cross_fitting import CrossFitter, Floats
from bcart_jax._effects.trial import Trial
from bcart_jax._fitted import FittedTree
from bcart_jax._formatting import percent
from bcart_jax._model.problem import make_problem
from bcart_jax._notices import note
from bcart_jax._search.short import Ranks
from bcart_jax._search.short.fit import search_trees
from bcart_jax._search.short.space import Space

_SLIM = 0.1  # of an arm's share of the rows. For two even arms, that is a chance of 0.05
_TELLING = 5  # the fewest of an arm that some rows must be due, for their lack of it to tell
_UNEVEN_STRATA = 0.01  # the p-value below which they are taken to have had chances of their own
_MOST_LEAVES, _TRIMMINGS = 6, 6


class Overlap(NamedTuple):
    trial: Trial  # of the rows whose effect can be known
    unknown: FittedTree | None = None  # It predicts over a half for the others, if columns can.
    caution: str | None = None


def with_chances(trial: Trial, least: int, seed: int, clock: Clock) -> Overlap:
    """`least` is the fewest rows of an arm that tell anything."""
    trial.check_arms(least)
    is_estimated = trial.design.estimates_chances
    if is_estimated:
        trial = replace(trial, chances=_estimated(trial, np.random.default_rng([seed, 4]), clock))
    elif trial.design.propensity is None:
        if (by_stratum := _by_stratum(trial)) is None:
            return Overlap(trial)
        note("The arms' shares differ between the strata, so each stratum has its own chances.")
        trial = replace(trial, chances=by_stratum)
    slim = trial.chances < (floors := _floors(trial.chances))
    if is_estimated:
        doubtful = slim & ~_is_borne_out(trial, slim, floors[:, 0])[:, None]
        if doubtful.any():
            note(
                f"The estimated chance of some arm is slim in {doubtful.any(axis=0).sum():,} of "
                "the rows, but their own arms do not bear that out. They are kept, with that "
                "chance raised to the least that is not slim."
            )
            raised = np.where(doubtful, floors, trial.chances)
            trial, slim = replace(trial, chances=raised / raised.sum(axis=0)), slim & ~doubtful
    else:
        slim = np.array([_too_few(*own, least) for own in zip(trial.chances, slim, strict=True)])
    lacking = np.asarray(slim.any(axis=0))
    if not lacking.any():
        return Overlap(trial)
    tree, where = _tree_of(trial, lacking, seed), ""
    leaves = {tree.rule_of(node.id): node.prediction > 0.5 for node in tree.nodes if node.is_leaf}
    rules, others = ([rule for rule in leaves if leaves[rule] == side] for side in (True, False))
    if rules:
        lacking |= tree.predict(trial.data.X) > 0.5
        where = f" No effect is predicted where {', or where '.join(rules)}."
        if len(others) < len(rules):
            where = f" Effects are predicted only where {', or where '.join(others)}."
    arms = " or ".join(repr(trial.design.arms[at]) for at in np.flatnonzero(slim.any(axis=1)))
    if lacking.all():
        raise ValueError(
            f"No rows had a fair chance of every arm: the propensity of {arms} is near 0 wherever "
            "the others are given. Leave out any column that gives away the treatment."
        )
    known = trial.take(~lacking)
    known.check_arms(least, ", among rows with a fair propensity for every arm")
    caution = (
        f"{lacking.sum():,} of the rows ({percent(lacking.mean())}) had almost no chance of the "
        f"arm {arms}, by their {'estimated ' * is_estimated}propensity. Their effect is unknown, "
        f"so they are left out, and all results are for the other {known.data.n_rows:,}.{where}"
    )
    return Overlap(known, tree if rules else None, caution)


def _estimated(trial: Trial, rng: np.random.Generator, clock: Clock) -> Floats:
    """Each arm against the rest."""
    fitter = CrossFitter(trial.data, [], (trial.arm > 0).astype(float), rng, clock)
    chances = [fitter.chance_of(trial.arm == arm) for arm in range(1, trial.n_arms)]
    chances.insert(0, fitter.chance_of(trial.arm == 0) if chances[1:] else 1 - chances[0])
    return np.array(chances) / np.sum(chances, axis=0)


def _by_stratum(trial: Trial) -> Floats | None:
    """The arms' shares in each row's stratum, if those differ by more than chance."""
    strata, clusters, n_arms = trial.data.design.strata, trial.data.design.clusters, trial.n_arms
    if strata is None or not strata.any():
        return None

    def table(weights: Floats | None) -> Floats:
        counts = np.bincount(strata * n_arms + trial.arm, weights, (strata.max() + 1) * n_arms)
        return counts.reshape(-1, n_arms).astype(float)

    seen = table(None)
    if clusters is not None:  # The rows of a group that share an arm may have got it together.
        cells = clusters * np.int64(n_arms) + trial.arm
        is_whole = np.count_nonzero(np.bincount(cells)) == clusters.max() + 1
        seen = table(1 / np.bincount(cells)[cells]) if is_whole else seen
    expected = np.outer(seen.sum(axis=1), seen.sum(axis=0)) / seen.sum()
    statistic = ((seen - expected) ** 2 / expected).sum()
    if chdtrc((len(seen) - 1) * (n_arms - 1), statistic) > _UNEVEN_STRATA:
        return None
    sizes = table(trial.data.weights)
    return (sizes / sizes.sum(axis=1, keepdims=True)).T[:, strata]


def _floors(chances: Floats) -> Floats:
    """`[arm, 1]`: a tenth of its mean chance, among the rows that reach every floor."""
    floors = np.zeros((len(chances), 1))
    for _ in range(_TRIMMINGS):
        if (kept := (chances >= floors).all(axis=0)).any():
            floors = _SLIM * chances.mean(axis=1, keepdims=True, where=kept)
    return floors


def _is_borne_out(trial: Trial, slim: NDArray[np.bool_], floors: Floats) -> NDArray[np.bool_]:
    """By arm: whether those rows are seen to lack it. Models often put an outlier near 0."""
    due = slim.sum(axis=1) * floors / _SLIM
    got = np.bincount(trial.arm, np.choose(trial.arm, slim), trial.n_arms)
    # Two standard deviations more than slim chances would give refute them.
    return (due >= _TELLING) & (got <= _SLIM * due + 2 * np.sqrt(_SLIM * due))


def _too_few(chances: Floats, slim: NDArray[np.bool_], least: int) -> NDArray[np.bool_]:
    """A known chance may be slim, if so many rows have it that `least` of them get the arm."""
    ordered = np.sort(chances[slim])
    enough = np.append(ordered, np.inf)[np.searchsorted(ordered.cumsum(), least)]
    return slim & (chances < enough)


def _tree_of(trial: Trial, lacking: NDArray[np.bool_], seed: int) -> FittedTree:
    data = replace(trial.data, y=lacking * 1.0)
    problem = make_problem(data, leaf={"kind": "normal", "rate": 0.05}, max_leaves=_MOST_LEAVES)
    ranks = Ranks.of(replace(problem.data, X=data.X))
    trees = search_trees(Space.of(problem, ranks, "robust", 0, False, seed), "cpu", None)
    tree = trees.by_size[trees.found.modal_size - 1].tree
    schema = replace(tree.domain.schema, optional=data.schema.optional)
    return replace(tree, domain=replace(tree.domain, schema=schema))
