import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from sbias.errors import UserError
from sbias.methods.diversity import check_weight, diversity_loss, head_gradients
from sbias.models.vit import ViT


def literal_loss(gradients, normalise):
    batch, heads, tokens, _ = gradients.shape
    total = 0.0
    for example, n in itertools.product(gradients.astype(float), range(tokens)):
        for i, j in itertools.permutations(range(heads), 2):
            c = example[i, n] @ example[j, n]
            if normalise:
                c /= np.linalg.norm(example[i, n]) * np.linalg.norm(example[j, n])
            total += c**2 / tokens
    return total / batch


@pytest.mark.parametrize("normalise", [False, True])
def test_the_loss_is_the_posters_sum_and_skips_padding(normalise):
    gradients = np.random.default_rng(0).normal(size=(48, 3, 4, 5)).astype(np.float32)
    loss = jax.jit(diversity_loss, static_argnames="normalise")
    for count in (48, 10):
        found = loss(gradients, normalise=normalise, weights=1.0 * (np.arange(48) < count))
        assert found == pytest.approx(literal_loss(gradients[:count], normalise), rel=1e-4)


def test_orthogonal_heads_cost_nothing_and_parallel_ones_one_per_ordered_pair():
    assert diversity_loss(jnp.eye(3)[None, :, None]) == 0
    parallel = jnp.array([1e-3, -2.0, 50.0])[None, :, None, None] * jnp.ones((1, 3, 1, 3))
    assert diversity_loss(parallel) == pytest.approx(6, rel=1e-4)


@pytest.mark.parametrize(
    ("length", "exact_cosine", "squared_cosine"),
    [(1e-8, False, 0.5), (1e-8, True, 1), (2e-12, True, 1), (1e-13, True, 0.01)],
)
def test_the_cosine_of_a_short_gradient_fades(length, exact_cosine, squared_cosine):
    parallel = np.float32([length, 1]).reshape(1, 2, 1, 1)
    loss = diversity_loss(parallel, exact_cosine=exact_cosine)
    assert loss == pytest.approx(2 * squared_cosine, rel=1e-4)


@pytest.mark.parametrize("exact_cosine", [False, True])
@pytest.mark.parametrize("scale", [0.0, 1e-30, 1e-12, 1e-8])
def test_vanishing_gradients_give_no_nan(scale, exact_cosine):
    gradients = np.random.default_rng(0).normal(size=(2, 3, 4, 5)).astype(np.float32)
    gradients[:, :2] *= scale
    penalty = functools.partial(diversity_loss, exact_cosine=exact_cosine)
    loss, derivative = jax.jit(jax.value_and_grad(penalty))(gradients)
    assert np.isfinite(derivative).all()
    assert 0 <= loss <= 6
    assert scale > 1e-20 or loss < 1e-30


@pytest.mark.parametrize(
    ("layer", "normalise", "top", "batch"), [(-1, True, "logit", 48), (0, False, "probability", 2)]
)
def test_the_training_gradient_matches_finite_differences(layer, normalise, top, batch):
    model, rng = (
        ViT(3, depth=1 if layer else 2, width=6, heads=2, patch=2),
        np.random.default_rng(0),
    )
    with jax.enable_x64():
        images = rng.random((batch, 2, 4, 1))
        shapes = jax.eval_shape(model.init, jax.random.key(0), images)
        flat, unflatten = ravel_pytree(jax.tree.map(lambda s: rng.normal(0, 0.5, s.shape), shapes))

        @jax.jit
        @jax.value_and_grad
        def loss(flat):
            _, gradients = head_gradients(model, unflatten(flat), images, layer=layer, top=top)
            return diversity_loss(gradients, normalise=normalise)

        for step in 1e-7 * rng.normal(size=(3, len(flat))):
            change = float(loss(flat + step)[0] - loss(flat - step)[0]) / 2
            assert change != 0
            assert float(loss(flat)[1] @ step) == pytest.approx(change, rel=1e-4, abs=0)


def test_the_top_probabilitys_gradient_follows_the_chain_rule():
    model, rng = ViT(2, depth=1, width=6, heads=2, patch=2), np.random.default_rng(0)
    images = rng.random((4, 2, 4, 1), np.float32)
    shapes = jax.eval_shape(model.init, jax.random.key(0), images)
    variables = jax.tree.map(lambda s: rng.normal(0, 0.5, s.shape).astype(np.float32), shapes)
    # With opposite logits ±z, p = σ(2z) and dp = 2 p (1 − p) dz.
    for weights in variables["params"]["readout"].values():
        weights[1] = -weights[0]
    gradients = jax.jit(head_gradients, static_argnums=0, static_argnames="top")
    logits, of_logit = gradients(model, variables, images, top="logit")
    p = np.asarray(jax.nn.softmax(logits)).max(-1)[:, None, None, None]
    of_probability = gradients(model, variables, images, top="probability")[1]
    np.testing.assert_allclose(of_probability, 2 * p * (1 - p) * of_logit, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("weight", [-0.1, float("nan"), float("inf")])
def test_an_unusable_weight_is_refused(weight):
    with pytest.raises(UserError, match="λ of 0 or more"):
        check_weight(weight)
