"""Fit a mixture of experts by stochastic variational inference, with restarts under `vmap`.

Each coefficient has a normal posterior, and a normal prior whose variance is set to its best value.
A coefficient then costs log(1 + mean^2 / variance) / 2, which drives idle ones to zero and leaves
no penalty to tune (automatic relevance determination).
"""

from collections.abc import Collection
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jaxtyping import Float, Float32

from bcart_jax._arrays import AnyArray
from bcart_jax._methods.soft.shape import Gates

_BATCH = 1024
_LEARNING_RATE = 0.04
_WARM_UP = 0.3  # The share of the steps over which the cost of coefficients is phased in.
_LEAST_NOISE = 1e-3


class FeatureRows(NamedTuple):
    features: Float32[AnyArray, "1+features rows"]
    y: Float[AnyArray, "rows"]  # a standardised response, or the index of a class
    weights: Float[AnyArray, "rows"]


class Paths(NamedTuple):
    sides: Float32[AnyArray, "leaves gates"]  # 1 to the left, -1 to the right, 0 off the path
    nodes: Float32[AnyArray, "leaves nodes"]  # 1 on the path from the root, the leaf included


class Parameters(NamedTuple):
    # [gate + node x output, 1 + feature]. An expert adds up the nodes on its path, so that
    # neighbouring leaves share what they can.
    means: Array
    log_deviations: Array
    log_sharpness: Array  # [gate]: a factor that lets a gate harden in few steps
    log_noise: Array


class Fit(NamedTuple):
    gates: dict[int, np.ndarray]  # by position: [1 + feature]
    experts: dict[int, np.ndarray]  # by position: [output, 1 + feature]
    bounds: np.ndarray  # each restart's evidence lower bound, up to a constant


def fit_mixture(
    rows: FeatureRows, start: Gates, n_classes: int | None, restarts: int, steps: int, seed: int
) -> Fit:
    """The restart with the highest bound, less the coefficients that it cannot tell from zero."""
    nodes = sorted({1} | {2 * position + side for position in start for side in (0, 1)})
    gates, leaves = sorted(start), [node for node in nodes if node not in start]
    on_right = _on_path(leaves, [2 * gate + 1 for gate in gates])
    paths = Paths(_on_path(leaves, gates) - 2 * on_right, _on_path(leaves, nodes))
    n_outputs, width = 1 if n_classes is None else n_classes - 1, len(rows.features)

    means = np.zeros((restarts, len(gates) + len(nodes) * n_outputs, width), np.float32)
    noise = np.random.default_rng(seed).standard_normal((restarts, len(gates), width))
    jitter = np.linspace(0.1, 1.5, restarts)[:, None, None] / np.sqrt(width)
    means[:, : len(gates)] = np.reshape([start[at] for at in gates], (-1, width)) + jitter * noise
    # By default a GPU would round the factors of each product to 10 bits.
    with jax.enable_x64(False), jax.default_matmul_precision("highest"):
        found, bounds = jax.device_get(_train(rows, paths, means, seed, n_classes, steps))

    best = Parameters(*(values[np.nanargmax(bounds)].astype(float) for values in found))
    kept = best.means * (np.abs(best.means) > np.exp(best.log_deviations))
    slopes, experts = _assemble(paths, kept, np.exp(best.log_sharpness))
    return Fit(
        dict(zip(gates, slopes, strict=True)), dict(zip(leaves, experts, strict=True)), bounds
    )


def _on_path(leaves: Collection[int], nodes: Collection[int]) -> np.ndarray:
    paths = [{leaf >> up for up in range(leaf.bit_length())} for leaf in leaves]
    return np.array([[node in path for node in nodes] for path in paths], np.float32)


def _assemble(paths: Paths, coefficients: Any, sharpness: Any) -> tuple[Any, Any]:
    """Gates `[gate, 1 + feature]` and experts `[leaf, output, 1 + feature]`, in NumPy or JAX."""
    (n_leaves, n_nodes), n_gates = paths.nodes.shape, len(sharpness)
    n_outputs, width = (len(coefficients) - n_gates) // n_nodes, coefficients.shape[1]
    experts = paths.nodes @ coefficients[n_gates:].reshape(n_nodes, n_outputs * width)
    return coefficients[:n_gates] * sharpness[:, None], experts.reshape(n_leaves, n_outputs, width)


