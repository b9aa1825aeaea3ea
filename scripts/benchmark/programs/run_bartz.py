"""One bartz tree. The arguments and the result are described in ../peers.py."""

import json
import sys
import time
import warnings

import jax
import numpy as np
from bartz import Bart

warnings.filterwarnings("ignore", ".*would like to shard")
table = np.loadtxt(sys.argv[1], np.float32, delimiter=",")
chains, draws, thinning, levels = map(int, sys.argv[2:])


def timed_fit(n_skip: int) -> tuple[Bart, float]:
    started = time.perf_counter()
    fit = Bart(
        table[:, :-1].T,
        table[:, -1],
        num_trees=1,
        base=0.95,
        power=2.0,
        maxdepth=levels,
        num_chains=chains,
        n_burn=draws * n_skip,
        n_save=draws,
        n_skip=n_skip,
        printevery=None,
        init_kw={"min_points_per_leaf": 5},
    )
    return jax.block_until_ready(fit), time.perf_counter() - started


# The first fit pays for compilation, and the second is the one that counts.
_, first_seconds = timed_fit(thinning)
fit, seconds = timed_fit(thinning)
leaves = np.asarray(fit.varcount).sum(axis=1).reshape(chains, draws) + 1
compile_seconds = max(first_seconds - seconds, 0)
print(json.dumps(dict(seconds=seconds, compile_seconds=compile_seconds, leaves=leaves.tolist())))
