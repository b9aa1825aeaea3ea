"""From a table and the gates to start from to a soft tree."""

import jax
import numpy as np

from bcart_jax._data import TrainingData
from bcart_jax._methods.soft.design import Design
from bcart_jax._methods.soft.shape import Gates
from bcart_jax._methods.soft.training import FeatureRows, fit_mixture
from bcart_jax._methods.soft.tree import SoftTree, link_nodes
from bcart_jax._model.leaves.normal import mean_and_spread
from bcart_jax._native.devices import find_devices


def fit_soft_tree(
    data: TrainingData,
    design: Design,
    features: np.ndarray,
    start: Gates,
    restarts: int,
    steps: int,
    seed: int,
    device: str | None,
) -> tuple[SoftTree, np.ndarray]:
    """The best restart's tree, and each restart's bound on the evidence."""
    n_classes = None if data.classes is None else len(data.classes)
    centre, scale = (0, 1) if n_classes else mean_and_spread(data.y, data.weights)
    rows = FeatureRows(features, data.y / scale - centre / scale, data.weights)
    with jax.default_device(find_devices(device)[0]):
        fit = fit_mixture(rows, start, n_classes, restarts, steps, seed)
    for expert in fit.experts.values():
        expert *= scale if np.ptp(data.y) else 0
        expert[:, 0] += centre
    return SoftTree(design, link_nodes(fit, rows), data.classes, data.target_name), fit.bounds
