"""The search's C++ under the address, undefined-behaviour and thread sanitizers."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests import leaf_problems
from tests.search.spaces import mixed_table, space_of


def spaces():
    X, y = mixed_table(2300, seed=0, values=5000)  # long enough to remember sums, and to zoom
    X["many"] = [f"level {index % 40}" for index in range(len(y))]
    yield space_of(X, y, max_leaves=5)
    X, y = X[:300], y[:300]
    yield space_of(X, y, groups=np.arange(300) % 30, leaf={"variance": "leaf"}, max_leaves=4)
    yield space_of(X, y, monotonic_cst={"a": 1}, top_splits={1: ["b", 1.5]}, max_leaves=5)
    yield space_of(X, pd.qcut(y, 3, labels=False), "classification", loss="error", max_leaves=4)
    for name in "poisson", "tweedie", "survival":
        *table, leaf = leaf_problems.arguments(name, leaf_problems.table(200))
        yield space_of(*table, leaf=leaf, max_leaves=4)


def blocks_of(table, sample):
    """As sanitized.cc reads them."""
    waiting = [table.native, sample, *table.columns.codes]
    for own in waiting:
        if isinstance(own, np.ndarray):
            yield np.uint64([own.ctypes.data, own.nbytes, 0]).tobytes() + own.tobytes()
        elif isinstance(own, ctypes.Structure | ctypes.Array):
            yield np.uint64([ctypes.addressof(own), ctypes.sizeof(own), 1]).tobytes() + bytes(own)
            waiting += getattr(own, "_arrays", [])


@pytest.mark.slow
@pytest.mark.parametrize("sanitizer", ["address,undefined", "thread"])
def test_the_search_is_clean(sanitizer, tmp_path):
    flags = "-std=c++17", "-pthread", f"-fsanitize={sanitizer}", "-fno-sanitize-recover=all"
    source, program = Path(__file__).with_name("sanitized.cc"), tmp_path / "search"
    subprocess.run(["g++", *flags, source, "-o", program], check=True)
    for space in spaces():
        given = b"".join(blocks_of(space.table, space.table.sample(space.samples[1])))
        options = {"ASAN_OPTIONS": "detect_leaks=0"}
        done = subprocess.run(program, input=given, capture_output=True, env=options)
        assert (done.stderr.decode(), done.returncode) == ("", 0)
        assert np.isfinite(list(map(float, done.stdout.split()))).sum() == 2
