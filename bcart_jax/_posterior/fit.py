"""From a problem and the user's settings to its posterior."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bcart_jax._model.problem import Problem
from bcart_jax._posterior.evidence import ladder_evidence
from bcart_jax._posterior.from_exact import exact_posterior
from bcart_jax._posterior.pooling import candidates, pooled_fields
from bcart_jax._posterior.posterior import Effort, Posterior
from bcart_jax._posterior.shares import leaves_table, root_table
from bcart_jax._posterior.stopping import Progress, run_to_stop
from bcart_jax._posterior.verdict import judge
from bcart_jax._posterior.visited import Visited
from bcart_jax._sampling import Run, Settings, dms1998, plan
from bcart_jax._sampling.engine import Engine
from bcart_jax._sampling.records import count_trees, joined_by_ladder
from bcart_jax._sampling.sampler import STEP_FUNCTIONS
from bcart_jax._sampling.starts import start_run
from bcart_jax._tree.arrays import take


def fit_posterior(
    problem: Problem,
    settings: Settings,
    *,
    resume: Run | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> Posterior:
    """Ctrl-C ends the sampling, and what was drawn until then is pooled."""
    if settings.sampler == "exact":
        return exact_posterior(problem, settings.seed)
    driving = problem
    if settings.sampler == "dms1998":
        driving, settings = dms1998.as_in_the_paper(problem, settings)
    engine = Engine(driving, settings, STEP_FUNCTIONS[settings.sampler])
    run = resume or start_run(problem, settings, engine.platform)
    run, stopped_by = run_to_stop(problem, settings, engine, run, on_progress)
    return _pooled(problem, engine, run, stopped_by)


def _pooled(problem: Problem, engine: Engine, run: Run, stopped_by: str) -> Posterior:
    schema, kept = problem.data.schema, run.kept
    if kept is None:  # Too short for a draw, so the chains' last trees stand in.
        draws = take(run.trees, np.s_[:, :1])
        leaf_counts, root_counts = count_trees(draws, len(schema.columns))
    else:
        draws, leaf_counts, root_counts = kept.draws, kept.leaves, kept.roots
    others = candidates(run.heaviest, run.best_fitting, plan.affordable_trees(problem) // 2)
    visited, leaves = Visited(problem, draws, others), leaves_table(leaf_counts)
    evidence = ladder_evidence(problem, engine, run)
    # A search does not visit trees in proportion to their weights.
    matched = None if run.sampler == "dms1998" else visited.evidence_from_matches()
    estimates = [found for found in (evidence, matched) if found]
    normaliser = min(estimates, key=lambda found: found[1], default=None)
    effort = Effort(
        device=engine.platform,
        back_end=engine.back_end,
        restarts=run.restarts,
        rungs=run.n_rungs,
        steps=run.all_steps,
        compile_seconds=run.compile_seconds,
        sampling_seconds=run.sampling_seconds,
        stopped_by=stopped_by,
    )
    return Posterior(
        problem=problem,
        sampler=run.sampler,
        run=run,
        leaves=leaves,
        root=root_table(schema, root_counts),
        verdict=judge(schema, run),
        ladder=_ladder_table(run),
        log_evidence=evidence[0] if evidence else None,
        log_evidence_error=evidence[1] if evidence else None,
        effort=effort,
        **pooled_fields(visited, problem, leaves.index, normaliser),
    )


def _ladder_table(run: Run) -> pd.DataFrame:
    betas, rejection = run.betas, np.full(run.n_rungs, np.nan)
    if run.kept_segments:
        steady = joined_by_ladder(run.kept_segments)
        betas, rejection = steady.betas, np.append(steady.rejection_rates, np.nan)
    return pd.DataFrame({"beta": betas, "rejection": rejection}).rename_axis("rung")
