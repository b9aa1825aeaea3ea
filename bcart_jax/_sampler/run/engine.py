"""Sizes the blocks of ladders, and runs batches of them on threads or devices."""

import functools
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from bcart_jax._host import on_threads
from bcart_jax._model.problem import Model, Problem
from bcart_jax._native import back_end_name, chain_bytes, compiler_options, load_rows
from bcart_jax._native.devices import (
    as_on_first_host,
    device_memory,
    find_devices,
    host_threads,
    local_device,
    working_partitioner,
)
from bcart_jax._native.kernel import SHORT_TABLE
from bcart_jax._programs import QUICKLY, program_for
from bcart_jax._sampler.groups.plan import FEWEST_RUNGS, USUAL_RUNGS
from bcart_jax._sampler.groups.records import Outcome
from bcart_jax._sampler.kernels.base import SWEEP, Kernel, Target
from bcart_jax._sampler.kernels.compiled_moves import has_compiled_moves
from bcart_jax._sampler.run.blocks import Done, Job, by_restart, into_blocks
from bcart_jax._sampler.run.chunk import MOST_SWEEPS, run_chunk
from bcart_jax._sampler.run.settings import Settings
from bcart_jax._sampler.run.sweep_check import with_checked_sweeps
from bcart_jax._search.greedy import fine_cells
from bcart_jax._tree.arrays import take
from bcart_jax._tree.padding import power_of_two

_MOST_CHAINS = {"cpu": 256, "gpu": 65_536}  # in one call on one device
_MOST_CALLS = 8  # of a core in one chunk, unless a call would then have over eight times those
_WORTHWHILE_BLOCK = 32  # chains. Each block holds its own copy of its group's kernels.
_HEAVY = 1 << 24  # bytes of kernels, of which a core's cache can serve only one copy
_WORTH_COMPILING = 8192  # steps. Until then, ladders that shrink keep the program of longer ones.
_TRACE_SLOTS = {"cpu": 1 << 20, "gpu": 1 << 27}  # in one call on one device
_MEMORY_SHARE = 0.25
# Each batch has a core already. These passes would hand its small loops to XLA's thread pool.
_ONE_THREAD: dict[str, Any] = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,dot-library-rewriter"
}


