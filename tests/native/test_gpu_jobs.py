"""The script that checks a card, and fits in a process that is set up for one."""

import json
import os
import re
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

from scripts.gpu import jobs

ROOT = Path(__file__).parents[2]
# A CPU client under another name stands in for the card, and notes how it was to take memory.
ONLY_A_CARD = """
import os, sys, warnings
from jax.extend.backend import register_backend_factory
from jaxlib.xla_client import make_cpu_client
import bcart_jax
from bcart_jax import datasets

def card():
    print(os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE"))
    return make_cpu_client()

register_backend_factory("card", card)
warnings.simplefilter("ignore")
X = datasets.load("kyphosis")
y = X.pop("Kyphosis")
model = eval(sys.argv[1], {name: getattr(bcart_jax, name) for name in bcart_jax.__all__})
print(model.fit(X, y).score(X, y) > 0.75, "XLA_PYTHON_CLIENT_PREALLOCATE" in os.environ)
"""


def python(*arguments, **environment):
    command = [sys.executable, *arguments]
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def timed(name, before=int, in_turn=int):
    before()
    yield
    started = time.monotonic()
    in_turn()
    return {"name": name, "turn": (started, time.monotonic())}


@pytest.mark.slow
def test_a_job_that_dies_or_hangs_is_named_and_the_others_are_timed_alone():
    die, nap = partial(os._exit, 7), partial(time.sleep, 0.05)
    work = [
        partial(timed, "dies early", before=die),
        partial(timed, "dies in its turn", in_turn=die),
        partial(timed, "hangs", in_turn=partial(time.sleep, 600)),
        *(partial(timed, "sound", in_turn=nap) for _ in range(2)),
    ]
    results = list(jobs.run_together(work, 300, a_turn=1))
    faults = {re.search("'(.*?)'", each["job"])[1]: each for each in results if "job" in each}
    assert faults.keys() == {"dies early", "dies in its turn", "hangs"}
    assert "code 7" in faults["dies in its turn"]["error"]
    first, second = sorted(each["turn"] for each in results if "turn" in each)
    assert first[1] <= second[0]


@pytest.mark.slow
def test_the_check_script_rehearses_on_a_bare_machine():
    from scripts import check_gpu

    printed = python("-m", "tests.native.bare_machine", "--device", "cpu", "--no-build")
    results = [json.loads(line) for line in printed.splitlines() if line.startswith("{")]
    assert len(results) == len(check_gpu.rehearsal())
    assert re.search(r"\| 81 \| C\+\+ kernel .* \| 1 \|", printed)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", ["ShortTreeClassifier(resamples=2)", "BayesianCARTClassifier(restarts=4, steps=256)"]
)
def test_a_fit_needs_no_cpu_platform_and_takes_a_card_only_as_it_needs_it(model):
    printed = python("-c", ONLY_A_CARD, model, JAX_PLATFORMS="card")
    assert printed.split() == ["false", "True", "False"]
