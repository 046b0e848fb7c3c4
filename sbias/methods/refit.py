"""Refitting a linear readout on fixed features, as in DFR (Kirichenko et al. 2023)."""

import chex
import jax
import jax.numpy as jnp
import optax

_STEPS = 300


def balancing_weights(groups: jax.Array, num_groups: int) -> jax.Array:
    """A weight per example. They sum to 1, and every group that has examples weighs the same."""
    counts = jnp.bincount(groups, length=num_groups)
    return 1 / (counts[groups] * (counts > 0).sum())


def fit_readout(
    features: jax.Array, labels: jax.Array, weights: jax.Array, classes: int, l2: float | jax.Array
) -> dict[str, jax.Array]:
    """Logistic regression: the "kernel" and "bias" that give logits from (examples, F) features.

    Minimises Σ weights · cross-entropy + l2/2 · |w|², where w acts on features that are centred
    and scaled to a mean variance of 1. One scale for all keeps nearly dead features quiet.
    """
    chex.assert_shape([labels, weights], features.shape[:1])
    mean = weights @ features
    scale = jnp.sqrt((weights @ (features - mean) ** 2).mean() + 1e-12)
    x, targets = (features - mean) / scale, jax.nn.one_hot(labels, classes)

    def loss(params: dict[str, jax.Array]) -> jax.Array:
        errors = optax.softmax_cross_entropy(x @ params["kernel"] + params["bias"], targets)
        return weights @ errors + l2 / 2 * (params["kernel"] ** 2).sum()

    # The loss curves by at most half the data's top variance, plus l2: that fixes a safe step.
    def iterate(_: int, direction: jax.Array) -> jax.Array:
        return (weights * (x @ (direction / (jnp.linalg.norm(direction) + 1e-12)))) @ x

    start = jnp.cos(jnp.arange(x.shape[1], dtype=x.dtype))
    top_variance = jnp.linalg.norm(jax.lax.fori_loop(0, 20, iterate, start))
    rates = {"kernel": 1 / (0.55 * top_variance + l2 + 1e-12), "bias": 1.8}

    def accelerate(step: jax.Array, pair: tuple) -> tuple:
        params, ahead = pair
        moved = jax.tree.map(lambda p, g, rate: p - rate * g, ahead, jax.grad(loss)(ahead), rates)
        momentum = step / (step + 3)
        return moved, jax.tree.map(lambda new, old: new + momentum * (new - old), moved, params)

    zero = {"kernel": jnp.zeros((x.shape[1], classes)), "bias": jnp.zeros(classes)}
    params, _ = jax.lax.fori_loop(0, _STEPS, accelerate, (zero, zero))
    kernel = params["kernel"] / scale
    return {"kernel": kernel, "bias": params["bias"] - mean @ kernel}
