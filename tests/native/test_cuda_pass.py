"""The CUDA row passes and sweep, on emulated blocks of threads: their sums, draws and races."""

import ctypes
import subprocess
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

from bcart_jax import ShortTreeRegressor
from bcart_jax import _native as row_pass
from bcart_jax._data import prepare
from bcart_jax._model.problem import make_problem
from bcart_jax._native import cuda, library, self_check
from bcart_jax._native.calls import edit_operands, table_operands
from bcart_jax._sampler.kernels import compiled_moves
from bcart_jax._sampler.kernels.base import Target
from bcart_jax._sampler.posterior import fit_posterior
from bcart_jax._sampler.run import Settings, engine
from bcart_jax._sampler.run.sweep_check import with_checked_sweeps
from bcart_jax._sampler.tree_proposal import compiled
from bcart_jax._search.short import Ranks, card, plans, restarts
from bcart_jax._search.short.search import Search
from bcart_jax._search.short.space import Space
from bcart_jax._tree.arrays import MAX_DEPTH, take
from tests import listing
from tests.native.test_row_pass import check_back_ends
from tests.problems import mixed, reference
from tests.sampler.test_compiled_moves import PROBLEMS, warmed_up

HERE = Path(__file__).parent
SANITIZERS = "thread", "address,undefined"


