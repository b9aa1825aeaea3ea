"""What the shape prior changes: geometric means over pruned CART, from short runs."""

from scipy.stats import gmean

from scripts.benchmark import accuracy, cases, tables

NAMES = ["others"]
_PRIORS = [
    *({"kind": "poisson", "rate": rate} for rate in (10, 5, 2)),
    *({"kind": "depth", "beta": beta} for beta in (1, 2)),
]
_RUN = {"restarts": 4, "steps": 2**14}


def measure(name: str, short: bool) -> cases.Rows:
    baselines = [accuracy.Baseline.on(table) for table in tables.GROUPS.get(name, [name])]
    for prior in _PRIORS:
        ratios = gmean([each.ratios(prior=prior, **_RUN) for each in baselines])
        yield {"Prior": str(prior), **dict(zip(accuracy.COLUMNS, ratios, strict=True))}
