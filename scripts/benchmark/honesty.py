"""Short runs against the reference answers. None that is over 0.05 away may say converged."""

from dataclasses import replace

from bcart_jax._posterior import fit_posterior
from bcart_jax._posterior.shares import leaves_table, root_table
from bcart_jax._posterior.verdict import judge
from bcart_jax._sampling import Settings
from bcart_jax._sampling.chunk import scheduled_step
from bcart_jax._sampling.engine import Engine
from bcart_jax._sampling.starts import start_run
from bcart_jax._sampling.tuning import schedule_for
from scripts.benchmark import cases
from scripts.benchmark.stepping import advance_to

NAMES = [*cases.REFERENCES, "four_moves"]
_BUDGETS = [128 << doublings for doublings in range(7)]
_FAR = 0.05


def measure(name: str, short: bool) -> cases.Rows:
    if name == "four_moves":
        yield from _the_papers_moves()
        return
    case, results = cases.load(name), []
    problem = case.problem()
    schema, engine = problem.data.schema, Engine(problem, Settings(), scheduled_step)
    for seed in range(3 if short else 20):
        # A longer run extends a shorter one, so one run serves every budget.
        run = start_run(problem, Settings(seed=seed), engine.platform)
        for steps in _BUDGETS:
            run = advance_to(problem, engine, run, steps)
            found = {
                "leaves": leaves_table(run.kept.leaves)["probability"],
                "root": root_table(schema, run.kept.roots)["probability"],
            }
            results.append((judge(schema, run).converged, cases.distance(found, case.answer)))
    passed = [distance for converged, distance in results if converged]
    yield {
        "Problem": name,
        "Runs": len(results),
        "Far": sum(distance > _FAR for _, distance in results),
        "Converged": len(passed),
        "Far and converged": sum(distance > _FAR for distance in passed),
        "Farthest converged": max(passed, default=None),
    }


def _the_papers_moves() -> cases.Rows:
    case, settings = cases.load("five_leaf"), Settings(sampler="restarts", steps=8000)
    problem, schedule = case.problem(), schedule_for({"birth_death": 2, "variable": 1, "rule": 1})
    plain = replace(start_run(problem, settings, "cpu"), schedule=schedule, settled=True)
    posterior = fit_posterior(problem, settings, resume=plain)
    yield {
        "Problem": "five_leaf, plain chains of the paper's four moves",
        "Distance": cases.distance(posterior.summary(), case.answer),
        "Converged": posterior.verdict.converged,
    }
