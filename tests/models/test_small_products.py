import jax
import jax.numpy as jnp
import numpy as np
import pytest

from sbias.models.kernels.small_products import contract

SIZES = {"h": 2, "e": 3, "n": 4, "m": 5, "b": 48}


@pytest.mark.parametrize("spec", ["henb,hemb->hnmb", "hnmb,henb->hemb", "hnb,enb->heb"])
def test_values_and_two_orders_of_derivatives_equal_einsums(spec):
    rng = np.random.default_rng(0)
    terms = spec.split("->")[0].split(",")
    a, b = (rng.normal(size=[SIZES[i] for i in term]).astype(np.float32) for term in terms)

    def derivatives(product):
        first = jax.grad(lambda a, b: jnp.sin(product(spec, a, b)).sum())
        second = jax.grad(lambda a, b: (first(a, b) ** 2).sum(), (0, 1))
        return jax.jit(lambda a, b: (product(spec, a, b), first(a, b), *second(a, b)))(a, b)

    if jax.default_backend() == "cpu":
        assert "dot_general" not in str(jax.make_jaxpr(lambda: contract(spec, a, b))())
    for ours, expected in zip(derivatives(contract), derivatives(jnp.einsum), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-3, atol=1e-3)
