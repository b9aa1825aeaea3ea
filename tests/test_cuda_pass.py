"""The CUDA row pass, on emulated blocks of threads: its sums, its draws, and its races."""

import ctypes
import subprocess
from pathlib import Path

import jax
import listing
import numpy as np
import pytest
from problems import mixed, reference
from test_row_pass import check_back_ends

from bcart_jax import _rows as row_pass
from bcart_jax._posterior import fit_posterior
from bcart_jax._rows import cuda, library, self_check
from bcart_jax._rows.calls import edit_operands, table_operands
from bcart_jax._run import Settings
from bcart_jax._tree.arrays import MAX_DEPTH

HERE = Path(__file__).parent
SOURCE = HERE.parent / "cpp" / "cuda" / "row_pass.h"
BARRIERS = [
    n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if "__syncthreads" in line
]


def build(source, folder, *flags):
    command = ["g++", "-std=c++17", "-pthread", *flags, HERE / "cuda" / source]
    subprocess.run([*command, "-o", folder / "built"], check=True)
    return folder / "built"


@pytest.fixture(scope="module")
def emulated_library(tmp_path_factory):
    flags = "-shared", "-fPIC", "-isystem", jax.ffi.include_dir()
    functions = ctypes.CDLL(build("emulated_handler.cc", tmp_path_factory.mktemp("cuda"), *flags))
    jax.devices()
    library.register(functions, ["bcart_cuda_sums"], "cpu")
    return library.Library(functions, is_cuda=True)


@pytest.fixture
def emulated(emulated_library, monkeypatch):
    """Blocks of two threads, which fill their queue and their cells even on a short table."""
    monkeypatch.setattr(cuda, "launch_shape", lambda n_rows, _: (2, 1 if n_rows < 512 else 3))
    monkeypatch.setattr(row_pass, "library_for", lambda *_: emulated_library)


# These tables have the shapes of those in test_row_pass.py, with subsets and missing values.
def test_sums_are_exact_on_ragged_tables_and_any_statistics(emulated, x64):
    for n_rows in (7, 33, 127, 128, 1023, 1024):
        problem = mixed(n_rows, seed=n_rows, min_samples_leaf=1 + n_rows // 200)
        check_back_ends(problem, [row_pass.load_rows(problem)])
    for settings in (
        {"leaf": {"variance": "leaf"}},
        {"weights": np.resize([0.3, 2.6, 1.1], 300)},
        {"weights": np.resize([1, 4, 2], 300), "n_classes": 11},
    ):
        problem = mixed(300, min_samples_leaf=3.05, **settings)
        check_back_ends(problem, [row_pass.load_rows(problem)])


def test_a_fit_has_the_draws_of_the_cpu(request):
    problem, settings = reference("kyphosis")[0], Settings(restarts=4, steps=256)
    expected = fit_posterior(problem, settings)
    request.getfixturevalue("emulated")
    found = fit_posterior(problem, settings)
    assert found.effort.back_end == "CUDA kernel" != expected.effort.back_end
    assert expected.draws.trees.n_leaves.max() > 2
    jax.tree.map(np.testing.assert_array_equal, found.draws.trees, expected.draws.trees)


def test_the_self_check_passes_with_real_blocks_and_sees_wrong_sums(emulated_library, monkeypatch):
    assert self_check.cuda_matches_xla(jax.devices()[0], {})
    with_bands = cuda.with_bands
    monkeypatch.setattr(cuda, "with_bands", lambda rows, n_bins: with_bands(rows, n_bins // 2))
    assert not self_check.cuda_matches_xla(jax.devices()[0], {})


@pytest.fixture(scope="module")
def one_call():
    """The self-check's call, as the input and the output of cuda/sanitized.cc."""
    rows, (first, proposals, nodes) = self_check.random_rows(1024), self_check.edits()
    with jax.enable_x64():
        sums = jax.jit(jax.vmap(row_pass.xla.propose, (None, 0, None)))
        firsts = jax.tree.map(lambda part: np.stack([part] * len(nodes)), first)
        old, new = (np.asarray(sums(rows, trees, 1)) for trees in (firsts, proposals))
    edit = edit_operands(row_pass.RowState(old, firsts.n_leaves, ()), proposals, nodes)
    arrays = *table_operands(rows), *rows.bitsets, *edit, old
    return b"".join(np.int32(a.size).tobytes() + a.tobytes() for a in arrays), new.tobytes()


@pytest.mark.parametrize("sanitizer", ["thread", "address,undefined"])
def test_it_is_clean_under_sanitizers_and_needs_each_barrier(sanitizer, one_call, tmp_path):
    flags = f"-fsanitize={sanitizer}", "-fno-sanitize-recover=all"
    program, (operands, sums) = build("sanitized.cc", tmp_path, *flags), one_call

    def run(threads, n_parts, removed_barrier=0):
        command = [program, *map(str, (threads, n_parts, removed_barrier))]
        options = {"TSAN_OPTIONS": "halt_on_error=1", "ASAN_OPTIONS": "detect_leaks=0"}
        return subprocess.run(command, input=operands, capture_output=True, env=options, timeout=60)

    for shape in (2, 1), (2, 3), (32, 1), (32, 2):
        done = run(*shape)
        assert (done.returncode, done.stderr.decode(), done.stdout) == (0, "", sums)
    if sanitizer == "thread":
        assert BARRIERS
        for line in BARRIERS:
            done = run(32, 1, line)
            assert b"ThreadSanitizer" in done.stderr or done.stdout != sums, f"line {line}"


def test_a_tree_of_the_greatest_depth(emulated, x64):
    """Each split peels a few rows off, to the right and to the left in turn."""
    problem, splits, node = mixed(1024, seed=1024, min_samples_leaf=1), {}, 1
    for level in range(MAX_DEPTH):
        splits[node] = listing.Split(0, 2 * level if level % 2 else 250 - 2 * level, False, 0)
        node = 2 * node + level % 2
    trees = listing.pack(problem, [splits] * 3, 32)
    sums, nodes = listing.leaf_sums(problem, trees), np.uint32([node, node >> 1, node >> 17])
    state = row_pass.RowState(sums[0], trees.n_leaves[0], ())
    propose = jax.jit(jax.vmap(row_pass.propose, (None, None, 0, 0)))
    np.testing.assert_array_equal(propose(row_pass.load_rows(problem), state, trees, nodes), sums)
