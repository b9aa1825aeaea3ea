"""What is loaded and compiled, and when: the cache of programs, and the command's own process."""

import json
import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from click.testing import CliRunner

from bcart_jax import _cache, _programs, datasets, load
from bcart_jax._cli import main
from bcart_jax._estimators import bayesian

FIT = "fit", "example:kyphosis", "--target", "Kyphosis", "--resamples", "5"
UNUSED = {"sklearn", "scipy.stats", "matplotlib", "optax", "sqlglot", "jinja2", "scipy.optimize"}
# The installed command, which then lists the modules that it loaded.
COMMAND = """import atexit, sys
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
from bcart_jax._cli import run
run()"""


@pytest.fixture
def doubled(monkeypatch, tmp_path):
    """Runs a program as a new process would, and tells whether it had to be compiled."""
    monkeypatch.setattr(_cache, "folder", None)
    _cache.open_cache(tmp_path)
    compiled = []

    def compile_it(factor, arguments, suffix):
        def multiply(x):
            return factor * x

        compiled.append(True)
        multiply.__name__ += suffix
        return jax.jit(multiply).lower(*arguments).compile()

    def run(size=3, may_keep=True):
        compiled.clear()
        x = np.arange(size, dtype=np.int32)
        monkeypatch.setattr(_programs, "_program", uncached)
        assert (_programs.program_for(compile_it, (2,), (x,), may_keep)(x) == 2 * x).all()
        return bool(compiled)

    uncached, setting = _programs._program.__wrapped__, "jax_persistent_cache_min_compile_time_secs"
    usual = getattr(jax.config, setting)
    jax.config.update(setting, 0)  # as in the command, so that JAX's cache holds the program too
    yield run
    jax.config.update(setting, usual)


def test_a_program_is_compiled_once_for_each_shape(doubled):
    assert [doubled(), doubled(), doubled(4), doubled(may_keep=False)] == [True, False, True, True]


def test_a_damaged_or_unwritable_cache_costs_only_time(doubled, tmp_path):
    doubled()
    [file] = _cache.folder.iterdir()
    for damaged in (
        b"",
        file.read_bytes()[:-9],
        file.read_bytes()[:50] + b"?" + file.read_bytes()[51:],
    ):
        file.write_bytes(damaged)
        assert [doubled(), doubled()] == [True, False]
    _cache.open_cache(file / "under a file")
    assert [doubled(), doubled()] == [True, True]


def test_the_cache_forgets_its_oldest_programs_and_nothing_else(doubled, monkeypatch, tmp_path):
    monkeypatch.setattr(_cache, "_MOST_BYTES", 250)
    files = [tmp_path / "the user's", *(_cache.folder / name for name in "abc")]
    for age, file in enumerate(files):
        file.write_bytes(bytes(100))
        os.utime(file, (age, age))
    _cache.open_cache(tmp_path)
    assert [file.exists() for file in files] == [True, False, True, True]


def test_another_processor_has_another_cache_whatever_its_host_is_called(monkeypatch, tmp_path):
    monkeypatch.setattr(_cache, "folder", None)
    monkeypatch.setattr(_cache, "_CPU_INFO", described := tmp_path / "cpuinfo")
    folders = []
    for megahertz, flags in (800, "avx2"), (3000, "avx2"), (800, "avx2 avx512f"):
        described.write_text(f"cpu MHz\t: {megahertz}\nflags\t\t: {flags}\n\n")
        _cache.open_cache(tmp_path)
        folders.append(_cache.folder)
    assert folders[0] == folders[1] != folders[2]


def bcart(*arguments, **environment):
    command = [sys.executable, "-c", COMMAND, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done.stdout, set(done.stderr.split())


@pytest.mark.slow
def test_the_command_loads_only_what_it_uses_and_gives_the_librarys_results(tmp_path):
    fit, saved = (*FIT, "--steps", "512", "--json"), tmp_path / "model"
    printed, loaded = bcart(*fit, "--out", saved, BCART_CACHE_DIR=str(tmp_path / "on"))
    assert not loaded & UNUSED
    assert len([*tmp_path.glob("on/*/*/*")]) == 2  # the sampler's loop and pooling
    ours, theirs = json.loads(printed), json.loads(CliRunner().invoke(main, fit).stdout)
    assert ours | {"seconds": 0} == theirs | {"seconds": 0}

    predict = "--no-cache", "predict", saved, "example:kyphosis"
    printed, loaded = bcart(*predict, BCART_CACHE_DIR=str(tmp_path / "off"))
    assert not loaded & UNUSED and not (tmp_path / "off").exists()
    expected = load(saved).predict(datasets.load("kyphosis").drop(columns="Kyphosis"))
    assert [line.split(",")[0] for line in printed.split()[1:]] == expected.tolist()


def test_the_short_tree_is_printed_before_the_sampler_starts(monkeypatch):
    monkeypatch.setattr(bayesian, "fit_posterior", lambda *_, **__: sys.exit(7))
    done = CliRunner().invoke(main, FIT)
    assert done.exit_code == 7 and done.stdout.startswith("Short tree for Kyphosis")
