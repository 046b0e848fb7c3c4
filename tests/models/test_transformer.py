import json

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from sbias.core.backbones import Backbone
from sbias.errors import UserError
from sbias.host import compute
from sbias.models.pretrained import last_heads
from sbias.models.pretrained.backbone import Pretrained
from sbias.models.pretrained.extraction import extractor, patch_tokens, token_extractor
from sbias.models.pretrained.weights import find_weights, is_pretrained
from tests.models import transformers_names as reference

# 3 × 7 patches and some pixels over, so the 5 × 5 positions shrink one way and grow the other.
BYTES = np.random.default_rng(0).integers(256, size=(3, 14, 29, 3), dtype=np.uint8)
IMAGES = np.float32(BYTES / 255)


def checkpoint(family, folder):
    state = reference.random_state(family)
    return state, Pretrained(find_weights(reference.save(folder, family, state)))


@pytest.mark.parametrize("family", reference.BLOCKS)
def test_both_paths_compute_each_familys_definition(family, tmp_path):
    state, model = checkpoint(family, tmp_path)
    expected = np.stack([reference.features(family, state, image) for image in IMAGES])
    assert is_pretrained(str(tmp_path)) and model.weights.features == expected.shape[1]
    assert np.abs(expected[0] - expected[1]).max() > 0.1
    fused = extractor(model, model.read_variables(), heads=True)(BYTES)
    with compute.using("accelerator"):
        flax = extractor(model, model.read_variables(), heads=True)(BYTES)
    assert fused.shape == (3, model.weights.features + model.weights.head_columns)
    np.testing.assert_allclose(fused[:, : expected.shape[1]], expected, atol=3e-5)
    np.testing.assert_allclose(flax, fused, atol=3e-5)


def test_a_mask_on_the_last_heads_needs_no_second_pass(tmp_path):
    state, model = checkpoint("dinov2", tmp_path)
    columns = extractor(model, model.read_variables(), heads=True)(IMAGES[:1])
    block, masks = last_heads.read(model.weights), np.array([[1, 1], [1, 0], [0, 1], [0, 0]])
    inner = columns[0, model.weights.features :]
    tokens = jax.jit(jax.vmap(lambda mask: block.class_token(inner, mask)))(masks)
    for token, gains in zip(tokens, [(1, 1), (2, 0), (0, 2), (0, 0)], strict=True):
        expected = reference.features("dinov2", state, IMAGES[0], gains)[: reference.WIDTH]
        np.testing.assert_allclose(token, expected, atol=3e-5)
    with pytest.raises(UserError, match="class token"):
        last_heads.read(checkpoint("siglip", tmp_path)[1].weights)


def test_gradients_reach_every_weight_and_match_differences(tmp_path):
    state, model = checkpoint("dinov2", tmp_path)
    loss = lambda variables: (model.apply(variables, IMAGES[:1], train=True) ** 2).sum()  # noqa: E731
    gradients = jax.jit(jax.grad(loss))(model.read_variables())["params"]["vit"]
    assert all(np.any(leaf) for leaf in jax.tree.leaves(gradients))
    name, losses = "embeddings.position_embeddings", []
    for step in (1e-4, -1e-4):
        moved = np.float64(state[name])
        moved[0, 1 + 2 * reference.GRID + 3, 7] += step
        losses.append((reference.features("dinov2", state | {name: moved}, IMAGES[0]) ** 2).sum())
    slope = (losses[0] - losses[1]) / 2e-4
    assert gradients["positions"][2, 3, 7] == pytest.approx(slope, rel=1e-3)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_type": "clip"}, r"^\S+ is not a model that sbias can read: its type is clip"),
        ({"use_swiglu_ffn": True}, "not a model that sbias can read"),
        ({"hidden_act": "relu"}, "not a model that sbias can read"),
        ({"num_hidden_layers": 1}, "further layers"),
        ({"num_hidden_layers": 3}, "lacks"),
        ({"image_size": 40}, "another shape"),
        ({"patch_size": "large"}, "Cannot read the config.json"),
    ],
)
def test_other_transformers_are_refused(changes, cause, tmp_path):
    with pytest.raises(UserError, match=cause):
        find_weights(
            reference.save(tmp_path, "dinov2", reference.random_state("dinov2"), **changes)
        )


