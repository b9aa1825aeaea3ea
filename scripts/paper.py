"""The tables and figures of Denison, Mallick and Smith (1998), beside the printed values.

python scripts/paper.py [--out FOLDER] [--restarts N] [--seed N]
"""

import argparse
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from scipy.stats import gaussian_kde
from sklearn.exceptions import ConvergenceWarning

from bcart_jax import BayesianCARTClassifier, BayesianCARTRegressor, datasets, plots
from bcart_jax._fitted import FittedTree
from bcart_jax._sampler.posterior import Posterior
from bcart_jax._search.greedy import cart_sequence

Row = Mapping[int, float]  # by leaf count


@dataclass(frozen=True)
class Study:
    name: str
    target: str
    estimator: type
    cuts: dict[str, np.ndarray]
    leaf: dict[str, Any]
    steps: int  # burn-in included
    loss: str
    printed: dict[str, Row]

    def fit(self, **settings: Any) -> Posterior:
        table = datasets.load(self.name)
        model = self.estimator(cuts=self.cuts, leaf=self.leaf, max_depth=10, max_leaves=32)
        return model.set_params(**settings).fit(table[[*self.cuts]], table[self.target]).posterior_


def from_size(first: int, *values: float) -> Row:
    return dict(enumerate(values, first))


KYPHOSIS = Study(
    name="kyphosis",
    target="Kyphosis",
    estimator=BayesianCARTClassifier,
    cuts={"Age": np.arange(1.5, 206), "Number": np.arange(2.5, 10), "Start": np.arange(1.5, 18)},
    leaf={"plug_in": True},
    steps=30_000,
    loss="deviance",
    printed={
        "probability": from_size(4, 0.001, 0.024, 0.111, 0.300, 0.344, 0.169, 0.051),
        "modal deviance": from_size(4, 54.39, 56.07, 50.63, 31.80, 31.80, 33.54, 45.35),
        "modal misclassified": from_size(4, 17, 13, 13, 8, 8, 8, 11),
        "CART deviance": {4: 53.11, 6: 47.88, 8: 43.94, 9: 42.44, 10: 41.24},
        "CART misclassified": {4: 14, 6: 11, 8: 11, 9: 11, 10: 11},
    },
)
OZONE = Study(
    name="ozone",
    target="partial",
    estimator=BayesianCARTRegressor,
    cuts={"wind": np.arange(2.35, 20.6, 0.2).round(2), "temperature": np.arange(57.5, 97)},
    leaf={"plug_in": True, "shape": 0.01, "rate": 0.01},
    steps=50_000,
    loss="rss",
    printed={
        "probability": from_size(
            5, 0.004, 0.040, 0.108, 0.209, 0.213, 0.170, 0.112, 0.107, 0.032, 0.005
        ),
        "modal rss": from_size(
            5, 25.02, 24.70, 23.34, 23.13, 20.18, 22.90, 17.82, 16.90, 17.32, 16.30
        ),
        "CART rss": {6: 26.71, 7: 25.56, 10: 23.42, 11: 23.06, 12: 22.80, 13: 25.56, 14: 22.35},
    },
)


def measured(trees: Mapping[int, FittedTree], measure: str) -> Row:
    return {size: tree.summary()[measure] for size, tree in trees.items()}


def comparison(
    study: Study, fits: Mapping[str, Posterior], cart: Mapping[int, FittedTree]
) -> dict[tuple[str, str], Row]:
    """Each printed row, followed by its counterparts, keyed by quantity and source."""
    rows: dict[tuple[str, str], Row] = {}
    for quantity, printed in study.printed.items():
        rows[quantity, "printed"] = printed
        kind, _, measure = quantity.partition(" ")
        if kind == "CART":
            rows[quantity, "here"] = measured(cart, measure)
            continue
        for sampler in "dms1998", "exact":
            found = fits[sampler]
            rows[quantity, sampler] = (
                measured(found.modal_tree_by_leaves, measure)
                if measure
                else found.leaves["probability"].to_dict()
            )
    for sampler, found in fits.items():
        rows[f"least {study.loss}", sampler] = measured(found.best_fit_by_leaves, study.loss)
    return rows


