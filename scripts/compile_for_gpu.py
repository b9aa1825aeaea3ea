"""Compile for an H100, with no card: python -m scripts.compile_for_gpu

It fails if the host must act within a chunk of the sampler's steps or a batch of the short tree's
jobs, if a step has over 8 launches, or if a register spills.
It needs nvcc, and jax-cuda13-plugin and jax-cuda13-pjrt of the same version as jax, such as 0.11.2.
"""

import ctypes
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any
from unittest import mock

import click
import jax
import numpy as np
from jax.experimental import topologies
from jax.sharding import Mesh, SingleDeviceSharding

from bcart_jax import _native as _rows
from bcart_jax._native import library
from bcart_jax._native.cuda import launch_shape
from bcart_jax._sampler.groups.plan import FEWEST_RUNGS, USUAL_RUNGS
from bcart_jax._sampler.kernels.base import SWEEP
from bcart_jax._sampler.kernels.independence import Independence
from bcart_jax._sampler.run import engine
from bcart_jax._sampler.tree_proposal import learn_tree_proposal
from bcart_jax._search.short import Ranks
from bcart_jax._search.short.card import Card, answer
from bcart_jax._search.short.space import Space
from bcart_jax._tree.arrays import take
from scripts.benchmark import cases
from scripts.gpu.build import CHECKOUT, build_kernels, spilled_bytes
from scripts.gpu.timing import Loop

_CHAINS = 4096
_MOST_LAUNCHES = 8
_LADDERS_TURNS = 8  # of the independence move, times a ladder's rungs
_CONTROL_FLOW = {"kWhile", "kConditional"}
# The table, the model's settings, and whether the independence move is on.
_PROGRAMS: tuple[tuple[str, dict[str, Any], bool], ...] = (
    ("friedman_100", {}, False),
    ("friedman_100", {"leaf": "gamma", "monotonic_cst": {"x3": 1}}, True),
    ("friedman_20000", {"max_leaves": 32}, True),
)
# XLA's description of the card. With no driver's version it would record no loop in a graph.
_H100 = """
platform_name: "CUDA"  device_description_str: "NVIDIA H100 80GB HBM3"
runtime_version { major: 13 }  dnn_version_info { major: 9 minor: 7 }
gpu_device_info {
  driver_version: "13.0.0"  runtime_version: "13.0.0"  cuda_compute_capability { major: 9 }
  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 2048
  registers_per_block_limit: 65536  registers_per_core_limit: 65536
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472  l2_cache_size: 52428800
  device_memory_size: 84929347584  memory_bandwidth: 3352320000000
}"""


class _Compiled(Exception):
    """Ends a chunk that cannot run."""


def compile_chunk(card: Any, name: str, settings: dict[str, Any], independence: bool) -> Any:
    """The engine's own program, for the card in place of the CPU."""
    case, mesh, real = cases.load(name), Mesh([card], ("blocks",)), engine._compile
    problem = case._replace(y=case.y.abs()).problem(**settings)

    def for_the_card(shape: Any, _: Mesh, *more: Any) -> None:
        raise _Compiled(real(shape, mesh, *more))

    cuda = library.Library(None, is_cuda=True, options=library.ONE_GRAPH)
    with (
        mock.patch.object(_rows, "library_for", lambda *_: cuda),
        mock.patch.object(
            engine, "with_checked_sweeps", lambda _, rows, __: replace(rows, whole_sweeps=True)
        ),
    ):
        loop = Loop(problem, "cpu", "kernel", _CHAINS)
    loop.engine.platform, loop.engine._threads = "gpu", 1
    if independence:
        move = Independence(learn_tree_proposal(problem, take(loop.jobs[0].ladders.trees, 0)))
        loop.jobs = [job._replace(kernels=(*job.kernels, move)) for job in loop.jobs]
    try:
        with mock.patch.object(engine, "_compile", for_the_card):
            loop.advance(8)
    except _Compiled as done:
        return done.args[0]


