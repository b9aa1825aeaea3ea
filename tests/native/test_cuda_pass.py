"""The CUDA row passes and sweep, on emulated blocks of threads: their sums, draws and races."""

import ctypes
import subprocess
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest
from bcart_jax._search.short.cuda import CUDA_PASSES
from bcart_jax._search.short.row_passes import XLA_PASSES

from bcart_jax import ShortTreeRegressor
from bcart_jax import _native as row_pass
from bcart_jax._native import cuda, library, self_check
from bcart_jax._native.calls import edit_operands, table_operands
from bcart_jax._sampler.kernels import compiled_moves
from bcart_jax._sampler.kernels.base import Target
from bcart_jax._sampler.posterior import fit_posterior
from bcart_jax._sampler.run import Settings, engine
from bcart_jax._sampler.run.sweep_check import with_checked_sweeps
from bcart_jax._search.short import cuda_check, restarts
from bcart_jax._tree.arrays import MAX_DEPTH, take
from tests import listing
from tests.native.test_row_pass import check_back_ends
from tests.problems import mixed, reference
from tests.sampler.test_compiled_moves import PROBLEMS, warmed_up
from tests.search.test_short_search import mixed_table

HERE = Path(__file__).parent
SANITIZERS = "thread", "address,undefined"


def barriers(call):
    """Those of the part of the source that only this call runs."""
    name = {"sums": "row_pass.h", "sweep": "sweep.h"}.get(call, "short_passes.h")
    lines = (HERE.parents[1] / "cpp" / "native" / "cuda" / name).read_text().splitlines()
    found = [(name, number) for number, line in enumerate(lines, 1) if "__syncthreads" in line]
    return {"visit": found[:2], "histogram": found[2:]}.get(call, found)


def build(source, folder, *flags):
    command = ["g++", "-std=c++17", "-pthread", *flags, HERE / "cuda" / source]
    subprocess.run([*command, "-o", folder / "built"], check=True)
    return folder / "built"


@pytest.fixture(scope="module")
def emulated_library(tmp_path_factory):
    flags = "-shared", "-fPIC", "-isystem", jax.ffi.include_dir()
    functions = ctypes.CDLL(build("emulated_handler.cc", tmp_path_factory.mktemp("cuda"), *flags))
    jax.devices()
    library.register(functions, library.CUDA_HANDLERS, "cpu")
    return library.Library(functions, is_cuda=True)


@pytest.fixture
def emulated(emulated_library, monkeypatch):
    """Blocks of two threads, which fill their queue and their cells even on a short table."""
    monkeypatch.setattr(cuda, "launch_shape", lambda n_rows, _: (2, 1 if n_rows < 512 else 3))
    monkeypatch.setattr(
        row_pass,
        "library_for",
        lambda *wanted: library.library_for("cpu") if "auto" in wanted else emulated_library,
    )


