"""A run of format 1, whose restarts learned together, as the groups of today."""

from typing import Any

import numpy as np

from bcart_jax._io.runs import SAMPLE, learned_by
from bcart_jax._sampler.groups.plan import group_seeds, restarts_by_group

Keys = dict[str, Any]


def segment(**old: Any) -> Keys:
    return {"sample": {key.name: old.pop(key.name) for key in SAMPLE.keys}} | old


def divided_run(leaps: bool = False, **old: Any) -> Keys:
    """Its restarts learned together. Each group takes some, and a copy of what they knew."""
    proposal, _ = old.pop("favourites"), old.pop("schedule")
    slots, counts = np.unique(proposal["tickets"][proposal["tickets"] >= 0], return_counts=True)
    learned = {"rule_tests": proposal["tests"][slots], "rule_subsets": proposal["subsets"][slots]}
    learned |= {"rule_counts": counts, "independence": np.array(leaps)}
    alike = {key: old.pop(key) for key in ("betas", "draws_per_round", "step", "settled")}
    alike |= {"warm_up": old.pop("tuned_at")}
    alike |= {"learned": learned_by(old["sampler"]).write(learned)}
    chains = {key: old.pop(key) for key in ("trees", "from_prior", "segments")}
    best = {key: old.pop(key) for key in ("heaviest", "best_fitting")}
    members, groups = restarts_by_group(len(chains["from_prior"])), []
    for seed, own in zip(group_seeds(old["seed"], len(members)), members, strict=True):
        group = {"seed": seed} | alike | _rows(chains, own)
        for key, found in best.items():
            group[key] = _rows(found, np.isin(found["restarts"], own))
            group[key]["restarts"] -= own[0]
        groups.append(group)
    return old | {"groups": groups, "shared_until": alike["step"]}


def _rows(value: Any, index: np.ndarray, key: str = "") -> Any:
    """Of every array within plain data, but for those that all restarts share."""
    if isinstance(value, dict):
        return {key: _rows(item, index, key) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_rows(item, index) for item in value]
    is_shared = key in ("betas", "draw_steps") or not isinstance(value, np.ndarray)
    return value if is_shared else value[index]