def barriers(call):
    """Those of the part of the source that only this call runs."""
    name = {"sums": "row_pass.h", "sweep": "sweep.h"}.get(call, "short_passes.h")
    lines = (HERE.parents[1] / "cpp" / "native" / "cuda" / name).read_text().splitlines()
    found = [(name, number) for number, line in enumerate(lines, 1) if "__syncthreads" in line]
    return {"divide": found[:2], "histogram": found[2:]}.get(call, found)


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


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_sweeps_and_grown_trees_pass_their_check_and_wrong_ones_step_aside(emulated, monkeypatch):
    """Several blocks share a chain's rows, and a thread grows several trees."""
    monkeypatch.setattr(compiled, "_WARP", 2)
    monkeypatch.setattr(compiled, "_MOST_BLOCKS", 3)
    problem = mixed(1024, seed=1024, min_samples_leaf=6)
    rows = row_pass.load_rows(problem, back_end="kernel")
    assert with_checked_sweeps(problem, rows, "cpu").whole_sweeps
    with pytest.warns(UserWarning, match="do not match the CPU's"):
        wrong = cuda.with_bands(rows, problem.model.rules.n_bins[:7] // 2)
        assert not with_checked_sweeps(problem, wrong, "cpu").whole_sweeps


@pytest.mark.slow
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


@pytest.mark.slow
def test_the_row_pass_is_clean_under_sanitizers_and_needs_each_barrier(sanitized, x64):
    rows, (first, proposals, nodes) = self_check.random_rows(1024), self_check.edits()
    sums = jax.jit(jax.vmap(row_pass.xla.propose, (None, 0, None)))
    firsts = jax.tree.map(lambda part: np.stack([part] * len(nodes)), first)
    old, new = (np.asarray(sums(rows, trees, 1)) for trees in (firsts, proposals))
    edit = edit_operands(row_pass.RowState(old, firsts.n_leaves, ()), proposals, nodes)
    arrays = *table_operands(rows), *edit, old, np.full_like(old, -1), np.zeros((4, 50), np.uint32)
    check_under_sanitizers(sanitized, "sums", arrays, -2, new)


@pytest.mark.slow
def test_the_sweep_is_clean_under_sanitizers_and_needs_each_barrier(sanitized, x64, monkeypatch):
    problem, calls = PROBLEMS["constraints"](), []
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
    monkeypatch.setattr(compiled_moves, "for_all_chains", lambda call: call)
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


def awkward_table(n_rows=600, n_levels=40):
    """More values than bins, levels past one word, gaps in both, and an interaction."""
    rng = np.random.default_rng(n_levels)
    a, b, level = rng.random(n_rows), rng.integers(4, size=n_rows), rng.permutation(n_rows)
    level, gaps = level % n_levels, rng.random((2, n_rows)) < 0.1
    X = pd.DataFrame({"a": a, "b": b, "level": pd.Categorical(level)})
    X = X.assign(a=X.a.mask(gaps[0]), level=X.level.mask(gaps[1]))
    return X, 3.0 * ((a > 0.4) ^ (b > 1)) + 2 * (level % 3 == 0) + rng.normal(size=n_rows)


def trees_on(device, task="regression", loss="robust", n_levels=40, jobs=30):
    """The best of each size on a resample, with their scores to the bit."""
    X, y = awkward_table(n_levels=n_levels)
    y = y if task == "regression" else pd.qcut(y, 3, labels=False)
    problem = make_problem(prepare(X, y, task), max_leaves=5)
    table = Space.of(problem, Ranks.of(problem.data), loss, 0, False, 0).table
    counts = np.random.default_rng(0).poisson(table.counts).astype(float)
    search = Search(table, counts, every_size=True, card=device and card.Card(table, device))
    search.start()
    search.explore(jobs)
    return search.by_size


@pytest.fixture
def sent(emulated_library, monkeypatch):
    """Every call of a kernel, with its results. A block has one thread, which is quickest."""
    calls, answer = [], card.answer

    def noted(rows, jobs, *static):
        calls.append((rows, jobs.copy(), *static, answer(rows, jobs, *static)))
        return calls[-1][-1]

    monkeypatch.setattr(cuda, "launch_shape", lambda *_: (1, 2))
    monkeypatch.setattr(card, "answer", noted)
    return calls


@pytest.mark.parametrize(
    "case",
    [
        ("regression", "robust", 40),
        ("classification", "error", 7),
        ("regression", "posterior", 300),
    ],
)
def test_a_search_on_the_card_has_the_trees_and_scores_of_the_host(case, sent):
    expected = trees_on(None, *case)
    assert trees_on(jax.devices()[0], *case) == expected
    assert len(expected) == 5
    assert len(sent) > 30


def fit_on_the_card(monkeypatch):
    """Its summary, and that of the same fit on the host."""
    X, y = awkward_table(300, 5)
    monkeypatch.setattr(restarts, "RESTART_JOBS", 8)
    monkeypatch.setattr(plans, "_FOLD_JOBS", 8)
    model, weights = ShortTreeRegressor(max_leaves=4, resamples=12, random_state=0), X.b / 3 + 0.5
    expected = model.fit(X, y, weights).summary()["short_tree"]
    monkeypatch.setattr(restarts, "card_for", lambda table, _: card.Card(table, jax.devices()[0]))
    return model.fit(X, y, weights).summary()["short_tree"], expected


@pytest.mark.slow
@pytest.mark.filterwarnings("error:The CUDA")
def test_a_fit_on_the_card_is_the_hosts_and_its_searches_share_round_trips(sent, monkeypatch):
    found, expected = fit_on_the_card(monkeypatch)
    assert (found.pop("back_end"), expected.pop("back_end")) == ("CUDA kernel", "C++ kernel")
    np.testing.assert_equal(found, expected)
    assert max(len(set(jobs[:, 0]) - {-1}) for _, jobs, *_ in sent) > 4


@pytest.mark.parametrize("fault", ["its sums differ", "out of memory"])
def test_the_host_takes_over_from_a_card_that_fails(fault, sent, monkeypatch):
    def answer(rows, jobs, *static, sound=card.answer):
        if fault == "out of memory" and len(sent) > 20:
            raise jax.errors.JaxRuntimeError(fault)
        if fault == "its sums differ":  # but only below the root
            jobs = jobs.copy()
            jobs[:, 1] = 0
        return sound(rows, jobs, *static)

    monkeypatch.setattr(card, "answer", answer)
    with pytest.warns(UserWarning, match=f"failed on this card .{fault}"):
        np.testing.assert_equal(*fit_on_the_card(monkeypatch))


@pytest.mark.parametrize("call", ["divide", "histogram"])
def test_the_searchs_passes_are_clean_under_sanitizers_and_need_each_barrier(call, sanitized, sent):
    assert trees_on(jax.devices()[0], jobs=4) == trees_on(None, jobs=4)
    own = [each for each in sent if (each[3] == 0) == (call == "divide")]
    rows, jobs, words, _, _, results = max(own, key=lambda each: each[1][:6, 1].sum())
    results = [np.asarray(result)[:6] for result in results]
    arrays = *rows, jobs[:6], *map(np.zeros_like, results)
    check_under_sanitizers(sanitized, call, arrays, -len(results), results[0], 3 + words)


def test_searches_that_gather_their_jobs_get_their_own_answers_with_no_race(sanitized):
    for program in sanitized.values():
        subprocess.run(
            [program, *["6", "0", "none", "0", "gather", "0"]], input=b"", check=True, timeout=120
        )
