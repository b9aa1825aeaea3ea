"""A run, with enough about its problem to refuse to continue it on another."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from bcart_jax._estimators import codec, files
from bcart_jax._model.problem import Problem
from bcart_jax._posterior import Posterior
from bcart_jax._sampling import Run, Settings


@dataclass(frozen=True, eq=False)
class Checkpoint:
    identity: dict[str, Any]
    run: Run

    @classmethod
    def of(cls, posterior: Posterior | None) -> Self:
        if posterior is None or posterior.run is None:
            raise ValueError("This model was not fitted by chains, so it has no run to continue.")
        return cls(identity_of(posterior.problem), posterior.run)

    def run_for(self, problem: Problem, settings: Settings) -> Run:
        run = self.run
        remedy = "Use the same again, or start a new run with another file."
        for name, value in identity_of(problem).items():
            if self.identity[name] != value:
                raise ValueError(f"The run to continue was made with other {name}. {remedy}")
        for name in "sampler", "seed", "restarts":
            if getattr(settings, name) not in (None, getattr(run, name)):
                raise ValueError(
                    f"The run to continue was made with {name} {getattr(run, name)!r}. {remedy}"
                )
        return run


def read_checkpoint(
    resume: files.PathLike | None, checkpoint: files.PathLike | None
) -> Checkpoint | None:
    """The run that a fit continues: that of `resume`, or else of a `checkpoint` that exists."""
    if resume is not None:
        kind, saved = files.read(resume)
        return saved if kind == "checkpoint" else Checkpoint.of(getattr(saved, "posterior_", None))
    if checkpoint is None or not Path(checkpoint).expanduser().is_file():
        return None
    kind, saved = files.read(checkpoint)
    if kind != "checkpoint":
        raise ValueError(
            f"The checkpoint would overwrite the model {str(checkpoint)!r}. Rename it."
        )
    return saved


def identity_of(problem: Problem) -> dict[str, Any]:
    data = problem.data
    return {
        "data, weights, cuts or splits": _digest((data.schema, data.codes, data.y, data.weights)),
        "leaf settings": _digest((problem.model.leaf, problem.statistics)),
        "prior settings": problem.prior,
        "limits on min_samples_leaf, max_depth or max_leaves": (
            problem.min_samples_leaf,
            problem.max_depth,
            problem.max_leaves,
        ),
    }


def _digest(value: Any) -> str:
    document, arrays = codec.encode(value)
    digest = hashlib.sha256(json.dumps(document).encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
