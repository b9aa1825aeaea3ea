"""Whether fits on a device are right."""

from typing import Any

import jax
import numpy as np

from bcart_jax import ShortTreeClassifier, ShortTreeRegressor
from bcart_jax._present.posterior import ToldPosterior
from bcart_jax._sampler.posterior import fit_posterior
from bcart_jax._sampler.run import Settings
from bcart_jax.methods import SoftTreeRegressor
from scripts.benchmark import cases
from scripts.benchmark.stepping import fit_with_early_independence
from scripts.gpu.jobs import Result


def matches_the_answer(name: str, device: str, independence: bool = False) -> Result:
    case, fit = cases.load(name), fit_with_early_independence if independence else fit_posterior
    posterior = fit(case.problem(), Settings(device=device, back_end="kernel"))
    summary = ToldPosterior.of(posterior).summary()
    distance = cases.distance(summary, case.answer)
    return {
        "answer": name + " with the independence move" * independence,
        "passed": bool(summary["converged"] and distance <= (0.03 if name == "biopsy" else 0.02)),
        "distance": round(distance, 4),
        **{key: summary[key] for key in ("converged", "back_end", "restarts", "steps", "seconds")},
    }


def draws_as_the_cpu_does(name: str, device: str, back_end: str, **model: Any) -> Result:
    """Sums are exact. Scores may differ in their last bit, which all but never changes a draw."""
    problem = cases.load(name).problem(**model)
    here, there = (
        fit_posterior(problem, Settings(restarts=4, steps=256, **where))
        for where in ({"device": device, "back_end": back_end}, {"device": "cpu"})
    )
    same = jax.tree.all(jax.tree.map(np.array_equal, here.draws.trees, there.draws.trees))
    return {"same_draws": name, **model, "passed": same, "back_end": here.effort.back_end}


def short_tree_is_the_cpus(name: str, device: str) -> Result:
    """Sums are exact and the host scores them, so every resample's tree is the same."""
    case = cases.load(name)
    estimator = ShortTreeRegressor if case.task == "regression" else ShortTreeClassifier
    here, there = (
        estimator(max_leaves=4, resamples=20, device=where, random_state=0).fit(case.X, case.y)
        for where in (device, "cpu")
    )
    same = here.splits_.equals(there.splits_) and here.sizes_["loss"].equals(there.sizes_["loss"])
    return {"same_short_tree": name, "passed": same, "back_end": here._fitted.back_end}


def cpu_fit_leaves_the_device_alone(device: str) -> Result:
    case = cases.load("kyphosis")
    model = case.fit(restarts=4, steps=256, device="cpu")
    _ = model.predict_proba(case.X), model.feature_importances_, str(model.posterior_)
    taken = (jax.devices(device)[0].memory_stats() or {}).get("peak_bytes_in_use", 0)
    return {"bytes_taken_by_a_cpu_fit": taken, "passed": taken == 0}


def soft_tree_agrees_with_the_cpu(device: str) -> Result:
    case = cases.load("ozone")
    trees = (
        SoftTreeRegressor(device=where, tree_steps=256, random_state=0) for where in (device, "cpu")
    )
    here, there = (tree.fit(case.X, case.y).predict(case.X) for tree in trees)
    gap = float(np.abs(here - there).mean() / case.y.std())
    return {"soft_tree_gap": gap, "passed": gap < 0.01}
