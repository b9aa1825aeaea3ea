"""Which devices a run uses, and how much memory they have."""

import re
from contextlib import AbstractContextManager, nullcontext, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jax
import joblib
import numpy as np
import psutil
from jax.experimental import multihost_utils

from bcart_jax._host import start_jax


def find_devices(kind: str | None) -> list[Any]:
    """All devices of a kind, on every host. With no kind, JAX's default: a GPU if it sees one."""
    start_jax()
    try:
        return jax.devices(kind)
    except RuntimeError as error:
        remedy = (
            "Its CUDA plugin is installed, so check the driver with nvidia-smi, and the variables "
            "CUDA_VISIBLE_DEVICES and JAX_PLATFORMS."
            if any(find_spec(f"jax_cuda{version}_plugin") for version in (12, 13))
            else 'For an NVIDIA card, install a cuda extra: pip install ".[cuda13]", or ".[cuda]" '
            "if nvidia-smi shows CUDA 12."
        )
        raise ValueError(
            f'JAX sees no {kind}. {remedy} To run without one, choose the device "cpu".'
        ) from error


def local_device(kind: str | None) -> Any:
    """Where this process does the work that is not sharded."""
    return find_devices(kind)[0].client.local_devices()[0]


def host_threads(devices: list[Any]) -> int:
    """One XLA program does not keep several cores busy, but one program on each thread does."""
    return joblib.cpu_count() if len(devices) == 1 and devices[0].platform == "cpu" else 1


def host_memory(root: Path = Path("/")) -> int:
    """The machine's, or less if a container or a batch job limits this process's control groups."""
    limits, groups = [psutil.virtual_memory().total], ""
    with suppress(OSError):
        groups = (root / "proc/self/cgroup").read_text()
    for controllers, path in re.findall(r"(?m)^\d+:(|.*\bmemory\b[^:]*):/(.*)", groups):
        mount, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
        for group in Path(path), *Path(path).parents:
            with suppress(OSError, ValueError):  # No limit is written as "max".
                limits.append(int((root / "sys/fs/cgroup" / mount / group / name).read_text()))
    return min(limits)


def device_memory(devices: list[Any]) -> int:
    statistics = devices[0].client.local_devices()[0].memory_stats() or {}
    return statistics.get("bytes_limit", host_memory())


def working_partitioner(n_devices: int) -> AbstractContextManager[Any]:
    """In jax 0.11, Shardy crashes the process on a `shard_map` with an empty array in it."""
    if n_devices == 1 or jax.__version_info__[:2] != (0, 11):
        return nullcontext()
    from jax._src.config import use_shardy_partitioner

    return use_shardy_partitioner(False)


def as_on_first_host(value: float) -> float:
    """Hosts must take the same decisions, though their clocks and memories differ."""
    if jax.process_count() == 1:
        return value
    with jax.enable_x64():
        return float(multihost_utils.broadcast_one_to_all(np.float64(value)))
