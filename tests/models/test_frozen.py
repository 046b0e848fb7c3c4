import gc
import threading

import jax
import numpy as np
import pytest
from safetensors.numpy import save_file

from sbias.host import compute
from sbias.host.overlap import overlapped
from sbias.models.pretrained import extraction, onnx_networks
from sbias.models.pretrained.backbone import Pretrained
from sbias.models.pretrained.weights import find_weights
from tests.models import torch_names
from tests.models import transformers_names as reference


@pytest.mark.parametrize("depth", [18, 50])
def test_resnets_compute_pytorchs_definition_whatever_the_batch(depth, tmp_path):
    state = torch_names.random_state(depth, width=12)
    save_file(state, tmp_path / "net.safetensors")
    model = Pretrained(find_weights(str(tmp_path / "net.safetensors")))
    extract = extraction.extractor(model, model.read_variables())
    gc.collect()  # the session must not need the arrays that it was made from
    grey = np.random.default_rng(0).integers(256, size=(3, 33, 40, 1), dtype=np.uint8)
    expected, ours = torch_names.features(state, grey / 255), extract(grey)
    assert ours.dtype == np.float32 and np.abs(expected[0] - expected[1]).max() > 0.01
    np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=1e-4)
    np.testing.assert_array_equal(extract(grey[1:2]), ours[1:2])


def test_8_bit_products_do_not_saturate():
    """All inputs and weights at their largest: on AVX2, full 8-bit weights would lose half."""
    graph = onnx_networks.Graph()
    layer = {"kernel": np.ones((64, 32), np.float32), "bias": np.zeros(32, np.float32)}
    product = onnx_networks._Layers(graph, None, is_rounded=True).dense("input", layer)
    sums = onnx_networks._runnable(graph, product, (1, 8, 64))(np.ones((1, 8, 64)))
    np.testing.assert_allclose(sums, 64, rtol=1e-5)


@pytest.mark.parametrize(("most", "used"), [(0, jax.local_device_count()), (1, 1)])
def test_accelerators_share_each_batch(most, used, tmp_path, monkeypatch):
    state, shares = reference.random_state("vit"), set()
    model = Pretrained(find_weights(reference.save(tmp_path, "vit", state)))
    images = np.random.default_rng(0).integers(256, size=(70, 8, 8, 3), dtype=np.uint8)
    compiled = extraction.pretrained_features

    def watched(*arguments):
        features = compiled(*arguments)
        shares.update((shard.device, len(shard.data)) for shard in features.addressable_shards)
        return features

    monkeypatch.setattr(extraction, "pretrained_features", watched)
    with compute.using("accelerator"), compute.on_devices(most):
        ours = extraction.extractor(model, model.read_variables())(images)
    assert shares == {(device, 32) for device in jax.local_devices()[:used]}
    expected = [reference.features("vit", state, image / 255) for image in images]
    np.testing.assert_allclose(ours, expected, atol=3e-5)


def test_the_next_batch_is_read_while_the_caller_works():
    began = [threading.Event() for _ in range(4)]

    def read(number):
        began[number].set()
        return 1 / (3 - number)

    results = overlapped(read, range(4))
    assert next(results) == 1 / 3 and began[1].wait(60) and not began[2].is_set()
    assert [next(results), next(results)] == [1 / 2, 1]
    with pytest.raises(ZeroDivisionError):
        next(results)