class Engine:
    """No draw depends on the blocks, so they are sized to suit the machine."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        self.devices = find_devices(settings.device)
        self.platform = self.devices[0].platform
        self.compile_seconds, self._rungs = 0.0, 0
        self._threads = host_threads(self.devices)
        self._memory = as_on_first_host(device_memory(self.devices) * _MEMORY_SHARE / self._threads)
        self._mesh = Mesh(np.array(self.devices), ("blocks",))
        cells = fine_cells(problem) if problem.data.n_rows > SHORT_TABLE else None
        rows = load_rows(problem, self.platform, settings.back_end, cells)
        rows = with_checked_sweeps(problem, rows, local_device(settings.device))
        self._target = self._place(Target(problem.model, rows))
        self.back_end, self._options = back_end_name(rows), compiler_options(rows)
        # A CPU's are read where they lie. Those of several devices are fetched whole.
        self._keeps_traces = self.platform != "cpu" and self._mesh.size == 1
        # A CPU's last traces, each freed as a call needs its like. Freed together, their memory
        # would go back to the system, and every page of it would fault again.
        self._spent_traces: list[Any] = []
        # By the identities of the blocks' own arrays, which the entry keeps alive.
        self._placed: dict[tuple[int, ...], tuple[Any, jax.Array]] = {}

    def advance(
        self, jobs: Sequence[Job], first_step: int, last_step: int, model: Model | None = None
    ) -> tuple[list[Outcome], int]:
        """Each job's outcome and the step reached: the last, unless a trace has no more room.

        `model` is another model of the same table.
        """
        target = self._target._replace(model=self._place(model)) if model else self._target
        padding = max(job.ladders.trees.padding for job in jobs)
        while True:
            size, per_device = self._layout(jobs, padding, first_step)
            width = size // min(jobs[0].ladders.betas.shape[1], FEWEST_RUNGS)
            slots = min(_TRACE_SLOTS.get(self.platform, 1 << 20), self._memory // 16)
            length = int(min(max(slots // (per_device * width * padding), 32), MOST_SWEEPS))
            steps = first_step, min(last_step, (first_step // SWEEP + length) * SWEEP)
            blocks = [into_blocks(job, size, padding) for job in jobs]
            every_block = [block for own in blocks for block in own]
            done = self._run(target, steps, every_block, per_device, (length, width))
            if not any(block.ends.lacked_room.any() for block in done):
                break
            padding *= 2
        in_turn = iter(done)
        return [
            by_restart([next(in_turn) for _ in own], job.ladders.betas.shape)
            for job, own in zip(jobs, blocks, strict=True)
        ], steps[1]

    def _layout(self, jobs: Sequence[Job], padding: int, step: int) -> tuple[int, int]:
        """The chains in a block, and the blocks that a device runs at once. The rest take turns.

        A new layout means a new program, so it changes with the ladders as seldom as it can.
        """
        restarts, rungs = np.transpose([job.ladders.betas.shape for job in jobs])
        each = chain_bytes(self._target.rows, padding)
        if rungs.max() * each > self._memory / _MEMORY_SHARE:
            raise ValueError(
                f"One ladder of {rungs.max()} chains needs about "
                f"{rungs.max() * each / 1e9:.1f} GB, more than the device can spare. Lower "
                'max_leaves, use fewer rows or classes, or choose the sampler "restarts".'
            )
        self._rungs = max(rungs.max(), self._rungs * (step < _WORTH_COMPILING))
        usual, fewest = (min(self._rungs, most) for most in (USUAL_RUNGS, FEWEST_RUNGS))
        share = power_of_two(-(-restarts.sum() * usual // (self._threads * len(self.devices))))
        fitting = power_of_two(int(self._memory // each) + 1) // 2
        most = _MOST_CHAINS.get(self.platform, 256)
        if self.platform == "cpu":
            most = min(max(share // _MOST_CALLS, most), 8 * most)
        at_once = min(share, fitting, most)
        own = max(restarts.min() * fewest, min(restarts.min() * usual, _WORTHWHILE_BLOCK))
        if self.platform == "cpu" and max(_size_in_bytes(job.kernels) for job in jobs) > _HEAVY:
            own = at_once = min(
                fitting, _MOST_CHAINS["cpu"], power_of_two(restarts.min() * rungs.min())
            )
        size = int(max(rungs.max(), min(at_once, power_of_two(own))))
        return size, max(1, at_once // size)

    def _run(
        self,
        target: Target,
        steps: tuple[int, int],
        blocks: list[Job],
        per_device: int,
        trace_shape: tuple[int, int],
    ) -> list[Done]:
        """Blocks with like kernels form batches, and batches share the host's threads."""
        alike, size = defaultdict(list), per_device * len(self.devices)
        for index, block in enumerate(blocks):
            alike[tuple(map(type, block.kernels))].append(index)
        batches = [
            np.resize(indices[first : first + size], size).tolist()
            for indices in alike.values()
            for first in range(0, len(indices), size)
        ]
        calls, earlier, self._placed = [], self._placed, {}

        def place(*arrays: Any) -> Any:
            """Of a kernel's arrays, few but the scalars change with each segment."""
            if not np.ndim(arrays[0]):
                return self._send(_stack(*arrays), "blocks")
            key = tuple(map(id, arrays))
            if key not in self._placed:
                placed = earlier.get(key) or (arrays, self._place(_stack(*arrays), "blocks"))
                self._placed[key] = placed
            return self._placed[key][1]

        programs: dict[tuple[type, ...], Any] = {}
        for batch in batches:
            kernels, ladders = zip(*(blocks[index] for index in batch), strict=True)
            arguments = (
                target,
                self._send(np.array(steps)),
                jax.tree.map(place, *kernels),
                self._send(jax.tree.map(_stack, *ladders), "blocks"),
            )
            if (kind := tuple(map(type, kernels[0]))) not in programs:
                programs[kind] = self._program(trace_shape, arguments)
            calls.append((programs[kind], arguments))

        def run_batch(call: tuple[Any, Any]) -> list[Done]:
            del self._spent_traces[-1:]
            with jax.enable_x64():
                results = call[0](*call[1])
                if jax.process_count() > 1:
                    results = multihost_utils.process_allgather(results, tiled=True)
                small = jax.tree.map(np.asarray, results[:2])
                traces = results[2] if self._keeps_traces else np.asarray(results[2])
            return [Done._make([*take(small, place), traces, place]) for place in range(size)]

        found: dict[int, Done] = {}
        for batch, done in zip(batches, on_threads(run_batch, calls, self._threads), strict=True):
            found.update(zip(batch, done, strict=True))
        self._spent_traces = [found[batch[0]].traces for batch in batches if self.platform == "cpu"]
        return [found[index] for index in range(len(blocks))]

    def _program(self, trace_shape: tuple[int, int], arguments: Any) -> Any:
        started, target = time.perf_counter(), arguments[0]
        is_one_cpu = self.platform == "cpu" and self._mesh.size == 1
        options = dict(self._options) | (
            QUICKLY if self.platform == "cpu" and has_compiled_moves(target) else {}
        )
        settings = trace_shape, self._mesh, tuple(options.items())
        program = program_for(
            _compile, settings, arguments, is_one_cpu and target.model.leaf.is_portable
        )
        self.compile_seconds += time.perf_counter() - started
        return program

    def _send(self, values: Any, *axes: str) -> Any:
        """For a single call, which moves them to a single device sooner than `_place` does."""
        return values if self._mesh.size == 1 else self._place(values, *axes)

    def _place(self, values: Any, *axes: str) -> Any:
        sharding = NamedSharding(self._mesh, PartitionSpec(*axes))

        def place(value: Any) -> jax.Array:
            array = np.asarray(value)
            return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)

        with jax.enable_x64():
            return jax.tree.map(place, values)


def _compile(
    trace_shape: tuple[int, int], mesh: Mesh, options: Any, arguments: Any, suffix: str
) -> Any:
    run: Any = jax.vmap(functools.partial(run_chunk, trace_shape), (None, None, 0, 0))
    whole, split = PartitionSpec(), PartitionSpec("blocks")
    specs = whole, whole, split, split
    if mesh.size > 1:
        run = jax.shard_map(run, mesh=mesh, in_specs=specs, out_specs=split, check_vma=False)
    run.__name__ = f"chunk{suffix}"
    with jax.enable_x64(), working_partitioner(mesh.size):
        sharded = jax.jit(run, in_shardings=[NamedSharding(mesh, spec) for spec in specs])
        return sharded.lower(*arguments).compile(_ONE_THREAD | dict(options))


def _size_in_bytes(kernels: Sequence[Kernel]) -> int:
    return sum(np.asarray(array).nbytes for array in jax.tree.leaves(kernels))


def _stack(*by_block: Any) -> np.ndarray:
    """A tree proposal is too large to copy for nothing."""
    return np.asarray(by_block[0])[None] if len(by_block) == 1 else np.array(by_block)
