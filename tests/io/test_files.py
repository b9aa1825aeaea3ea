"""Saved models and checkpoints, whole and after accidents."""

import pickle
import resource
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from bcart_jax import BayesianCARTRegressor, load
from bcart_jax._data import prepare
from bcart_jax._estimators import watching
from bcart_jax._io import files
from tests.small_fits import (
    assert_same_draws,
    assert_same_objects,
    regressor,
    steps_table,
    unconverged,
)

pytestmark = unconverged
X, y = steps_table()


@pytest.fixture(scope="module")
def model():
    return regressor().fit(X, y)


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


@pytest.fixture
def interrupt(monkeypatch):
    """Call it with what should happen once a run is 500 steps old."""
    monkeypatch.setattr(watching, "CHECKPOINT_SECONDS", 0)
    update = watching.Watcher.update

    def arrange(accident):
        def update_and_fail_once(watcher, progress):
            update(watcher, progress)
            if progress.run.step >= 500:
                monkeypatch.setattr(watching.Watcher, "update", update)
                accident()

        monkeypatch.setattr(watching.Watcher, "update", update_and_fail_once)

    return arrange


@pytest.mark.parametrize("seed", range(4))
def test_saving_changes_no_prediction(seed, tmp_path):
    rng = np.random.default_rng(seed)
    dates = pd.date_range("2024-01-01", periods=len(X), tz="Europe/Paris")
    table = X.assign(x=dates, wild=rng.choice([-np.inf, 1e-300, np.inf], len(X)))
    table = table.mask(rng.random(table.shape) < 0.1)
    cuts = {"x": dates[rng.integers(len(X), size=5)], "noise": rng.normal(size=3)}
    missing = ["learned", "surrogate", "stop"][seed % 3]
    before = regressor(random_state=seed, cuts=cuts, missing=missing, weight_kind="repeats")
    before.fit(table, y, rng.random(60))
    before.save(tmp_path / "model")
    after = load(tmp_path / "model")
    for method in "predict", "predict_interval", "apply":
        np.testing.assert_array_equal(getattr(after, method)(table), getattr(before, method)(table))
    assert str(after.posterior_) == str(before.posterior_)
    assert_same_objects(after.posterior_, before.posterior_)


def test_a_file_holds_no_pickle(saved):
    with np.load(saved, allow_pickle=False) as members:
        assert not any(members[name].dtype.hasobject for name in members)


def test_truncated_damaged_and_foreign_files_are_refused(saved, tmp_path):
    whole, middle = saved.read_bytes(), saved.stat().st_size // 2
    np.savez(tmp_path / "arrays.npz", np.arange(3))
    foreign = b"", b"x,y\n1,2\n", pickle.dumps(X), (tmp_path / "arrays.npz").read_bytes()
    damaged = whole[:middle], whole[:-30], whole[:middle] + bytes(500) + whole[middle + 500 :]
    for content in foreign + damaged:
        saved.write_bytes(content)
        with pytest.raises(ValueError, match="not a bcart_jax file, or it is truncated or damaged"):
            load(saved)


def test_a_newer_format_asks_for_an_upgrade(model, saved, monkeypatch):
    with monkeypatch.context() as future:
        future.setattr(files, "FORMAT_VERSION", 99)
        model.save(saved)
    with pytest.raises(ValueError, match=r"format version 99.*Upgrade"):
        load(saved)


def test_a_full_disk_leaves_the_earlier_file_and_no_other(model, saved):
    before, limits = saved.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"Cannot write .*model\.npz"):
            model.save(saved)
        with pytest.warns(UserWarning, match="The run goes on"):
            assert_same_draws(regressor(checkpoint=saved.with_name("run")).fit(X, y), model)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


KILL_WRITERS = """
import os, random, signal, sys, time
from bcart_jax._io import encoding, files

def as_written(content):
    arrays = []
    document = encoding.encode(files.KINDS[content[0]].write(content[1]), arrays)
    return document, [array.tobytes() for array in arrays]

random.seed(0)
contents = {path: files.read(path) for path in sys.argv[1:]}
whole = {path: as_written(content) for path, content in contents.items()}
for path in 10 * sys.argv[1:]:
    if not (writer := os.fork()):
        while True:
            files.write(path, *contents[path])
    time.sleep(random.uniform(0.02, 0.2))
    os.kill(writer, signal.SIGKILL)
    assert os.waitpid(writer, 0)[1] == signal.SIGKILL
    assert as_written(files.read(path)) == whole[path]
"""


