"""Steps a second beside the peers. The effective draws and R-hat are of the leaf count."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bcart_jax._sampler.diagnostics.mixing import r_hat_and_effective_draws
from scripts.benchmark import cases, peers
from scripts.benchmark.processes import own_fits


class Sizes(NamedTuple):
    ladder_steps: int  # of each chain
    single_chains: tuple[int, int]  # the restarts and steps of the sampler "restarts"
    peer_steps: int
    bartz: tuple[int, int]  # its chains, and its levels: enough for trees of the others' size
    max_leaves: int | None = None  # Left alone, ours would grow far past the peers' sizes.


_SIZES = {
    "ozone": Sizes(32_768, (256, 32_768), 200_000, (64, 6)),
    "friedman_1000": Sizes(65_536, (128, 65_536), 100_000, (64, 6)),
    "friedman_10000": Sizes(8192, (32, 49_152), 20_000, (1, 11)),
    "friedman_100000": Sizes(12_288, (16, 32_768), 4_000, (1, 11), max_leaves=256),
}
NAMES = list(_SIZES)
_PEER_CHAINS = 4
_ON_TWO_CORES = "ozone", "friedman_1000"


def measure(name: str, short: bool) -> cases.Rows:
    case, sizes, share = cases.load(name), _SIZES[name], 4 if short else 1
    runs: dict[str, dict[str, Any]] = {}
    for peer in peers.PEERS:
        if not peers.is_installed(peer):
            yield {"Table": name, "Skipped, as it is not installed": peer}
            continue
        chains, *more = sizes.bartz if peer == "bartz" else (_PEER_CHAINS,)
        steps = sizes.peer_steps * _PEER_CHAINS // max(chains, _PEER_CHAINS) // share
        runs[peer] = peers.run(peer, case, chains, steps, *more)
    fastest = max(map(_speed, runs.values()), default=np.nan)
    model = {"prior": peers.PRIOR, "max_leaves": sizes.max_leaves}
    ladders, (restarts, steps) = model | {"steps": sizes.ladder_steps // share}, sizes.single_chains
    singles = model | {"sampler": "restarts", "restarts": restarts, "steps": steps // share}
    runs["`tempered`"] = _once_compiled(name, 1, ladders)
    if name in _ON_TWO_CORES:
        runs["`tempered`, two cores"] = _once_compiled(name, 2, ladders)
    runs["`restarts`"] = _once_compiled(name, 1, singles)
    exact = case.answer and case.fit(prior=peers.PRIOR, sampler="exact").posterior_.leaves
    for label, found in runs.items():
        leaves = np.array(found["leaves"], float)
        shares = pd.Series(leaves.ravel(), dtype=int).value_counts(normalize=True)
        r_hat, draws = r_hat_and_effective_draws(leaves, by_ranks=False)
        yield {
            "Table": name,
            "Sampler": label,
            "Steps a second": _speed(found),
            "Ratio": _speed(found) / fastest,
            "Mean leaves": float(leaves.mean()),
            "Draws a second": draws / found["seconds"],
            "R-hat": r_hat if len(leaves) > 1 and np.ptp(leaves) > 0 else None,
            "From exact": case.answer and cases.total_variation(shares, exact["probability"]),
            "Compiling, s": float(found["compile_seconds"]),
        }


def _once_compiled(name: str, cores: int, settings: dict[str, Any]) -> dict[str, Any]:
    return own_fits(name, cores, settings | {"steps": 64}, settings)


def _speed(found: dict[str, Any]) -> float:
    return found["steps"] / found["seconds"]
