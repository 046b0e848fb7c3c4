"""The accelerators' code path and bfloat16, run on the CPU."""

import re
import subprocess
import sys
import types
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from sbias import backend, runner, settings
from sbias.errors import UserError
from sbias.host import compute
from sbias.methods.shared import refit
from sbias.models.kernels.convolution import convolve

TOY = f"{Path(__file__).parent}/toy/config.py:smoke"
X, KERNEL = (
    np.random.default_rng(0).normal(size=s).astype("f") for s in [(2, 6, 6, 4), (3, 3, 2, 5)]
)


def rounded(x):
    return np.asarray(x.astype(jnp.bfloat16), np.float32)


def test_the_path_chooses_the_convolution_even_after_it_was_compiled():
    function = jax.jit(lambda x, kernel: convolve(x, kernel, 2))
    results = []
    for path, native in [("auto", False), ("accelerator", True), ("cpu", False)]:
        with compute.using(path):
            assert ("stablehlo.convolution" in function.lower(X, KERNEL).as_text()) == native
            results.append(function(X, KERNEL))
    np.testing.assert_allclose(results[0], results[1], atol=1e-5)


def test_bfloat16_rounds_the_operands_and_keeps_the_rest_in_float32():
    function = jax.jit(lambda x, kernel: convolve(x, kernel, 2))
    exact, of_rounded = function(X, KERNEL), function(rounded(X), rounded(KERNEL))
    with compute.using("accelerator", "bfloat16"):
        # Only an accelerator acts on this.
        assert "lhs_precision_type = bf16" in jax.jit(jnp.dot).lower(X[0, 0], X[0, 0].T).as_text()
        result = function(X, KERNEL)
        gradient = jax.jit(jax.grad(lambda kernel: function(X, kernel).sum()))(KERNEL)
    assert result.dtype == gradient.dtype == np.float32
    assert np.abs(result - exact).max() > 1e-3
    np.testing.assert_allclose(result, of_rounded, rtol=2**-8, atol=1e-5)


@pytest.fixture
def gpu(monkeypatch):
    """JAX says that it is on a GPU, with a GPU's default precision."""
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    with jax.default_matmul_precision("default"):
        yield


def test_probes_are_fitted_in_float32_whatever_the_precision(gpu):
    with compute.using(precision="bfloat16"):
        fit = jax.jit(lambda x: refit.fit_readout(x, np.arange(6) % 2, np.ones(6), 2, 0.1))
        products = re.findall("stablehlo.dot_general.*", fit.lower(X[0, 0]).as_text())
    assert products and all("[HIGHEST, HIGHEST]" in product for product in products)


def test_a_study_loads_and_reports_in_float32(gpu, tmp_path, monkeypatch):
    config, seen = settings.load_config(TOY, {"precision": "bfloat16", "seeds": "0"}), {}

    class Watched(runner.study_class(config)):
        def __init__(self, config, task):
            seen["load"] = jax.default_matmul_precision.value
            super().__init__(config, task)

        def findings(self, outcomes):
            seen["report"] = jax.default_matmul_precision.value
            return super().findings(outcomes)

    monkeypatch.setattr(runner, "study_class", lambda _: Watched)
    runner.run(config, tmp_path)
    assert seen == {"load": "float32", "report": "float32"}


def test_bfloat16_is_refused_before_ampere(gpu, tmp_path, monkeypatch):
    card = types.SimpleNamespace(device_kind="Tesla T4")
    monkeypatch.setattr(jax, "local_devices", lambda: [card])
    for card.compute_capability in ("8.0", "12.0", "gfx90a"):
        backend.check_gpu("bfloat16", deterministic=False)
    card.compute_capability = "7.5"
    backend.check_gpu("float32", deterministic=False)
    with pytest.raises(UserError, match=r"Ampere.*Tesla T4 is older"):
        runner.run(settings.load_config(TOY, {"precision": "bfloat16"}), tmp_path)
    assert not list(tmp_path.iterdir())


def test_determinism_reaches_xla_or_is_refused(gpu, tmp_path):
    code = """
import jax
from sbias import backend
backend.configure(deterministic=True)
jax.devices()  # XLA aborts on a flag that it does not know
jax.default_backend = lambda: "gpu"
backend.check_gpu("float32", deterministic=True)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    jax.devices()
    backend.configure(deterministic=True)
    with pytest.raises(UserError, match=r"(?s)too late.*XLA_FLAGS=--xla_gpu_deterministic_ops"):
        runner.run(settings.load_config(TOY, {"runtime.deterministic": True}), tmp_path)
