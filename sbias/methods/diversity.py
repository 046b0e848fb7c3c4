"""The diversity loss of Nicolicioiu's poster: heads should use the input in orthogonal ways."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from sbias.errors import require
from sbias.models.kernels.small_products import contract
from sbias.models.vit import ViT

# Added to squared lengths, so that a zero gradient has cosine 0 and a finite derivative.
_TINY = 1e-16
# A head that attends sharply has gradients below 1e-8 at many tokens, and `_TINY` shrinks their
# cosines. `exact_cosine` keeps them down to this length, as the code of arXiv 2308.16274 does.
_SHORTEST = 1e-12


def head_gradients(
    model: ViT, variables: Any, images: jax.Array, *, layer: int = -1, top: str = "logit"
) -> tuple[jax.Array, jax.Array]:
    """The model's outputs, and the gradient of its top prediction through each head.

    The gradients have shape (batch, heads, tokens, width), and sum over heads to the whole
    gradient through the attention of `layer`. `top` is "logit" for the largest output (a logit
    or a Q-value), or "probability" for its softmax. Both results can be differentiated.
    """
    check_top(top)

    def read(outputs: jax.Array) -> jax.Array:
        chosen = jax.nn.one_hot(outputs.argmax(-1), outputs.shape[-1], dtype=outputs.dtype)
        return (chosen * (outputs if top == "logit" else jax.nn.softmax(outputs))).sum(-1)

    return nn.apply(ViT.head_gradients, model)(variables, images, layer, read)


def head_similarity(
    gradients: jax.Array,
    *,
    normalise: bool = True,
    exact_cosine: bool = False,
    weights: jax.Array | None = None,
) -> jax.Array:
    """The mean of c(n, i, j)² over examples and tokens n, as a (heads, heads) matrix.

    c is the dot product of the gradients of heads i and j at token n, or with `normalise` their
    cosine. The cosine fades to 0 for gradients shorter than 1e-8, or with `exact_cosine` 1e-12.
    `weights` (batch,) weigh the examples, such as 0 for padding.
    """
    # Two layouts, because XLA does not vectorise the product of one buffer with itself.
    products = contract(
        "idnb,djnb->ijnb", gradients.transpose(1, 3, 2, 0), gradients.transpose(3, 1, 2, 0)
    )
    if normalise:
        lengths = jnp.stack([products[head, head] for head in range(len(products))])
        floored = jnp.maximum(lengths, _SHORTEST**2) if exact_cosine else lengths + _TINY
        inverse = jax.lax.rsqrt(floored)
        products *= inverse[:, None] * inverse
    return jnp.average((products**2).mean(2), -1, weights)


def diversity_loss(
    gradients: jax.Array,
    *,
    normalise: bool = True,
    exact_cosine: bool = False,
    weights: jax.Array | None = None,
) -> jax.Array:
    """(1/N) Σₙ Σ_{i≠j} c(n, i, j)², averaged over the batch, from `head_gradients`.

    The poster has `normalise=False`. The code of arXiv 2308.16274 has `normalise=True` and
    `exact_cosine=True`.
    """
    similarity = head_similarity(
        gradients, normalise=normalise, exact_cosine=exact_cosine, weights=weights
    )
    return (similarity * (1 - jnp.eye(len(similarity)))).sum()


def check_weight(weight: float) -> None:
    """Refuses a λ that is unusable. Call it before λ is traced."""
    require(
        math.isfinite(weight) and weight >= 0,
        f"The diversity weight λ is {weight}. Use a finite λ of 0 or more: "
        "a negative one would reward heads for being alike.",
    )


def check_top(top: str) -> None:
    require(top in ("logit", "probability"), f"top is {top!r}. Choose 'logit' or 'probability'.")
