"""The cost of a step as the rows grow, on Friedman's function with two cores."""

import numpy as np

from scripts.benchmark.cases import Rows
from scripts.benchmark.processes import own_fits

NAMES = [f"friedman_{10**power}" for power in range(3, 7)]


def measure(name: str, short: bool) -> Rows:
    found = own_fits(name, 2, {"steps": 2048 if short else None})
    yield {
        "Table": name,
        "Core microseconds a step": 2e6 * found["sampling_seconds"] / found["steps"],
        "Steps": float(found["steps"]),
        "Mean leaves": float(np.mean(found["leaves"])),
        "Whole process, s": found["wall_seconds"],
        "Peak GB": found["gigabytes"],
    }
