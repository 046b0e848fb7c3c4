"""The C++ convolution against XLA's own, which test_convolution.py ties to NumPy."""

import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from sbias.models.kernels import direct, direct_library
from sbias.models.kernels.convolution import Conv, convolve, convolve_and_pool

pytestmark = pytest.mark.skipif(
    jax.default_backend() != "cpu" or not direct_library._vector_flags() or not shutil.which("c++"),
    reason="the kernels need Linux, AVX2 and a compiler",
)


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def assert_same_as_native(function, *arguments):
    """`function(how, *arguments)` really calls the kernels, and agrees with XLA."""
    ours = jax.jit(lambda *a: function("auto", *a)).lower(*arguments)
    assert "_outputs" in ours.as_text() and "stablehlo.convolution" not in ours.as_text()
    theirs = jax.jit(lambda *a: function("native", *a))(*arguments)
    for a, b in zip(*map(jax.tree.leaves, (ours.compile()(*arguments), theirs)), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5 * np.abs(b).max())


def check_shape(channels, height, width, batch, taps, outputs, stride):
    def with_gradients(how, x, kernel):
        value, pull_back = jax.vjp(lambda x, k: convolve(x, k, stride, how), x, kernel)
        return value, pull_back(normal(2, *value.shape))

    x, kernel = normal(0, channels, height, width, batch), normal(1, taps, taps, channels, outputs)
    assert_same_as_native(with_gradients, x, kernel)


def random_shape(seed):
    random = np.random.default_rng(seed)
    channels, height, width = (int(random.integers(1, most)) for most in (20, 10, 10))
    batch, outputs = (int(random.integers(8, 70)) for _ in range(2))
    return (
        channels,
        height,
        width + 2,
        batch,
        int(random.choice([1, 3, 3, 5, 7])),
        outputs,
        seed % 3 + 1,
    )


@pytest.mark.parametrize(
    "shape", [(3, 1, 1, 16, 3, 16, 1), (2, 3, 3, 272, 3, 16, 2), *map(random_shape, range(5))]
)
def test_values_and_gradients_equal_the_native_ones(shape):
    check_shape(*shape)


@pytest.mark.slow
def test_the_code_for_avx512_is_right(monkeypatch):
    # Without -mavx512f the compiler splits its wide vectors, so this runs on any CPU.
    direct_library.register(
        direct_library.load(direct_library._SOURCE, ("-DLANES=16", "-O1")), "wide"
    )
    monkeypatch.setattr(direct, "_TARGET", "wide")
    check_shape(7, 5, 4, 64, 3, 32, 2)
    check_shape(3, 4, 5, 48, 3, 16, 1)


def test_forward_mode_second_derivatives_and_vmap():
    x, kernels = normal(0, 3, 4, 4, 16), normal(1, 2, 3, 3, 3, 16) / 5

    def derivatives(how, x, kernels):
        def loss(x, kernel):
            return jnp.tanh(convolve(x, kernel, 2, how)).sum()

        def penalty(kernel):
            return jnp.square(jax.grad(loss)(x, kernel)).sum()

        along = jax.jvp(loss, (x, kernels[0]), (x[::-1], kernels[1]))
        return along, jax.vmap(jax.grad(penalty))(kernels)

    assert_same_as_native(derivatives, x, kernels)


@pytest.mark.parametrize("channels", [3, 5])
def test_bias_and_relu_in_the_kernel_give_the_native_values_and_gradients(channels):
    x = normal(0, channels, 5, 4, 24)
    runs = {"kernel": normal(1, 2, 3, 3, channels, 20), "bias": normal(2, 2, 20)}

    def with_gradients(how, x, runs):
        layer = Conv(20, stride=2, how=how, relu=True)
        value, pull_back = jax.vjp(
            lambda x, runs: jax.vmap(lambda run: layer.apply({"params": run}, x))(runs), x, runs
        )
        return value, pull_back(normal(3, *value.shape))

    assert_same_as_native(with_gradients, x, runs)


def test_the_kernels_relu_does_not_hide_a_diverged_run():
    x, kernel = normal(0, 3, 4, 4, 16), normal(1, 3, 3, 3, 16)
    assert np.isnan(direct.rectified(x, kernel * np.nan, jnp.zeros(16), 1)).all()


def test_pooling_and_calls_outside_jit():
    x, kernel = normal(0, 3, 5, 4, 16), normal(1, 3, 3, 3, 16)
    assert_same_as_native(lambda how, x, k: convolve_and_pool(x, k, how), x, kernel)
    np.testing.assert_allclose(convolve(x, kernel, 2), convolve(x, kernel, 2, "native"), atol=1e-4)


def test_shapes_that_the_kernels_cannot_take_never_reach_them():
    x, kernel = normal(0, 3, 4, 4, 16), normal(1, 3, 3, 3, 16)
    assert direct.fits(x, kernel)
    assert not direct.fits(x[..., :4], kernel)  # mostly padding
    assert not direct.fits(x, kernel.astype(jnp.bfloat16))
    with pytest.raises(ValueError, match="Cannot convolve"):
        direct.convolve(x[:2], kernel, 1)


@pytest.mark.parametrize("compiler", ["false", "no-such-compiler"])
def test_without_a_compiler_patches_take_over_with_a_note(compiler, monkeypatch, capsys):
    monkeypatch.setenv("CXX", compiler)
    monkeypatch.setattr(direct_library, "available", direct_library.available.__wrapped__)
    x, kernel = normal(0, 3, 4, 4, 16), normal(1, 3, 3, 3, 16)
    program = jax.jit(lambda x, k: convolve(x, k, 2)).lower(x, kernel).as_text()
    assert "dot_general" in program and "sbias_outputs" not in program
    assert "Install g++" in capsys.readouterr().err


def test_a_damaged_library_is_built_again_and_a_sound_one_is_not(monkeypatch, tmp_path):
    source = tmp_path / "tiny.cc"
    source.write_text('extern "C" int answer() { return 42; }')
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert direct_library.load(source, ()).answer() == 42
    (cached,) = (tmp_path / "sbias" / "kernels").iterdir()
    cached.write_bytes(cached.read_bytes()[:5000])
    assert direct_library.load(source, ()).answer() == 42
    with monkeypatch.context() as unwritable:
        unwritable.setenv("XDG_CACHE_HOME", str(cached))
        assert direct_library.load(source, ()).answer() == 42
    monkeypatch.setenv("PATH", "")
    assert direct_library.load(source, ()).answer() == 42
