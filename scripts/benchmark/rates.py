"""What the Poisson prior's rate changes: geometric means over pruned CART, from short runs."""

from scipy.stats import gmean

from scripts.benchmark import accuracy, cases, tables

NAMES = ["others"]
_RATES = (10, 5, 2)
_RUN = {"restarts": 4, "steps": 2**14}


def measure(name: str, short: bool) -> cases.Rows:
    baselines = [accuracy.Baseline.on(table) for table in tables.GROUPS.get(name, [name])]
    for rate in _RATES:
        ratios = gmean([each.ratios(prior={"rate": rate}, **_RUN) for each in baselines])
        yield {"Rate": rate, **dict(zip(accuracy.COLUMNS, ratios, strict=True))}
