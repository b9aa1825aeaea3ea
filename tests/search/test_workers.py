"""Where the searches run, and how they stop."""

import signal
import threading
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest

from bcart_jax import ShortTreeRegressor
from bcart_jax._search.short import plans, restarts, workers
from bcart_jax._search.short.search import Limits, Search, Stopped
from scripts.benchmark.cases import friedman
from tests.search.spaces import mixed_table, space_of


def result(rows=400):
    found = ShortTreeRegressor(resamples=30, random_state=3).fit(*mixed_table(rows, 0, 100_000))
    return pd.concat([found.splits_, found.leaves_, found.sizes_.drop(columns="tree")]).to_csv()


@pytest.mark.parametrize("rows", [400, pytest.param(45_000, marks=pytest.mark.slow)])
def test_a_seed_gives_one_result_on_any_number_of_threads(rows):
    found = set()
    for threads in 1, 5:
        with joblib.parallel_config(n_jobs=threads):
            assert workers.n_threads(rows) == threads
            found.add(result(rows))
    assert len(found) == 1 and workers.n_threads(rows) == joblib.cpu_count()


@pytest.mark.slow
def test_a_dask_cluster_gives_that_result_too_and_gets_the_table_once():
    from distributed import Client, LocalCluster

    expected = result()
    options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        with joblib.parallel_config("dask"):
            assert result() == expected
        searched = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(searched.values()) == 2  # tasks, each of which holds the table


def test_a_resample_that_was_cut_short_counts_for_nothing(monkeypatch):
    opened = plans.Plan.open

    def late_if_odd(plan, sample, restart, is_cancelled):
        search = opened(plan, sample, restart, is_cancelled)
        if sample in plan.samples.resamples and sample % 2:
            search.start()
            search.limits = Limits(deadline=0)
        return search

    monkeypatch.setattr(plans.Plan, "open", late_if_odd)
    with pytest.warns(UserWarning, match="time limit"):
        found = ShortTreeRegressor(resamples=10, random_state=0).fit(*mixed_table(400, 0, 1000))
    assert found.summary()["short_tree"]["resamples"] == 5
    assert np.allclose(found.splits_["stability"] * 5 % 1, 0)


def test_ctrl_c_ends_every_search(monkeypatch, request):
    """Each search would run for long, unless it were cancelled."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job has none.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    first, stopped = threading.Lock(), []
    explore = Search.explore

    def endless(search, _):
        if first.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        try:
            for _ in range(200):
                explore(search, 1000)
        except Stopped:
            stopped.append(search)
            raise

    monkeypatch.setattr(Search, "explore", endless)
    model = ShortTreeRegressor()
    with pytest.raises(KeyboardInterrupt), warnings.catch_warnings(action="ignore"):
        model.fit(*mixed_table(3000, 0, 1000))
    assert stopped and not hasattr(model, "seed_")


def test_progress_is_shown_only_if_asked_for(monkeypatch, capsys):
    monkeypatch.setattr(restarts, "_SECONDS_BEFORE_PROGRESS", 0)
    for verbose in False, True:
        ShortTreeRegressor(resamples=3, verbose=verbose).fit(*mixed_table(100, 0))
        assert ("of 9 samples searched" in capsys.readouterr().err) == verbose


@pytest.mark.slow
def test_a_long_tables_resamples_are_offered_its_settled_tree():
    """Here the first rounds miss the best tree, which a resample could not find alone."""
    rng = np.random.default_rng(1)
    x = rng.random((6, 80_000), np.float32)
    y = friedman(x) + rng.normal(size=80_000)
    found = ShortTreeRegressor(resamples=12, random_state=0).fit(x.T, y)
    assert found.splits_["stability"].min() > 0.5


def test_a_part_of_a_table_is_searched_as_those_rows_are():
    space = space_of(*mixed_table(600, 0, 1000), max_leaves=4)
    counts = space.samples[0] * (np.arange(space.table.n_rows) >= 300)
    part = Search(space.table.part(slice(300, None)), counts[300:])
    whole = Search(space.table, counts)
    for search in part, whole:
        search.start()
    assert part.modal.n_leaves > 1 and part.modal.code == whole.modal.code