# These tables have the shapes of those in test_row_pass.py, with subsets and missing values.
def test_sums_are_exact_on_ragged_tables_and_any_statistics(emulated, x64):
    for n_rows in (7, 33, 127, 128, 1023, 1024):
        problem = mixed(n_rows, seed=n_rows, min_samples_leaf=1 + n_rows // 200)
        check_back_ends(problem, [row_pass.load_rows(problem, back_end="kernel")])
    for settings in (
        {"leaf": {"variance": "leaf"}},
        {"weights": np.resize([0.3, 2.6, 1.1], 300)},
        {"weights": np.resize([1, 4, 2], 300), "n_classes": 11},
    ):
        problem = mixed(300, min_samples_leaf=3.05, **settings)
        check_back_ends(problem, [row_pass.load_rows(problem, back_end="kernel")])


@pytest.mark.filterwarnings("error:The CUDA")
@pytest.mark.parametrize("whole_sweeps", [True, False])
def test_a_fit_has_the_draws_of_the_cpu(whole_sweeps, emulated, monkeypatch):
    if not whole_sweeps:
        monkeypatch.setattr(engine, "with_checked_sweeps", lambda problem, rows, device: rows)
    expected, found = (
        fit_posterior(reference("kyphosis")[0], Settings(restarts=4, steps=256, back_end=back_end))
        for back_end in ("auto", "kernel")
    )
    assert found.effort.back_end == "CUDA kernel" != expected.effort.back_end
    assert expected.draws.trees.n_leaves.max() > 2
    jax.tree.map(np.testing.assert_array_equal, found.draws.trees, expected.draws.trees)


def test_sweeps_over_several_blocks_pass_their_check_and_wrong_ones_step_aside(emulated):
    problem = mixed(1024, seed=1024, min_samples_leaf=6)
    rows = row_pass.load_rows(problem, back_end="kernel")
    assert with_checked_sweeps(problem, rows, "cpu").whole_sweeps
    with pytest.warns(UserWarning, match="do not match the CPU's"):
        wrong = cuda.with_bands(rows, problem.model.rules.n_bins[:7] // 2)
        assert not with_checked_sweeps(problem, wrong, "cpu").whole_sweeps


def test_the_self_check_passes_with_real_blocks_and_sees_wrong_sums(emulated_library, monkeypatch):
    assert self_check.cuda_matches_xla(jax.devices()[0], {})
    with_bands = cuda.with_bands
    monkeypatch.setattr(cuda, "with_bands", lambda rows, n_bins: with_bands(rows, n_bins // 2))
    assert not self_check.cuda_matches_xla(jax.devices()[0], {})


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    def built(sanitizer):
        flags = f"-fsanitize={sanitizer}", "-fno-sanitize-recover=all"
        return build("sanitized.cc", tmp_path_factory.mktemp("sanitized"), *flags)

    return {sanitizer: built(sanitizer) for sanitizer in SANITIZERS}


def check_under_sanitizers(programs, call, arrays, index, expected, attribute=0):
    """Runs cuda/sanitized.cc on a call's arrays, of which one must then be as expected."""
    arrays = [np.atleast_1d(array) for array in arrays]
    given = b"".join(
        np.int64([a.nbytes, a.size, a.shape[-1]]).tobytes() + a.tobytes() for a in arrays
    )
    start, expected = sum(array.nbytes for array in arrays[:index]), np.asarray(expected).tobytes()

    def run(sanitizer, threads, n_parts, removed_barrier=("", 0), seconds=120):
        command = [
            programs[sanitizer],
            *map(str, (threads, n_parts, *removed_barrier, call, attribute)),
        ]
        options = {"TSAN_OPTIONS": "halt_on_error=1", "ASAN_OPTIONS": "detect_leaks=0"}
        done = subprocess.run(
            command, input=given, capture_output=True, env=options, timeout=seconds
        )
        return done.stderr.decode(), done.stdout[start : start + len(expected)] == expected

    for sanitizer in SANITIZERS:
        for shape in (2, 1), (2, 3), (32, 1), (32, 2):
            assert run(sanitizer, *shape) == ("", True)
    assert barriers(call)

    def goes_wrong(barrier):
        try:
            complaint, is_right = run("thread", 32, 1, barrier, seconds=10)
        except subprocess.TimeoutExpired:  # Threads wait at different barriers.
            return True
        return "ThreadSanitizer" in complaint or not is_right

    for barrier in barriers(call):
        # Whether a race shows depends on the order in which the threads happen to run.
        assert any(goes_wrong(barrier) for _ in range(20)), barrier


def test_the_row_pass_is_clean_under_sanitizers_and_needs_each_barrier(sanitized, x64):
    rows, (first, proposals, nodes) = self_check.random_rows(1024), self_check.edits()
    sums = jax.jit(jax.vmap(row_pass.xla.propose, (None, 0, None)))
    firsts = jax.tree.map(lambda part: np.stack([part] * len(nodes)), first)
    old, new = (np.asarray(sums(rows, trees, 1)) for trees in (firsts, proposals))
    edit = edit_operands(row_pass.RowState(old, firsts.n_leaves, ()), proposals, nodes)
    arrays = *table_operands(rows), *edit, old, np.full_like(old, -1), np.zeros((4, 50), np.uint32)
    check_under_sanitizers(sanitized, "sums", arrays, -2, new)


def test_the_sweep_is_clean_under_sanitizers_and_needs_each_barrier(sanitized, x64, monkeypatch):
    problem, calls = PROBLEMS["normal"](), []
    _, kernel, ladders = warmed_up(problem)
    target = Target(problem.model, row_pass.load_rows(problem))
    before = jax.jit(kernel.init)(target, take(ladders, np.s_[:8]))
    after = jax.jit(kernel.steps)(target, before, 0, 8)
    assert (after.chains.rows.sums != before.chains.rows.sums).any()

    def record(name, operands, n_changed, scratch, leaf_kind, **_):
        unset = [np.full(each.shape, 0xAB, each.dtype) for each in scratch]
        calls.append(([*operands, *unset], len(operands) - 4, after.chains.rows.sums, leaf_kind))
        return operands[-n_changed:]

    monkeypatch.setattr(compiled_moves, "call_in_place", record)
    monkeypatch.setattr(compiled_moves, "_sweep", compiled_moves._sweep.fun)
    rows = cuda.with_bands(target.rows, problem.model.rules.n_bins[:7])
    kernel.steps(target._replace(rows=rows), before, 0, 8)
    check_under_sanitizers(sanitized, "sweep", *calls[0])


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
    np.testing.assert_array_equal(
        propose(row_pass.load_rows(problem, back_end="kernel"), state, trees, nodes), sums
    )


@pytest.mark.parametrize(("n_rows", "n_statistics"), [(1, 3), (37, 2), (515, 12)])
def test_the_searchs_passes_are_exact(n_rows, n_statistics, emulated):
    for seed in range(8):
        case = cuda_check.random_case(n_rows, n_statistics, seed)
        found, expected = (cuda_check.answers(p, case, "cpu") for p in (CUDA_PASSES, XLA_PASSES))
        assert n_rows == 1 or all(part.any() for part in expected)
        jax.tree.map(np.testing.assert_array_equal, found, expected)


def test_a_search_through_the_kernel_finds_xlas_trees(emulated, monkeypatch):
    X, y = mixed_table(380, seed=0, values=200)
    monkeypatch.setattr(restarts, "kernel_suits", lambda space: False)
    monkeypatch.setattr(restarts, "_RESTART_JOBS", 8)

    def fit(passes):
        monkeypatch.setattr(restarts, "passes_on", lambda device: passes)
        model = ShortTreeRegressor(max_leaves=4, resamples=0, random_state=0)
        return model.fit(X, y, np.resize([0.7, 1, 2.5], len(y))).summary()["short_tree"]

    found, expected = fit(CUDA_PASSES), fit(XLA_PASSES)
    assert (found.pop("back_end"), expected.pop("back_end")) == ("CUDA kernel", "XLA")
    assert found == expected
    assert len(found["leaves"]) == 4


def test_the_searchs_passes_pass_their_check_and_wrong_ones_step_aside(
    emulated_library, monkeypatch
):
    def with_a_row_too_many(rows, job):
        return CUDA_PASSES.visit(rows._replace(samples=rows.samples.at[:, 0].add(1)), job)

    card, check = mock.Mock(platform="gpu"), cuda_check.fault_on.__wrapped__
    monkeypatch.setattr(library, "library_for", lambda platform: emulated_library)
    monkeypatch.setattr(cuda_check, "fault_on", lambda card: check("cpu"))
    assert cuda_check.passes_on(card) is CUDA_PASSES
    monkeypatch.setattr(cuda_check, "CUDA_PASSES", CUDA_PASSES._replace(visit=with_a_row_too_many))
    with pytest.warns(UserWarning, match="do not give XLA's sums, so the slower ones in XLA run"):
        assert cuda_check.passes_on(card) is XLA_PASSES


@pytest.mark.parametrize("call", ["visit", "histogram"])
def test_the_searchs_passes_are_clean_under_sanitizers_and_need_each_barrier(call, sanitized, x64):
    rows, packed, bins = case = cuda_check.random_case(515)
    sums, *_, cells = cuda_check.answers(XLA_PASSES, case, "cpu")
    if call == "visit":
        more, index, expected = [sums * 0, np.zeros((*sums.shape[:2], 6), np.int32)], -2, sums
    else:
        expected = cells.reshape(*cells.shape[:2], -1)
        more, index = [np.transpose(bins), expected * 0], -1
    check_under_sanitizers(sanitized, call, [*rows, packed, *more], index, expected, sums.shape[1])
