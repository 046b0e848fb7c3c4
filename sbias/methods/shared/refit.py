"""Refitting a linear readout on fixed features, as in DFR (Kirichenko et al. 2023)."""

from typing import Any

import chex
import jax
import jax.numpy as jnp
import optax

from sbias.host import compute
from sbias.models.kernels.convolution import project_rows

Readout = dict[str, Any]  # "kernel" and "bias"


def logits_of(readout: Readout, features: Any) -> Any:
    return features @ readout["kernel"] + readout["bias"]


def balancing_weights(groups: jax.Array, num_groups: int) -> jax.Array:
    """A weight per example. They sum to 1, and every group that has examples weighs the same."""
    counts = jnp.bincount(groups, length=num_groups)
    return 1 / (counts[groups] * (counts > 0).sum())


@compute.in_float32()
def fit_readout(
    features: jax.Array,
    labels: jax.Array,
    weights: jax.Array,
    classes: int,
    l2: float | jax.Array,
    offsets: jax.Array | float = 0.0,
    most_steps: int = 500,
    by_rows: bool = False,
) -> dict[str, jax.Array]:
    """Logistic regression: the "kernel" and "bias" that give logits from (examples, F) features.

    Minimises Σ weights · cross-entropy + l2/2 · |w|², where w acts on features that are centred
    and scaled to a mean variance of 1. One scale for all keeps nearly dead features quiet.
    `offsets` are added to the logits, so that the fit is a correction to the readout behind them.
    `by_rows` is faster, but rounds differently from the fits that stored audits are rebuilt from.
    """
    chex.assert_shape([labels, weights], features.shape[:1])
    weights = weights / weights.sum()
    mean = weights @ features
    # The floor keeps the rounding errors of constant features from being scaled up.
    variance = (weights @ (features - mean) ** 2).mean()
    scale = jnp.sqrt(variance + 1e-6 * (mean**2).mean() + 1e-12)
    x, targets = (features - mean) / scale, jax.nn.one_hot(labels, classes)

    def loss(params: jax.Array) -> jax.Array:
        kernel, bias = params[:-1], params[-1]
        product = project_rows(kernel, x) if by_rows else x @ kernel
        errors = optax.softmax_cross_entropy(product + bias + offsets, targets)
        return weights @ errors + l2 / 2 * (kernel**2).sum()

    # A shortcut is one loud direction among quiet ones, where gradient descent needs thousands
    # of steps. L-BFGS runs until float32 can no longer tell that the loss falls.
    search = optax.scale_by_backtracking_linesearch(20, decrease_factor=0.5, increase_factor=1e6)
    solver = optax.lbfgs(linesearch=search)

    def step(carry: tuple) -> tuple:
        params, state, steps, _ = carry
        value, grad = jax.value_and_grad(loss)(params)
        update, state = solver.update(grad, state, params, value=value, grad=grad, value_fn=loss)
        falls = optax.tree.get(state, "value") < value
        return jnp.where(falls, params + update, params), state, steps + 1, falls

    zero = jnp.zeros((x.shape[1] + 1, classes))
    params, *_ = jax.lax.while_loop(
        lambda carry: carry[3] & (carry[2] < most_steps), step, (zero, solver.init(zero), 0, True)
    )
    kernel = params[:-1] / scale
    return {"kernel": kernel, "bias": params[-1] - mean @ kernel}