def as_markdown(study: Study, rows: Mapping[tuple[str, str], Row]) -> str:
    likely = [size for size, share in rows["probability", "exact"].items() if share >= 0.001]
    sizes = sorted({*likely, *study.printed["probability"]})
    lines = [[study.name, "leaves", *map(str, sizes)], ["---"] * 2 + ["---:"] * len(sizes)]
    for (quantity, source), row in rows.items():
        digits = 3 if quantity == "probability" else 0 if "misclassified" in quantity else 2
        cells = (f"{row[size]:.{digits}f}" if size in row else "" for size in sizes)
        lines.append([quantity, source, *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def distance(first: Row, second: Row) -> float:
    """In total variation."""
    return sum(abs(first.get(size, 0) - second.get(size, 0)) for size in {*first, *second}) / 2


def distances(study: Study, fits: Mapping[str, Posterior]) -> str:
    """How far the printed row, the pooled search and its single chains are from the exact one."""
    exact, pooled = (fits[name].leaves["probability"].to_dict() for name in ("exact", "dms1998"))
    printed = distance(study.printed["probability"], exact)
    counts = fits["dms1998"].run.kept.leaves
    chains = np.array([distance(dict(enumerate(own / own.sum())), exact) for own in counts])
    return (
        f"Distance from the exact leaf counts: printed {printed:.3f}; pooled dms1998 "
        f"{distance(pooled, exact):.3f}; its single chains {np.median(chains):.3f} at the median, "
        f"and {(chains >= printed).sum()} of {len(chains)} as far as the printed row."
    )


def densities(posterior: Posterior, loss: str) -> Axes:
    """Of the sampled trees' loss, for each size with probability above 0.1."""
    draws, ax = posterior.ensemble, plt.figure(layout="constrained").add_subplot()
    losses = np.array([draws.tree(index).loss for index in range(len(draws))])
    grid = np.linspace(0.9 * losses.min(), np.quantile(losses, 0.999), 200)
    for size in posterior.leaves.query("probability > 0.1").index:
        density = gaussian_kde(losses[draws.trees.n_leaves == size])
        ax.plot(grid, density(grid), label=f"{size} leaves")
    ax.set(xlabel=loss, ylabel="density")
    ax.legend(frameon=False)
    return ax


def save_figures(
    study: Study, search: Posterior, cart: Mapping[int, FittedTree], folder: Path
) -> None:
    """The trees have the search's likeliest size, or CART's nearest."""
    size = search.leaves["probability"].idxmax()
    figures = {
        "modal-tree": plots.tree(search.modal_tree_by_leaves[size]),
        "cart-tree": plots.tree(cart[min(cart, key=lambda leaves: abs(leaves - size))]),
        "fit-by-size": plots.fit_by_size(search),
        "densities": densities(search, study.loss),
    }
    for name, ax in figures.items():
        ax.figure.savefig(folder / f"{study.name}-{name}.png", dpi=120, bbox_inches="tight")
    plt.close("all")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path("build/paper"), help="for the figures")
    parser.add_argument("--restarts", type=int, default=256, help="of the printed algorithm")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    warnings.filterwarnings("ignore", "A search", ConvergenceWarning)
    for study in KYPHOSIS, OZONE:
        search = {"restarts": options.restarts, "steps": study.steps}
        fits = {
            sampler: study.fit(sampler=sampler, random_state=options.seed, **settings)
            for sampler, settings in (("dms1998", search), ("tempered", {}), ("exact", {}))
        }
        cart = {tree.n_leaves: tree for tree in cart_sequence(fits["exact"].problem)}
        table = as_markdown(study, comparison(study, fits, cart))
        print(table, distances(study, fits), sep="\n\n", end="\n\n", flush=True)
        save_figures(study, fits["dms1998"], cart, options.out)


if __name__ == "__main__":
    main()