@pytest.mark.slow
def test_killed_at_20_random_moments_the_last_good_file_opens_whole(saved):
    checkpoint = saved.with_name("run.npz")
    regressor(checkpoint=checkpoint).fit(X, y)
    subprocess.run([sys.executable, "-c", KILL_WRITERS, saved, checkpoint], check=True)
    assert len(list(saved.parent.glob(".*.part"))) >= 5, "too few kills came during a write"


@pytest.mark.slow
def test_a_crashed_run_continues_to_the_draws_of_an_unbroken_one(model, interrupt, tmp_path):
    interrupt(sys.exit)
    with pytest.raises(SystemExit):
        regressor(checkpoint=tmp_path / "run").fit(X, y)
    assert 500 <= files.read(tmp_path / "run")[1].run.step < 2000
    # Without the checkpoint, this fit would draw a seed of its own.
    assert_same_draws(regressor(checkpoint=tmp_path / "run", random_state=None).fit(X, y), model)


def test_ctrl_c_keeps_the_draws_so_far(model, interrupt):
    interrupt(lambda: signal.default_int_handler(signal.SIGINT, None))
    with pytest.warns(UserWarning, match="cut this fit short"):
        stopped = regressor().fit(X, y)
    assert 500 <= stopped.posterior_.run.step < 2000
    assert stopped.score(X, y) > 0.9
    assert_same_draws(stopped.run_longer(2000), model)


def test_a_time_limit_keeps_the_draws_so_far():
    stopped = regressor(steps=10**9, max_time=0.3).fit(X, y)
    assert_same_draws(stopped, regressor(steps=stopped.posterior_.run.step).fit(X, y))


def test_a_loaded_model_runs_longer_to_the_draws_of_an_unbroken_run(saved):
    longer, unbroken = load(saved).run_longer(), regressor(steps=4000).fit(X, y)
    assert_same_draws(longer, unbroken)
    np.testing.assert_array_equal(longer.predict(X), unbroken.predict(X))
    with pytest.raises(ValueError, match="the 4,000 made so far"):
        longer.run_longer(1000)


@pytest.mark.parametrize(
    ("target", "params", "named"),
    [
        (y.mask(y.index == 5, 0.0), {}, "other data"),
        (y, {"cuts": {"x": [10]}}, "cuts"),
        (y, {"prior": "depth"}, "other prior"),
        (y, {"leaf": {"shape": 2}}, "other leaf"),
        (y, {"max_depth": 5}, "max_depth"),
        (y, {"restarts": 9}, "restarts 8"),
        (y, {"sampler": "restarts"}, "sampler 'tempered'"),
    ],
)
def test_a_run_of_other_data_or_settings_is_refused(saved, target, params, named):
    with pytest.raises(ValueError, match=named):
        regressor(**params).fit(X, target, resume=saved)


@pytest.mark.slow
@pytest.mark.parametrize("earlier", ["model", "run"])
def test_resuming_takes_the_seed_and_the_settings_from_the_file(earlier, tmp_path):
    settings = {"prior": "depth", "leaf": {"shape": 2}, "cuts": {"x": [9, 29.5]}, "max_depth": 5}
    settings |= {"random_state": 7, "min_samples_leaf": 6, "categorical": [1]}
    regressor(**settings, steps=700, checkpoint=tmp_path / "run").fit(X, y).save(tmp_path / "model")
    resumed = BayesianCARTRegressor(steps=1400).fit(X, y, resume=tmp_path / earlier)
    resumed.save(tmp_path / "resumed")
    again = BayesianCARTRegressor(steps=2000).fit(X, y, resume=tmp_path / "resumed")
    assert_same_draws(again, regressor(**settings).fit(X, y))
    with pytest.raises(ValueError, match="The run to continue was made with other"):
        regressor(checkpoint=tmp_path / "run").fit(X, y)


def test_a_run_goes_on_with_its_own_cuts_when_the_rule_for_cuts_has_changed(saved, monkeypatch):
    unbroken = regressor(steps=4000).fit(X, y)
    for module in "cuts", "thinning":
        monkeypatch.setattr(f"bcart_jax._data.{module}.MAX_LEARNT_CUTS", 7)
    assert prepare(X, y, "regression").schema != unbroken.schema_
    assert_same_draws(regressor(steps=4000).fit(X, y, resume=saved), unbroken)


def test_models_and_checkpoints_are_not_mistaken_for_each_other(saved):
    with pytest.raises(ValueError, match="would overwrite the model"):
        regressor(checkpoint=saved).fit(X, y)
    regressor(checkpoint=saved.with_name("run")).fit(X, y)
    with pytest.raises(ValueError, match="is a checkpoint, not a model"):
        load(saved.with_name("run"))