def test_what_a_transformer_lacks_is_named(tmp_path):
    _, model = checkpoint("vit", tmp_path)
    with pytest.raises(UserError, match="at least 4×4 pixels"):
        extractor(model, model.read_variables())(IMAGES[:, :3])
    with pytest.raises(UserError, match="give the folder"):
        find_weights(str(tmp_path / "model.safetensors"))
    (tmp_path / "preprocessor_config.json").unlink()
    with pytest.raises(UserError, match=r"no preprocessor_config\.json"):
        find_weights(str(tmp_path))


def test_a_siglip_classifier_averages_its_patches(tmp_path):
    state, tower = checkpoint("siglip", tmp_path)
    folder = reference.save(
        tmp_path, "siglip", state, architectures=["SiglipForImageClassification"]
    )
    model = Pretrained(find_weights(folder))
    expected = [reference.features("siglip", state, image, classifier=True) for image in IMAGES]
    for path in ("auto", "accelerator"):
        with compute.using(path):
            found = extractor(model, model.read_variables())(BYTES)
        np.testing.assert_allclose(found, expected, atol=3e-5)
    earlier = Backbone(folder, legacy=True)
    assert earlier.weights == tower.weights
    assert earlier.digest == tower.weights.digest != Backbone(folder).digest


def test_shards_and_a_processors_own_file_are_read(tmp_path):
    whole = checkpoint("vit", tmp_path)[1].weights
    expected, tensors = whole.read(), load_file(whole.file)
    places = {name: f"model-{number % 2}.safetensors" for number, name in enumerate(tensors)}
    for file in set(places.values()):
        save_file({k: v for k, v in tensors.items() if places[k] == file}, tmp_path / file)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    older = tmp_path / "preprocessor_config.json"
    (tmp_path / "processor_config.json").write_text(f'{{"image_processor": {older.read_text()}}}')
    whole.file.unlink(), older.unlink()
    sharded = find_weights(str(tmp_path))
    jax.tree.map(np.testing.assert_array_equal, sharded.read(), expected)
    assert (sharded.preprocessing, sharded.std) == (whole.preprocessing, whole.std)
    last = tmp_path / "model-1.safetensors"
    save_file({name: 2 * array for name, array in load_file(last).items()}, last)
    assert find_weights(str(tmp_path)).digest != sharded.digest
    last.unlink()
    with pytest.raises(UserError, match=r"no model-1\.safetensors"):
        find_weights(str(tmp_path))


def test_a_processors_scale_is_followed_or_asked_for(tmp_path):
    def backbone(**settings):
        settings = {"size": 20, "image_mean": 1.0, "image_std": 1.0} | settings
        (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
        return Backbone(str(tmp_path))

    checkpoint("vit", tmp_path)
    assert backbone().reading != backbone(image_std=0.5).reading
    assert backbone(rescale_factor=2 / 255).weights.mean == (0.5,) * 3
    assert backbone(do_rescale=False, image_std=51).weights.std == (0.2,) * 3
    with pytest.raises(UserError, match="set do_rescale to true"):
        _ = backbone(do_rescale=False).weights


@pytest.mark.parametrize("family", ["dinov2", "siglip"])
def test_patch_tokens_follow_the_definition_and_keep_their_direction_in_8_bits(family, tmp_path):
    state, model = checkpoint(family, tmp_path)
    images = np.random.default_rng(1).integers(256, size=(3, 24, 24, 3), dtype=np.uint8)
    exact = np.asarray(patch_tokens(model.weights, model.weights.read(), images))
    means = [reference.features(family, state, x / 255, classifier=True) for x in images]
    patches, features = exact[:, -36:], exact[:, :-36].reshape(3, -1)
    expected = [reference.features(family, state, x / 255) for x in images]
    np.testing.assert_allclose(features, expected, atol=3e-5)
    np.testing.assert_allclose(patches.mean(1), np.array(means)[:, -reference.WIDTH :], atol=3e-5)
    rounded = token_extractor(model.weights)
    assert 0 < np.linalg.norm(rounded(images) - exact) < 0.1 * np.linalg.norm(exact - exact.mean(0))
    np.testing.assert_array_equal(rounded(images[1:2]), rounded(images)[1:2])
