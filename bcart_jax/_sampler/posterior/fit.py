"""From a problem and the user's settings to its posterior."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import jax
import joblib
import numpy as np
import pandas as pd

from bcart_jax._model.problem import Problem
from bcart_jax._native.devices import local_device
from bcart_jax._sampler.adaptation import SAMPLERS
from bcart_jax._sampler.diagnostics.shares import leaves_table, root_table
from bcart_jax._sampler.groups.records import count_trees, joined_by_ladder
from bcart_jax._sampler.posterior.assessment import Assessment
from bcart_jax._sampler.posterior.from_exact import exact_posterior
from bcart_jax._sampler.posterior.identity import identifier
from bcart_jax._sampler.posterior.pooling import pooled_fields
from bcart_jax._sampler.posterior.posterior import Effort, Posterior
from bcart_jax._sampler.run import Run, Settings
from bcart_jax._sampler.run.runner import Runner
from bcart_jax._sampler.run.stopping import Progress, run_to_stop
from bcart_jax._tree.arrays import take


def fit_posterior(
    problem: Problem,
    settings: Settings,
    *,
    resume: Run | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> Posterior:
    """Ctrl-C ends the sampling, and what was drawn until then is pooled."""
    is_exact = settings.sampler == "exact"
    if problem.model.constraints and (is_exact or SAMPLERS[settings.sampler].is_search):
        raise ValueError(
            f"The sampler {settings.sampler!r} cannot honour monotonic_cst or top_splits. Use "
            '"tempered" or "restarts".'
        )
    with jax.default_device(local_device(settings.device)):
        if is_exact:
            return exact_posterior(problem, settings.seed)
        runner = Runner(problem, settings)
        assess = functools.lru_cache(1)(functools.partial(Assessment, runner))
        run = resume or runner.start()
        with ThreadPoolExecutor(1) as beside:
            if joblib.cpu_count() > 1:  # Pooling's program compiles while the sampler's does.
                beside.submit(identifier, problem, take(run.groups[0].trees, np.s_[0, :1]))
            run, stopped_by = run_to_stop(runner, run, assess, on_progress)
        return _pooled(runner, assess(run), stopped_by)


def _pooled(runner: Runner, found: Assessment, stopped_by: str) -> Posterior:
    problem, run, evidence = runner.problem, found.run, found.evidence
    schema, kept = problem.data.schema, run.kept
    counts = (kept.leaves, kept.roots) if kept else count_trees(found.draws, len(schema.columns))
    leaves = leaves_table(counts[0])
    effort = Effort(
        device=runner.engine.platform,
        back_end=runner.engine.back_end,
        restarts=run.restarts,
        rungs=run.n_rungs,
        steps=run.all_steps,
        compile_seconds=run.compile_seconds,
        sampling_seconds=run.sampling_seconds,
        stopped_by=stopped_by,
        groups=len(run.groups),
    )
    return Posterior(
        problem=problem,
        sampler=run.sampler,
        run=run,
        leaves=leaves,
        root=root_table(schema, counts[1]),
        verdict=found.verdict,
        ladder=_ladder_table(run),
        log_evidence=evidence.value if evidence else None,
        log_evidence_error=evidence.error if evidence else None,
        effort=effort,
        **pooled_fields(found.visited, problem, leaves.index, found.normaliser),
    )


def _ladder_table(run: Run) -> pd.DataFrame:
    group = max(run.groups, key=lambda group: group.n_rungs)
    betas, rejection = group.betas, np.full(run.n_rungs, np.nan)
    if kept := run.kept_segments(group):
        steady = joined_by_ladder(kept)
        betas, rejection = steady.betas, np.append(steady.rejection_rates, np.nan)
    return pd.DataFrame({"beta": betas, "rejection": rejection}).rename_axis("rung")
