"""A fit of 16,384 chains on one core: its CPU time outside compiling and the chunks."""

from scripts.benchmark import cases
from scripts.benchmark.overhead import timed_fit

_STEPS = {"friedman_100": 8192, "friedman_1000": 4096, "friedman_10000": 2048}
NAMES = list(_STEPS)
_CHAINS = 16_384


def measure(name: str, short: bool) -> cases.Rows:
    case, steps = cases.load(name), _STEPS[name] // (4 if short else 1)
    model, spent = timed_fit(case, restarts=_CHAINS // 8, steps=steps)
    yield {
        "Table": name,
        "Steps of each chain": steps,
        "Chains at the end": model.posterior_.run.n_chains,
        "Chunks, s": spent["chunks"],
        "Host, s": spent["host"],
        "Ratio": spent["host"] / spent["chunks"],
    }
