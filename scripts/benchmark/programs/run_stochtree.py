"""One stochtree tree. The arguments and the result are described in ../peers.py."""

import json
import sys
import time

import numpy as np
from stochtree import BARTModel

table = np.loadtxt(sys.argv[1], delimiter=",")
chains, draws, thinning = map(int, sys.argv[2:])

started = time.process_time()
model = BARTModel()
model.sample(
    table[:, :-1],
    table[:, -1],
    num_gfr=0,
    num_burnin=draws * thinning,
    num_mcmc=draws,
    general_params={"keep_every": thinning, "num_chains": chains, "random_seed": 0},
    mean_forest_params={"num_trees": 1, "alpha": 0.95, "beta": 2.0, "max_depth": 30},
)
seconds = time.process_time() - started
leaves = [model.forest_container_mean.num_forest_leaves(draw) for draw in range(chains * draws)]
by_chain = np.reshape(leaves, (chains, draws)).tolist()
print(json.dumps(dict(seconds=seconds, compile_seconds=0, leaves=by_chain)))