def compile_jobs(card: Any) -> Iterator[tuple[str, Any]]:
    """The search's programs in turn, for a table with levels."""
    problem = cases.load("five_leaf").problem(max_leaves=8)
    table = Space.of(problem, Ranks.of(problem.data), "robust", 0, False, 0).table
    rows, packed = Card(table, jax.devices()[0]).rows, np.zeros((64, 64), np.int32)

    def on_the_card(array: Any) -> Any:
        own = np.asarray(array)
        return jax.ShapeDtypeStruct(own.shape, own.dtype, sharding=SingleDeviceSharding(card))

    with jax.enable_x64():
        for name, room in ("divide nodes", 0), ("take histograms", 256):
            static = table.fields["words"], room, table.fields["n_binned"]
            yield name, answer.lower(*jax.tree.map(on_the_card, (rows, packed)), *static).compile()


def last_listing(folder: str) -> tuple[str, list[str]]:
    """Of the thunks of the latest program, and the kinds of those that the host launches."""
    listing = max(Path(folder).glob("*after_thunk_passes.txt")).read_text()
    return listing, re.findall(r"^\d+: (k\w+)", listing, re.MULTILINE)


def launches_in_a_step(listing: str, n_rows: int, n_rungs: int) -> float:
    """From a listing of thunks. Its first loop is over sweeps, and holds one that swaps once.

    After that may come the independence move's, in which batches of ladders take turns.
    """
    thunks = re.findall(r"^( *)\d+: (k\w+)", listing, re.MULTILINE)
    sizes = [
        len(list(takewhile(lambda thunk, own=indent: thunk[0] > own, thunks[index + 1 :])))
        for index, (indent, kind) in enumerate(thunks)
        if kind == "kWhile"
    ]
    sweep, _, move, turn = sizes if len(sizes) > 2 else (*sizes, 0, 0)
    # Where blocks share a chain's rows, a call launches two more kernels for each pass.
    shared = 2 * (launch_shape(n_rows, _CHAINS)[1] > 1)
    move_in_all = move and move - turn + (turn + shared) * max(1, _LADDERS_TURNS // n_rungs)
    return (sweep - move) / SWEEP + shared + move_in_all / Independence.period


@click.command(help=__doc__)
@click.option("--build/--no-build", default=True, help="Or use the kernels in this checkout.")
def main(build: bool) -> None:
    faults = (
        ["The CUDA kernel spills registers."]
        if build and any(spilled_bytes(build_kernels()))
        else []
    )
    with tempfile.TemporaryDirectory() as folder:
        nvcc = Path(shutil.which("nvcc") or sys.exit("There is no nvcc.")).resolve()
        toolkit = nvcc.parents[1]
        if not (toolkit / "nvvm").is_dir():  # That one is a script which starts the real one.
            toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
        dump = f"--xla_dump_to={folder} --xla_dump_hlo_module_re=chunk|answer"
        os.environ["XLA_FLAGS"] = f"--xla_gpu_cuda_data_dir={toolkit} {dump}"
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_enable_compilation_cache", False)
        card = topologies.get_topology_desc(
            "h100", "cuda", target_config=_H100, topology="1x1x1"
        ).devices[0]
        kernel = ctypes.CDLL(str(CHECKOUT / "bcart_jax" / "_cuda_kernel.so"))
        library.register(kernel, library.CUDA_HANDLERS, "CUDA")
        for name, settings, independence in _PROGRAMS:
            memory = compile_chunk(card, name, settings, independence).memory_analysis()
            listing, by_host = last_listing(folder)
            click.echo(
                f"{name}, {settings}{' and the independence move' * independence}: "
                f"the host launches {', '.join(by_host)}. "
                f"{memory.temp_size_in_bytes // _CHAINS:,} bytes a chain."
            )
            n_rows = int(name.removeprefix("friedman_"))
            usual, most = (
                launches_in_a_step(listing, n_rows, n) for n in (USUAL_RUNGS, FEWEST_RUNGS)
            )
            click.echo(f"A step has {usual:.1f} launches, or {most:.1f} on the shortest ladders.")
            faults += [f"{name} has too many launches."] * (usual > _MOST_LAUNCHES)
            faults += [f"The host runs a loop of {name}."] * bool(_CONTROL_FLOW & set(by_host))
        for name, _ in compile_jobs(card):
            by_host = last_listing(folder)[1]
            click.echo(f"To {name}, the host launches {', '.join(by_host)}.")
            faults += [f"The host runs a loop to {name}."] * bool(_CONTROL_FLOW & set(by_host))
    sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    main()
