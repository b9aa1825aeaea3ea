"""Oblique rules and soft trees against the constant tree, on slanted and smooth truths."""

import argparse

import numpy as np
from scipy.special import expit

from bcart_jax import BayesianCARTRegressor
from bcart_jax.methods import SoftTreeRegressor
from scripts.benchmark.simulation import Truth, error_against_truth

_SHORT = {"restarts": 8, "steps": 8000}

# Whether it is slanted, the columns, the noise's deviation, and the mean on the unit cube.
TRUTHS: dict[str, tuple[bool, int, float, Truth]] = {
    "edge of 2 terms": (True, 5, 0.5, lambda x: 3.0 * (x[1] + 1.7 * x[3] > 1.2)),
    "edge of 4 terms": (
        True,
        8,
        0.3,
        lambda x: 1.0 * (x[0] - x[2] + 0.6 * x[5] > 1.4 * x[6] - 0.4),
    ),
    "wedge": (True, 5, 0.3, lambda x: 2.0 * ((x[0] > 0.7 * x[1]) & (x[1] + x[2] > 0.8))),
    "slanted valley": (True, 5, 0.3, lambda x: 4 * np.abs(x[0] + 0.5 * x[1] - x[4] - 0.25)),
    "slanted slope": (True, 5, 0.3, lambda x: 3 * expit(6 * (x[0] + x[1] - 2 * x[2]))),
    "saddle": (False, 5, 0.3, lambda x: 12 * (x[0] - 0.5) * (x[1] - 0.5) + x[2]),
    "hill and ramp": (False, 5, 0.2, lambda x: 2 * np.sin(np.pi * x[0]) + np.exp(x[1] * x[2])),
}


def compare(name: str, short: bool) -> str:
    is_slanted, simulation = TRUTHS[name][0], TRUTHS[name][1:]
    budget = _SHORT if short else {}
    plain = error_against_truth(BayesianCARTRegressor(random_state=0, **budget), *simulation)[0]
    models = {"soft": SoftTreeRegressor(random_state=0)}
    if is_slanted:
        models["oblique"] = BayesianCARTRegressor(splits="oblique", random_state=0, **budget)
    parts = [f"{name}: error against the truth {plain:.3g} with the constant tree"]
    for label, model in models.items():
        error, seconds = error_against_truth(model, *simulation)
        parts.append(f"{label} {error:.3g} (ratio {error / plain:.2f}, {seconds:.0f} s)")
    return ", ".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TRUTHS, default=list(TRUTHS))
    parser.add_argument("--short", action="store_true", help="fixed short runs, not the defaults")
    options = parser.parse_args()
    for name in options.only:
        print(compare(name, options.short), flush=True)


if __name__ == "__main__":
    main()
