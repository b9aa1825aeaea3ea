"""Cuts a run's ladders into blocks, and runs each block's chunk on a thread or a device."""

import functools
import time
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from bcart_jax._grammar import Grammar
from bcart_jax._model.problem import Model, Problem
from bcart_jax._moves.kindred import kin_of
from bcart_jax._rows import back_end_name, load_rows
from bcart_jax._sampling.chunk import SWEEP, Block, Course, Outcome, StepFunction, run_chunk
from bcart_jax._sampling.devices import as_on_first_host, device_memory, find_devices, host_threads
from bcart_jax._sampling.plan import FEWEST_RUNGS, USUAL_RUNGS
from bcart_jax._sampling.settings import Settings
from bcart_jax._tree.arrays import take, with_padding
from bcart_jax._tree.padding import power_of_two

_MOST_CHAINS = {"cpu": 256, "gpu": 16_384}  # in one block
_TRACE_SLOTS = 1 << 19
_MEMORY_SHARE = 0.25
# Each block has a core already. These passes would hand its small loops to XLA's thread pool.
_ONE_THREAD: dict[str, Any] = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,dot-library-rewriter"
}


class Engine:
    """No draw depends on the blocks, so they are sized to suit the machine."""

    def __init__(self, problem: Problem, settings: Settings, step_function: StepFunction) -> None:
        self.devices = find_devices(settings.device)
        self.platform = self.devices[0].platform
        self.compile_seconds = 0.0
        self._threads = host_threads(self.devices)
        self._memory = as_on_first_host(device_memory(self.devices) * _MEMORY_SHARE / self._threads)
        self._mesh = Mesh(np.array(self.devices), ("blocks",))
        self._step_function = step_function
        self._rows = self._place(load_rows(problem, self.platform, settings.back_end))
        self.back_end = back_end_name(self._rows)
        self._kin = kin_of(problem.model.rules, problem.data)
        self.use(problem.model)
        self._grammar: Grammar | None = None
        self.lesson: Hashable = None

    def use(self, model: Model) -> None:
        """Run later chunks under another model of the same table."""
        self._model = self._place(model._replace(rules=model.rules._replace(kin=self._kin)))

    def teach(self, grammar: Grammar, lesson: Hashable) -> None:
        """Later chunks can leap by this grammar. `lesson` names what it was learned from."""
        self._grammar, self.lesson = self._place(grammar), lesson

    def block_size(self, restarts: int, n_rungs: int, padding: int) -> int:
        """Chains in one block. Past the device's memory, the blocks simply take turns."""
        n_rows, n_statistics = self._rows.statistics.shape
        bytes_per_row = {"bitset": 0, "grouped": 8, "xla": 16 + 8 * n_statistics}[self._rows.form]
        chain_bytes = n_rows * bytes_per_row + 64 * padding * n_statistics
        if n_rungs * chain_bytes > self._memory / _MEMORY_SHARE:
            raise ValueError(
                f"One ladder of {n_rungs} chains needs about {n_rungs * chain_bytes / 1e9:.1f} GB, "
                "more than the device can spare. Lower max_leaves, use fewer rows or classes, or "
                'choose the sampler "restarts".'
            )
        workers = self._threads * len(self.devices)
        share = power_of_two(-(-restarts * min(n_rungs, USUAL_RUNGS) // workers))
        fitting = power_of_two(int(self._memory // chain_bytes) + 1) // 2
        return max(n_rungs, min(share, fitting, _MOST_CHAINS.get(self.platform, 256)))

    def advance(self, ladders: Block, course: Course) -> tuple[Outcome, int]:
        """Runs `ladders[restart, rung]` along the course, or as far as one trace has room for.

        Returns the outcome by restart, and the step reached.
        """
        restarts, n_rungs = ladders.betas.shape
        while True:
            padding = ladders.trees.padding
            size = self.block_size(restarts, n_rungs, padding)
            width = size // min(n_rungs, FEWEST_RUNGS)
            length = int(np.clip(_TRACE_SLOTS // (width * padding), 32, 256))
            last_step = min(course.last_step, (course.first_step // SWEEP + length) * SWEEP)
            course = course._replace(last_step=last_step)
            blocks = _into_blocks(ladders, size // n_rungs, len(self.devices))
            outcomes = self._run(blocks, course, (length, width))
            if not any(outcome.lacked_room.any() for outcome in outcomes):
                n_sweeps = last_step // SWEEP - course.first_step // SWEEP
                return _by_restart(outcomes, restarts, n_rungs, n_sweeps), last_step
            ladders = ladders._replace(trees=with_padding(ladders.trees, 2 * padding))

    def _run(self, blocks: Block, course: Course, trace_shape: tuple[int, int]) -> list[Outcome]:
        """`blocks[batch, device, chain]`: batches share the host's threads."""
        shared = self._model, self._rows, self._grammar, self._place(course)
        batches = [self._place(take(blocks, i), "blocks") for i in range(len(blocks.betas))]
        arrays, structure = jax.tree.flatten((*shared, batches[0]))
        started = time.perf_counter()
        types = tuple(jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=a.sharding) for a in arrays)
        program = _compile(self._step_function, trace_shape, self._mesh, structure, types)
        self.compile_seconds += time.perf_counter() - started

        def run_batch(batch: Block) -> list[Outcome]:
            with jax.enable_x64():
                outcomes = program(*shared, batch)
                if jax.process_count() > 1:
                    outcomes = multihost_utils.process_allgather(outcomes, tiled=True)
                outcomes = jax.tree.map(np.asarray, outcomes)
            return [take(outcomes, device) for device in range(len(self.devices))]

        with ThreadPoolExecutor(self._threads) as pool:
            return [outcome for batch in pool.map(run_batch, batches) for outcome in batch]

    def _place(self, values: Any, *axes: str) -> Any:
        sharding = NamedSharding(self._mesh, PartitionSpec(*axes))

        def place(value: Any) -> jax.Array:
            array = np.asarray(value)
            return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)

        with jax.enable_x64():
            return jax.tree.map(place, values)


@functools.lru_cache(64)
def _compile(
    step_function: StepFunction,
    trace_shape: tuple[int, int],
    mesh: Mesh,
    structure: Any,
    types: Any,
) -> Any:
    def run_own_block(
        model: Model, rows: Any, grammar: Any, course: Course, blocks: Block
    ) -> Outcome:
        outcome = run_chunk(
            step_function, trace_shape, model, rows, grammar, course, take(blocks, 0)
        )
        return take(outcome, None)

    whole, split = PartitionSpec(), PartitionSpec("blocks")
    sharded = jax.shard_map(
        run_own_block,
        mesh=mesh,
        in_specs=(whole, whole, whole, whole, split),
        out_specs=split,
        check_vma=False,
    )
    with jax.enable_x64():
        lowered = jax.jit(sharded).lower(*jax.tree.unflatten(structure, types))
        return lowered.compile(_ONE_THREAD)


def _into_blocks(ladders: Block, ladders_per_block: int, n_devices: int) -> Block:
    """`[batch, device, chain]`, filled up with copies of the first ladders."""
    restarts, n_rungs = ladders.betas.shape
    n_batches = -(-restarts // (ladders_per_block * n_devices))
    chosen = np.arange(n_batches * n_devices * ladders_per_block) % restarts
    shape = n_batches, n_devices, ladders_per_block * n_rungs
    return jax.tree.map(lambda array: array[chosen].reshape(shape + array.shape[2:]), ladders)


def _by_restart(outcomes: list[Outcome], restarts: int, n_rungs: int, n_sweeps: int) -> Outcome:
    """Chains as `[restart, rung]`, and the trace as `[restart, sweep]`."""
    per_block = len(outcomes[0].lacked_room) // n_rungs

    def chains(*arrays: np.ndarray) -> np.ndarray:
        shape = restarts, n_rungs, *arrays[0].shape[1:]
        return np.concatenate(arrays)[: restarts * n_rungs].reshape(shape)

    def sweeps(*arrays: np.ndarray) -> np.ndarray:
        filled = [array[:n_sweeps, :per_block] for array in arrays]
        return np.concatenate(filled, axis=1)[:, :restarts].swapaxes(0, 1)

    trace = jax.tree.map(sweeps, *(outcome.trace for outcome in outcomes))
    rest = jax.tree.map(chains, *(outcome._replace(trace=None) for outcome in outcomes))  # type: ignore[arg-type]
    return rest._replace(trace=trace)
