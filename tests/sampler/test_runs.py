"""A run's draws depend on the seed and the settings, and on nothing else."""

import os
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest

from bcart_jax._data import prepare
from bcart_jax._model.problem import make_problem
from bcart_jax._sampler.adaptation.ladder import respaced
from bcart_jax._sampler.adaptation.trees import with_independence
from bcart_jax._sampler.groups import plan
from bcart_jax._sampler.run import Settings, engine, stopping
from bcart_jax._sampler.run.runner import Runner
from bcart_jax._tree.arrays import with_padding
from scripts.benchmark.stepping import each_group
from tests.problems import fit_posterior, reference
from tests.sampler.seeded_run import SETTINGS, fingerprint, seeded_fit

PROGRAM = Path(__file__).with_name("seeded_run.py")


@pytest.fixture(scope="module")
def expected():
    return fingerprint(seeded_fit())


@pytest.mark.slow
def test_draws_do_not_depend_on_threads_memory_or_chunks(expected, monkeypatch):
    monkeypatch.setattr(engine, "host_threads", lambda devices: 3)
    monkeypatch.setattr(engine, "device_memory", lambda devices: 400_000)
    monkeypatch.setattr(stopping, "_CHUNK_SECONDS", 1e-9)
    assert fingerprint(seeded_fit()) == expected


def test_traces_that_stay_on_the_device_give_the_same_draws(expected, monkeypatch):
    start = engine.Engine.__init__

    def as_on_a_card(self, *arguments):
        start(self, *arguments)
        self._keeps_traces = True

    monkeypatch.setattr(engine.Engine, "__init__", as_on_a_card)
    assert fingerprint(seeded_fit()) == expected


@pytest.mark.slow
def test_padding_grows_when_a_tree_lacks_room_and_no_draw_changes(expected, monkeypatch):
    monkeypatch.setattr(plan, "first_padding", lambda problem: 8)
    posterior = seeded_fit()
    assert posterior.run.groups[0].trees.padding > 8
    assert fingerprint(posterior) == expected


def test_a_run_stopped_within_a_sweep_goes_on_to_the_same_draws(expected):
    problem = reference("ozone")[0]
    run = fit_posterior(problem, replace(SETTINGS, steps=301)).run
    run = fit_posterior(problem, replace(SETTINGS, steps=1024), resume=run).run
    run = each_group(run, with_independence)
    run = fit_posterior(problem, replace(SETTINGS, steps=1405), resume=run).run
    assert fingerprint(fit_posterior(problem, SETTINGS, resume=run)) == expected


def test_a_group_keeps_the_same_best_trees_wherever_its_chunks_end(monkeypatch):
    runner = Runner(reference("ozone")[0], SETTINGS)

    def best(room, chunk):
        monkeypatch.setattr(plan, "pooled_best_trees", lambda problem: room)
        run = runner.start()
        while run.step < 512:
            run = runner.advance(run, chunk)
        return run.groups[0].heaviest, run.groups[0].best_fitting

    (every, fits), (heavy, fitting) = best(1024, 64), best(3, 64)
    jax.tree.map(np.testing.assert_array_equal, best(3, 24), (heavy, fitting))
    assert set(fitting.scores) == set(fits.scores[np.argsort(fits.trees.n_leaves)[-3:]])
    by_size, by_restart = (
        sorted(every.scores[labels == label].max() for label in set(labels))
        for labels in (every.trees.n_leaves, every.restarts)
    )
    wanted = {*np.sort(every.scores)[-3:], *by_size[-3:], *by_restart}
    assert set(heavy.scores) == wanted < set(every.scores)


def test_the_independence_move_changes_the_draws(expected):
    assert fingerprint(fit_posterior(reference("ozone")[0], SETTINGS)) != expected


def test_another_seed_gives_other_draws(expected):
    assert fingerprint(seeded_fit(seed=1)) != expected


def test_changing_one_groups_seed_changes_no_draw_of_another():
    def states(change):
        runner = Runner(reference("ozone")[0], SETTINGS)
        run = runner.start()
        run = replace(run, groups=(change(run.groups[0]), *run.groups[1:]))
        run = runner.advance_to(each_group(runner.advance_to(run, 1024), with_independence), 1500)
        return [as_bytes(group) for group in run.groups]

    def as_bytes(group):
        trees = [group.trees, *(segment.sample.draws for segment in group.segments)]
        arrays = [with_padding(each, 32) for each in trees], group.betas, group.learned
        return b"".join(array.tobytes() for array in jax.tree.leaves(arrays))

    before, after = states(lambda group: group), states(lambda group: replace(group, seed=7))
    assert len(before) == 4
    assert before[0] != after[0]
    assert before[1:] == after[1:]


def test_groups_that_keep_unequal_numbers_of_draws_are_pooled_at_the_same_steps():
    """As on a long table, where one group's starting trees need a larger padding."""
    runner = Runner(reference("ozone")[0], SETTINGS)
    run = runner.start()

    def kept(*draws_per_round):
        pairs = zip(run.groups, draws_per_round, strict=True)
        groups = tuple(replace(group, draws_per_round=draws) for group, draws in pairs)
        return runner.advance_to(replace(run, groups=groups), 1024).kept

    mixed, even = kept(32, 16, 32, 64), kept(16, 16, 16, 16)
    np.testing.assert_array_equal(mixed.draw_steps, even.draw_steps)
    assert mixed.log_weights.shape == mixed.draws.n_leaves.shape == even.log_weights.shape


def launch(*arguments):
    command, root = [sys.executable, PROGRAM, *arguments], {"PYTHONPATH": str(PROGRAM.parents[2])}
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | root)


def last_line(process):
    return process.communicate(timeout=600)[0].splitlines()[-1]


@pytest.mark.slow
def test_several_devices_give_the_draws_of_one(expected):
    assert last_line(launch("3")) == f"3 {expected}"


@pytest.mark.slow
def test_two_processes_give_the_draws_of_one(expected):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*free.getsockname())
    hosts = [launch("1", address, str(host)) for host in range(2)]
    assert [last_line(host) for host in hosts] == [f"2 {expected}"] * 2


def test_a_second_fit_of_a_similar_table_compiles_nothing(caplog):
    def fit(n_rows):
        X = np.random.default_rng(n_rows).normal(size=(n_rows, 3))
        problem = make_problem(prepare(X, X[:, 0] + X[:, 1] ** 2, "regression"))
        return fit_posterior(problem, Settings(steps=2048)).summary()

    fit(80)
    with jax.log_compiles():
        fit(70)
    assert "Compiling" not in caplog.text


def test_a_ladder_too_large_for_the_device_is_refused_with_the_estimate(monkeypatch):
    monkeypatch.setattr(engine, "device_memory", lambda devices: 1000)
    with pytest.raises(ValueError, match=r"needs about .* GB.*Lower max_leaves"):
        fit_posterior(reference("ozone")[0], SETTINGS)


def test_respacing_moves_rungs_to_where_swaps_are_rejected():
    betas = np.linspace(1, 0, 8)
    spaced = respaced(betas, np.array([0.9, *[0.3] * 6]), most_rungs=64)
    assert (spaced[0], spaced[-1]) == (1, 0)
    assert np.all(np.diff(spaced) < 0)
    assert (spaced > betas[1]).sum() >= 3
