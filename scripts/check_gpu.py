"""Check and time everything on a GPU in one go: python -m scripts.check_gpu

With `--device cpu` it rehearses on the XLA back end, which is the code that a GPU runs.
"""

import functools
import re
import sys
import warnings
from typing import Any

import click
import jax
import numpy as np

from bcart_jax._kernels.base import Target
from bcart_jax._kernels.independence import Independence
from bcart_jax._model.problem import Problem
from bcart_jax._posterior import fit_posterior
from bcart_jax._rows import load_rows
from bcart_jax._run import Settings
from bcart_jax._run.chunk import run_chunk
from bcart_jax._run.devices import find_devices
from bcart_jax._run.runner import Runner
from bcart_jax._tree.arrays import take
from bcart_jax._tree_proposal import learn_tree_proposal
from scripts.benchmark import cases
from scripts.benchmark.processes import own_fits
from scripts.benchmark.stepping import fit_with_early_independence

# The steps of each chain, the restarts to try, and the ratio to one CPU core that is aimed at.
_TIMINGS = {
    "kyphosis": (2048, (512, 2048, 8192), 20),
    "friedman_10000": (512, (32, 256, 1024), 50),
    "friedman_100000": (128, (32, 128), 50),
}
_OTHER_MODELS: list[dict[str, Any]] = [{"leaf": "linear"}, {"splits": "oblique"}]


def traced_chunk(problem: Problem, independence: bool = False) -> jax.stages.Traced:
    """The loop that a GPU runs, for one ladder. Call it, and lower it, in 64-bit mode."""
    runner = Runner(problem, Settings(restarts=1))
    group = runner.start().groups[0]
    kernels, ladder = runner.kernels(group), take(group.ladders, 0)
    if independence:
        kernels += (Independence(learn_tree_proposal(problem, ladder.trees)),)
    target = Target(problem.model, load_rows(problem, "gpu"))
    chunk = jax.jit(functools.partial(run_chunk, (32, 1)))
    return chunk.trace(target, np.array([0, 256]), kernels, ladder)


def count_kernels(device: str) -> None:
    with jax.enable_x64(), jax.default_device(find_devices(device)[0]):
        program = traced_chunk(cases.load("kyphosis").problem()).lower().compile().as_text()
    kernels = re.findall(r' fusion\(.*op_name="([^"]*)"', program)
    in_step = [name for name in kernels if name.count("while/body") >= 2]
    in_moves = sum("branch_" in name for name in in_step)
    click.echo(
        f"Fused kernels: {len(in_step) - in_moves} in every step, and {in_moves} more among the "
        "moves, of which one runs."
    )


def answers_hold(name: str, settings: dict[str, Any], independence: bool = False) -> bool:
    case, fit = cases.load(name), fit_with_early_independence if independence else fit_posterior
    summary = fit(case.problem(), Settings(**settings)).summary()
    distance = cases.distance(summary, case.answer)
    click.echo(
        f"{name}{' with independence' * independence}: converged {summary['converged']}, "
        f"{distance:.3f} from the answer, {summary['restarts']} restarts, "
        f"seconds {summary['seconds']}"
    )
    return summary["converged"] and distance <= (0.03 if name == "biopsy" else 0.02)


def agrees_with_the_cpu(model: dict[str, Any], settings: dict[str, Any]) -> bool:
    case, run = cases.load("ozone"), {"restarts": 32, "steps": 4096, **model}
    here = case.fit(**run, **settings).predict(case.X)
    there = case.fit(**run, device="cpu").predict(case.X)
    gap = np.abs(here - there).mean() / case.y.std()
    click.echo(f"{model}: predictions differ from the CPU's by {gap:.1e} of the target's spread")
    return gap < 0.05


def time_steps(name: str, settings: dict[str, Any]) -> None:
    steps, choices, aim = _TIMINGS[name]
    found = own_fits(name, 1, {"steps": 4 * steps})
    one_core, case = found["steps"] / found["sampling_seconds"], cases.load(name)
    for restarts in choices if settings["device"] == "gpu" else (4,):
        effort = case.fit(restarts=restarts, steps=steps, **settings).posterior_.effort
        speed = effort.steps / effort.sampling_seconds
        click.echo(
            f"{name}, {restarts * effort.rungs:,} chains: {speed:,.0f} steps a second, "
            f"{speed / one_core:.2f} times one core's kernel (the aim is {aim}), "
            f"after {effort.compile_seconds:.0f} s of compiling"
        )


@click.command(help=__doc__)
@click.option("--device", type=click.Choice(["gpu", "cpu"]), default="gpu", show_default=True)
def main(device: str) -> None:
    warnings.simplefilter("ignore")
    settings = {"device": device, "back_end": "xla"}
    click.echo(f"jax {jax.__version__} on {find_devices(device)[0].device_kind}")
    count_kernels(device)
    names = cases.REFERENCES if device == "gpu" else ["kyphosis"]
    passed = [answers_hold(name, settings) for name in names]
    passed.append(answers_hold("kyphosis", settings, independence=True))
    passed += [agrees_with_the_cpu(model, settings) for model in _OTHER_MODELS]
    for name in _TIMINGS:
        time_steps(name, settings)
    sys.exit(0 if all(passed) else "A check failed.")


if __name__ == "__main__":
    main()
