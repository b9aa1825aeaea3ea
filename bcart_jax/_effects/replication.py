"""An effect tree, tried on the rows of another trial."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from bcart_jax._effects.chances import with_chances
from bcart_jax._effects.clock import Clock
from bcart_jax._effects.means import arm_table, leaf_means, overall_effects
from bcart_jax._effects.policy import Trained, gains, mean_with_interval
from bcart_jax._effects.result import Effects, Replication
from bcart_jax._effects.scores import score_rows
from bcart_jax._effects.selection import Estimate
from bcart_jax._effects.trial import Trial
from bcart_jax._errors import listing
from bcart_jax._notices import collecting, notify

_LEAST_OF_AN_ARM = 2


def settings_to_repeat(effects: Effects) -> dict[str, Any]:
    """Those under which new rows are read as the training rows were."""
    design = effects.design
    event = {} if design.event is None else {"event": design.event}
    return {"control": design.control, "horizon": design.horizon, "cuts": None, **event}


def replicate(effects: Effects, trial: Trial, seed: int) -> Replication:
    """The leaves were fixed beforehand, so their intervals are the plain ones."""
    trial, tree, size = _in_order(trial, effects), effects.tree, effects.short.tree.n_leaves
    with collecting() as cautions:
        if not (known := tree.places(trial.data.X) >= 0).all():
            trial = trial.take(known)
            notify(f"{np.sum(~known):,} new rows are left out, as the tree has no effect for them.")
        trial, _, caution = with_chances(trial, _LEAST_OF_AN_ARM, seed, Clock())
        if caution:
            notify(caution)
        leaves, design = tree.places(trial.data.X), trial.data.design
        rows, outcomes = arm_table(trial, leaves, size)
        if np.array_equal(rows, effects.rows) and np.allclose(outcomes, effects.outcomes, 1e-6, 0):
            notify("These seem to be the training rows, which are bound to bear the tree out.")
        if tree.domain.weighting.has_groups and design.groups is None:
            notify(
                "The training rows came in groups. Give these rows' too, or errors are too small."
            )
    scores = score_rows(trial, np.random.default_rng([seed, 5]), Clock())
    means = leaf_means(trial, scores, leaves, size)
    estimates = np.array([[mean.estimate() for mean in own] for own in means])

    fitted = effects.estimates[..., 0].T
    centred, found = (
        own - np.average(own, axis=1, weights=design.weights)[:, None]
        for own in (fitted[:, leaves] / scores.noise, scores.effects / scores.noise)
    )
    slope = [math.nan] * 3
    if np.ptp(centred, axis=1).any():
        spread = np.average((centred**2).sum(axis=0), weights=design.weights)
        slope = mean_with_interval(design, (centred * found).sum(axis=0) / spread).tolist()
    table = None
    if effects.policy is not None:
        trained = Trained(fitted, effects.sizes, np.arange(len(leaves)), leaves)
        table = gains(effects.policy, scores.effects, design, [trained])[0]
    return Replication(
        rows, estimates, overall_effects(trial, scores), Estimate(*slope), table, cautions
    )


def _in_order(trial: Trial, effects: Effects) -> Trial:
    own, wanted = trial.design.arms, effects.design.arms
    if set(own) != set(wanted):
        raise ValueError(
            f"The new rows have the arms {listing(own)}, and the tree compares {listing(wanted)}. "
            "Give rows of just those."
        )
    places = np.array([wanted.index(arm) for arm in own], np.uint8)
    chances = trial.chances[places.argsort()]
    return replace(trial, design=effects.design, arm=places[trial.arm], chances=chances)
