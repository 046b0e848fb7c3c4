"""L1 logistic regressions on several subsamples at once, inside a compiled program."""

import jax
import jax.numpy as jnp

_STEPS = 300
_POWER_STEPS = 12


def fit_lassos(
    features: jax.Array, labels: jax.Array, kept: jax.Array, classes: int, c: float | jax.Array
) -> dict[str, jax.Array]:
    """A "kernel" (F, classes) and "bias" for each row of the boolean (fits, examples) `kept`.

    Minimises |w|₁ + c · Σ log-loss over the kept examples, where w acts on standardised features.
    More than two classes are fitted one against the rest. The solver is FISTA with restarts
    (O'Donoghue and Candès 2015), and all fits share each matrix product.
    """
    mean, deviation = features.mean(0), features.std(0)
    # Rounding errors of a constant feature must not be scaled up.
    scale = jnp.where(deviation > 1e-5 * jnp.abs(mean) + 1e-12, deviation, jnp.inf)
    x = jnp.column_stack([(features - mean) / scale, jnp.ones(len(features))])
    penalised = jnp.arange(x.shape[1]) < features.shape[1]
    targets = jax.nn.one_hot(labels, classes, axis=0)[1 if classes == 2 else 0 :]
    member = kept[:, None]  # like the errors: (fits, regressions, examples)
    rate = 4 / _largest_eigenvalues(x, member)

    def step(_: int, carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        w, ahead, age = carry
        errors = member * (jax.nn.sigmoid(jnp.inner(ahead, x)) - targets)
        moved = ahead - rate * (errors @ x)
        new = jnp.sign(moved) * jnp.maximum(jnp.abs(moved) - penalised * rate / c, 0)
        age = jnp.where(((ahead - new) * (new - w)).sum(-1, keepdims=True) > 0, 0, age + 1)
        return new, new + age / (age + 3) * (new - w), age

    zero = jnp.zeros((len(kept), len(targets), x.shape[1]))
    w, *_ = jax.lax.fori_loop(0, _STEPS, step, (zero, zero, zero[..., :1]))
    if classes == 2:
        w = jnp.concatenate([jnp.zeros_like(w), w], 1)
    kernel = (w[..., :-1] / scale).swapaxes(1, 2)
    return {"kernel": kernel, "bias": w[..., -1] - mean @ kernel}


def _largest_eigenvalues(x: jax.Array, member: jax.Array) -> jax.Array:
    """Of each fit's XᵀX, by power iteration. That comes from below, so a tenth is added."""

    def length(v: jax.Array) -> jax.Array:
        return jnp.linalg.norm(v, axis=-1, keepdims=True)

    start = jax.random.normal(jax.random.key(0), (len(member), 1, x.shape[1]))
    v = jax.lax.fori_loop(
        0, _POWER_STEPS, lambda _, v: member * jnp.inner(v / length(v), x) @ x, start
    )
    return 1.1 * length(v)
