"""Prints the device count and one seeded run's fingerprint: `DEVICES [COORDINATOR HOST]`."""

import hashlib
import sys
from dataclasses import replace

import jax

from bcart_jax._sampler.run import Settings
from bcart_jax._tree.arrays import with_padding
from scripts.benchmark.stepping import fit_with_early_independence
from tests.problems import reference

SETTINGS = Settings(restarts=10, steps=1500, device="cpu")


def seeded_fit(**changes):
    """It has a stretch without the independence move, and one with it."""
    return fit_with_early_independence(reference("ozone")[0], replace(SETTINGS, **changes), 1024)


def fingerprint(posterior):
    trees = with_padding(posterior.draws.trees, 32)
    betas = [group.betas for group in posterior.run.groups]
    arrays = *jax.tree.leaves(trees), *betas, posterior.leaves.to_numpy()
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", int(sys.argv[1]))
    if sys.argv[2:]:
        address, host = sys.argv[2:]
        jax.distributed.initialize(address, 2, int(host), coordinator_bind_address=address)
    print(len(jax.devices("cpu")), fingerprint(seeded_fit()))
