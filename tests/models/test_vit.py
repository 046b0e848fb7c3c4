import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import ndtr, softmax

from sbias.errors import UserError
from sbias.models.vit import ViT


def random_variables(model, images, seed=0):
    """Biases and norm scales start at 0 and 1, where a mistake in them would not show."""
    rng = np.random.default_rng(seed)
    shapes = jax.eval_shape(model.init, jax.random.key(0), images)
    return jax.tree.map(lambda leaf: rng.normal(0, 0.4, leaf.shape).astype(np.float32), shapes)


def textbook(model, variables, images, mask, inputs_of=None, xp=np):
    """Every token through every block, head by head. Also each layer's class-token attention.

    `inputs_of(layer, head, x)` may change what one head reads.
    """
    params = variables["params"]

    def dense(weights, x):
        return x @ weights["kernel"].T + weights["bias"]

    def norm(weights, x):
        x = (x - x.mean(-1, keepdims=True)) / xp.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * weights["scale"] + weights["bias"]

    tall, wide = np.broadcast_to(model.patch, 2)
    patches = [
        images[:, top : top + tall, left : left + wide].reshape(len(images), -1)
        for top in range(0, images.shape[1], tall)
        for left in range(0, images.shape[2], wide)
    ]
    tokens = dense(params["embedding"], xp.stack(patches, 1))
    tokens = xp.concatenate([0 * tokens[:, :1], tokens], 1) + params["positions"][..., 0].T
    maps = []
    for layer in range(model.depth):
        block, heads = params[f"block_{layer}"], []
        for head in range(model.heads):
            x = norm(block["attention_norm"], tokens)
            x = inputs_of(layer, head, x) if inputs_of else x
            query, key, value = (x @ block[name][head].T for name in ("query", "key", "value"))
            scores = query @ key.swapaxes(1, 2) / np.sqrt(query.shape[-1])
            attention = (softmax if xp is np else jax.nn.softmax)(scores, -1)
            maps.append(attention[:, 0])
            heads.append(attention @ value * mask[layer][head] * model.heads / sum(mask[layer]))
        mixed = dense(block["output"], xp.concatenate(heads, -1))
        tokens = mixed + tokens * (layer < model.depth - 1 or model.last_residual)
        hidden = dense(block["mlp_in"], norm(block["mlp_norm"], tokens))
        if model.exact_gelu:
            hidden *= ndtr(hidden)
        else:
            hidden *= (1 + xp.tanh(np.sqrt(2 / np.pi) * (hidden + 0.044715 * hidden**3))) / 2
        tokens += dense(block["mlp_out"], hidden)
    return dense(params["readout"], norm(params["final_norm"], tokens[:, 0])), maps


def draw_images(batch, shape=(4, 6, 2)):
    return np.random.default_rng(1).random((batch, *shape), np.float32)


# Batches of 48 or more take the CPU's own product, and smaller ones a matmul.
@pytest.mark.parametrize(
    ("model", "batch"),
    [
        (ViT(3, depth=2, width=6, heads=3, patch=2), 48),
        (ViT(2, depth=3, width=5, heads=3, head_dim=4, patch=(4, 2), last_residual=True), 2),
    ],
)
def test_masked_outputs_and_attention_match_a_textbook_vit(model, batch):
    images = draw_images(batch)
    variables = random_variables(model, images)
    mask = np.array([[1, 0, 1], [0, 1, 0], [1, 1, 1]])[: model.depth]

    @jax.jit
    def run(mask):
        first = model.apply(variables, images, 0, method="attention")
        return model.apply(variables, images, mask), first

    outputs, attention = run(mask)
    expected, maps = textbook(model, variables, images, mask)
    np.testing.assert_allclose(outputs, expected, atol=1e-4)
    np.testing.assert_allclose(attention, np.stack(maps[: model.heads], 1), atol=1e-5)


@pytest.mark.parametrize("exact_gelu", [False, True])
def test_each_gelu_is_the_one_asked_for(exact_gelu):
    model = ViT(3, depth=1, width=6, heads=2, patch=2, exact_gelu=exact_gelu)
    images = draw_images(2).astype(float)
    with jax.enable_x64():  # the two differ by less than other tests' tolerance
        variables = jax.tree.map(np.float64, random_variables(model, images))
        outputs = jax.jit(model.apply)(variables, images)
    expected, _ = textbook(model, variables, images, np.ones((1, 2)))
    np.testing.assert_allclose(outputs, expected, atol=1e-9)


@pytest.mark.parametrize("layer", [0, -1])
def test_head_gradients_are_each_heads_own_and_sum_to_the_whole(layer):
    model, images = ViT(3, depth=2, width=6, heads=2, patch=(4, 3)), draw_images(2)
    variables, everyone = random_variables(model, images), np.ones((2, 2))

    def top(own, shared):
        def inputs_of(index, head, x):
            return x + own[:, head] + shared if index == layer % 2 else x

        return textbook(model, variables, images, everyone, inputs_of, jnp)[0].max(-1).sum()

    by_head, whole = jax.jit(jax.grad(top, (0, 1)))(np.zeros((2, 2, 3, 6)), np.zeros((2, 3, 6)))
    apply = functools.partial(model.apply, method="head_gradients")
    outputs, gradients = jax.jit(lambda: apply(variables, images, layer, lambda y: y.max(-1)))()
    scale = np.abs(whole).max()
    assert scale > 0
    np.testing.assert_allclose(gradients, by_head, atol=1e-3 * scale)
    np.testing.assert_allclose(gradients.sum(1), whole, atol=1e-3 * scale)
    np.testing.assert_allclose(outputs, textbook(model, variables, images, everyone)[0], atol=1e-5)


def test_the_follow_up_papers_size_has_the_parameters_it_should():
    model = ViT(depth=6, width=64, heads=4, head_dim=64, patch=4, mlp_width=128)
    shapes = jax.eval_shape(model.init, jax.random.key(0), np.zeros((1, 32, 32, 3), np.float32))
    block = 4 * 64 * 256 + 64 + 2 * 64 * 128 + 128 + 64 + 4 * 64
    outside = 49 * 64 + 65 * 64 + 2 * 64 + 65 * 2
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes)) == 6 * block + outside


def trace(model, mask=None):
    jax.eval_shape(lambda: model.init(jax.random.key(0), np.zeros((1, 8, 8, 1)), mask))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: ViT(width=30, heads=4), "4 heads do not divide its width of 30"),
        (lambda: ViT(heads=0), "heads is 0"),
        (lambda: trace(ViT(patch=3)), "3×3 does not divide an image of 8×8"),
        (lambda: trace(ViT(patch=0)), "does not divide"),
        (lambda: trace(ViT(), [[1, 1, 0, 0], [0, 0, 0, 0]]), r"empty in layers \[1\]"),
        (lambda: trace(ViT(), [1, 0, 0, 0]), "2 rows of 4"),
        (lambda: ViT().layer_index(2), "no layer 2"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(UserError, match=message):
        mistake()