@partial(jax.jit, static_argnames=("n_classes", "steps"))
def _train(
    rows: FeatureRows, paths: Paths, starts: Array, seed: int, n_classes: int | None, steps: int
) -> tuple[Parameters, Array]:
    optimiser = optax.flatten(
        optax.adam(optax.cosine_decay_schedule(_LEARNING_RATE, steps, 0.02), b2=0.99)
    )
    cumulative = rows.weights.cumsum()

    def restart(means: Array, blends: Array) -> tuple[Parameters, Array]:
        def step(state: Any, inputs: Any) -> tuple[Any, Array]:
            (parameters, moments), (keys, share) = state, inputs
            noise = jax.random.normal(keys[0], means.shape)
            batch = _batch(rows, cumulative, keys[1])
            loss, gradient = jax.value_and_grad(_loss)(
                parameters, noise, batch, paths, share, blends, n_classes
            )
            updates, moments = optimiser.update(gradient, moments)
            return (optax.apply_updates(parameters, updates), moments), loss

        sharpness = jnp.full(paths.sides.shape[1], 0.7)
        first = Parameters(means, jnp.full(means.shape, -4.0), sharpness, jnp.array(-0.5))
        # Restarts share their random numbers, which makes their bounds easier to compare.
        keys = jax.random.split(jax.random.key(seed), (steps, 2))
        shares = np.minimum(1, np.arange(1, steps + 1) / (_WARM_UP * steps))
        (last, _), losses = lax.scan(step, (first, optimiser.init(first)), (keys, shares))
        return last, -losses[-(steps // 20 + 1) :].mean()

    return jax.vmap(restart)(starts, jnp.arange(len(starts)) % 2 == 0)


def _batch(rows: FeatureRows, cumulative: Array, key: Array) -> FeatureRows:
    if len(rows.y) <= _BATCH:
        return rows
    total = cumulative[-1]
    index = jnp.searchsorted(cumulative, total * jax.random.uniform(key, (_BATCH,)))
    return FeatureRows(rows.features[:, index], rows.y[index], jnp.full(_BATCH, total / _BATCH))


def _loss(
    parameters: Parameters,
    noise: Array,
    rows: FeatureRows,
    paths: Paths,
    share: Array,
    blends: Array,
    n_classes: int | None,
) -> Array:
    """Minus the evidence lower bound, from one draw of the coefficients."""
    deviations = jnp.exp(parameters.log_deviations)
    drawn = parameters.means + deviations * noise
    gates, experts = _assemble(paths, drawn, jnp.exp(parameters.log_sharpness))
    odds, scores = gates @ rows.features, experts @ rows.features
    log_reach = jnp.abs(paths.sides) @ jax.nn.log_sigmoid(odds) - (paths.sides < 0) @ odds
    if n_classes is None:
        deviation = jnp.exp(parameters.log_noise) + _LEAST_NOISE
        # Noise lies around the blend of the experts, or around one expert that the gates pick.
        blend = (jnp.exp(log_reach) * scores[:, 0]).sum(axis=0)
        residuals = (rows.y - jnp.where(blends, blend, scores[:, 0])) / deviation
        by_expert = -(residuals**2) / 2 - jnp.log(deviation)
    else:
        log_shares = jax.nn.log_softmax(jnp.pad(scores, ((0, 0), (1, 0), (0, 0))), axis=1)
        by_expert = (log_shares * (rows.y == jnp.arange(n_classes)[:, None])).sum(axis=1)
    log_likelihood = jax.nn.logsumexp(log_reach + by_expert, axis=0) @ rows.weights
    cost = jnp.log1p((parameters.means / deviations) ** 2).sum() / 2
    return share * cost + ((parameters.log_sharpness - 1) ** 2).sum() / 2 - log_likelihood
