"""Fits a case: `NAME SETTINGS...`. It prints as the peers do, and times all of the last `fit`."""

import json
import os
import sys
import time
import warnings

from scripts.benchmark import cases

warnings.simplefilter("ignore")
if (
    len(os.sched_getaffinity(0)) == 1
):  # CPU seconds, as dbarts has, which no other process lengthens.
    time.perf_counter = time.process_time
case, compile_seconds = cases.load(sys.argv[1]), 0.0
for settings in sys.argv[2:]:
    started = time.perf_counter()
    posterior = case.fit(device="cpu", **json.loads(settings)).posterior_
    seconds = time.perf_counter() - started
    compile_seconds += posterior.effort.compile_seconds
found = {
    "seconds": seconds - posterior.effort.compile_seconds,
    "sampling_seconds": posterior.effort.sampling_seconds,
    "compile_seconds": compile_seconds,
    "steps": posterior.effort.steps,
    "converged": posterior.verdict.converged,
    "leaves": posterior.draws.trees.n_leaves.tolist(),
}
print(json.dumps(found))
