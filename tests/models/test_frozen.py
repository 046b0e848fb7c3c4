import jax
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import save_file

from sbias.models.kernels import direct_library, frozen_layers
from sbias.models.kernels.frozen_layers import Activation, Convolution, Dense
from sbias.models.pretrained.backbone import Pretrained
from sbias.models.pretrained.extraction import extractor
from sbias.models.pretrained.weights import find_weights
from tests.models import torch_names
from tests.models import transformers_names as reference

pytestmark = pytest.mark.skipif(
    jax.default_backend() != "cpu" or not frozen_layers.library(),
    reason="needs Linux, AVX2 and a C++ compiler",
)


@pytest.fixture(params=["this CPU", "16 lanes"])
def rng(request, monkeypatch):
    """The compiler splits AVX-512's vectors where the CPU has none."""
    if request.param == "16 lanes":
        wide = direct_library.load(frozen_layers.SOURCE, ("-DLANES=16", "-O0"))
        monkeypatch.setattr(frozen_layers, "library", lambda: wide)
    return np.random.default_rng(0)


def windows(x, size, stride, fill=0):
    margin = (size // 2,) * 2
    padded = np.pad(x, ((0, 0), margin, margin, (0, 0)), constant_values=fill)
    return sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]


@pytest.mark.parametrize(
    ("size", "stride", "channels"),
    [(1, 1, 37), (1, 2, 32), (3, 1, 32), (3, 1, 5), (3, 2, 32), (7, 2, 3)],
)
def test_convolutions_of_any_shape(size, stride, channels, rng):
    for shape in [(1, 1, 1), (2, 21, 26), *rng.integers(1, 8, (4, 3))]:
        x, bias = rng.normal(size=(*shape, channels)), rng.normal(size=64)
        kernel = rng.normal(0, 1 / size / channels**0.5, (size, size, channels, 64))
        plain = np.tensordot(windows(x, size, stride), kernel, ((4, 5, 3), (0, 1, 2))) + bias
        layer, skip = (
            Convolution(kernel, bias, Activation.RELU, stride),
            rng.normal(size=plain.shape),
        )
        np.testing.assert_allclose(layer(x), plain.clip(0), atol=1e-4)
        np.testing.assert_allclose(layer(x, skip), (plain + skip).clip(0), atol=1e-4)
    with pytest.raises(ValueError, match="cannot read"):
        layer(x[..., 1:])


def test_activations_hold_from_tiny_to_huge_inputs(rng):
    x = (rng.normal(size=(1, 64, 32)) * np.logspace(-4, 4, 32)).astype(np.float32)
    for activation, tanh in ((Activation.GELU, False), (Activation.TANH_GELU, True)):
        ours = Dense(np.eye(32), np.zeros(32), activation)(x)
        np.testing.assert_allclose(ours, reference.gelu(np.float64(x), tanh), 1e-6, 1e-6)


def test_attention_and_pooling_of_any_shape(rng):
    for asking, tokens, spread in [(1, 1, 1), (1, 17, 1), (50, 50, 1), (7, 32, 100)]:
        queries = spread * rng.normal(size=(2, asking, 96))
        keys, values = rng.normal(size=(2, 2, tokens, 96))
        each = zip(queries, keys, values, strict=True)
        expected = [reference.attention(*image, (1, 1, 1)) for image in each]
        np.testing.assert_allclose(
            frozen_layers.attend(queries, keys, values, 3), expected, atol=1e-4
        )
    x = np.float32(rng.normal(size=(2, 5, 8, 32)))
    expected = windows(x, 3, 2, -np.inf).max((-1, -2))
    np.testing.assert_array_equal(frozen_layers.max_pool(x), expected)


@pytest.mark.parametrize("depth", [18, 50])
def test_resnets_compute_pytorchs_definition_whatever_the_batch(depth, tmp_path):
    state = torch_names.random_state(depth, width=32)
    save_file(state, tmp_path / "net.safetensors")
    model = Pretrained(find_weights(str(tmp_path / "net.safetensors")))
    extract = extractor(model, model.read_variables())
    grey = np.random.default_rng(0).integers(256, size=(3, 33, 40, 1), dtype=np.uint8)
    expected, ours = torch_names.features(state, grey / 255), extract(grey)
    assert ours.dtype == np.float32 and np.abs(expected[0] - expected[1]).max() > 0.01
    np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=1e-4)
    np.testing.assert_array_equal(extract(grey[1:2]), ours[1:2])


def test_without_a_compiler_xla_takes_over_with_a_note(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CXX", "false")
    monkeypatch.setattr(frozen_layers, "library", frozen_layers.library.__wrapped__)
    state, image = reference.random_state("vit"), np.random.default_rng(0).random((8, 8, 3))
    model = Pretrained(find_weights(reference.save(tmp_path, "vit", state)))
    (ours,) = extractor(model, model.read_variables())(image[None])
    np.testing.assert_allclose(ours, reference.features("vit", state, image), atol=3e-5)
    assert "Install g++" in capsys.readouterr().err
