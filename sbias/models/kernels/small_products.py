"""Batches of tiny matrix products, with the batch as the last axis.

A matmul kernel wastes most of its time on matrices as small as one attention head's. On the CPU
it is several times faster to add up outer products, each vectorised over the batch.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp

from sbias.host import compute

# A matmul kernel wins above this many multiplications per matrix, or below this batch size.
_LARGEST_PRODUCT = 10_000
_SMALLEST_BATCH = 48
_TERMS_PER_PASS = 8  # of a sum, between a load and a store of its running total


def contract(spec: str, a: jax.Array, b: jax.Array) -> jax.Array:
    """`jnp.einsum` that sums over one index; the others keep the order that the result has.

    It has reverse-mode derivatives of any order, but on the CPU no forward-mode ones.
    """
    first, second, result = _terms(spec)
    sizes = dict(zip(first + second, a.shape + b.shape, strict=True))
    in_matrices = set(sizes) - (set(first) & set(second) & set(result))
    small = math.prod(sizes[index] for index in in_matrices) <= _LARGEST_PRODUCT
    if compute.for_cpu() and small and a.shape[-1] >= _SMALLEST_BATCH:
        return _outer_products(spec, a, b)
    return jnp.einsum(spec, a, b)


def _terms(spec: str) -> list[str]:
    return spec.replace("->", ",").split(",")


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _outer_products(spec: str, a: jax.Array, b: jax.Array) -> jax.Array:
    first, second, result = _terms(spec)
    (summed,) = set(first) - set(result)
    sizes = dict(zip(first + second, a.shape + b.shape, strict=True))
    shape = [sizes[index] for index in result]

    def spread(x: jax.Array, term: str, k: jax.Array) -> jax.Array:
        part = jax.lax.dynamic_index_in_dim(
            x, k, term.index(summed), keepdims=False, allow_negative_indices=False
        )
        return jax.lax.broadcast_in_dim(part, shape, [result.index(i) for i in term if i != summed])

    def add(total: jax.Array, start: Any, terms: int) -> jax.Array:
        for k in range(terms):
            total += spread(a, first, start + k) * spread(b, second, start + k)
        return total

    # At least two passes: without a loop XLA fuses the sum with the next reshape, and then cannot
    # vectorise it.
    terms = min(_TERMS_PER_PASS, max(sizes[summed] // 2, 1))
    passes, odd = divmod(sizes[summed], terms)
    total = add(jnp.zeros(shape, jnp.result_type(a, b)), 0, odd)
    return jax.lax.fori_loop(0, passes, lambda i, total: add(total, odd + i * terms, terms), total)


def _forward(spec: str, a: jax.Array, b: jax.Array) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    return _outer_products(spec, a, b), (a, b)


def _backward(spec: str, operands: tuple[jax.Array, ...], g: jax.Array) -> tuple[jax.Array, ...]:
    (a, b), (first, second, result) = operands, _terms(spec)
    return (
        _outer_products(f"{result},{second}->{first}", g, b),
        _outer_products(f"{result},{first}->{second}", g, a),
    )


_outer_products.defvjp(_forward, _backward)
