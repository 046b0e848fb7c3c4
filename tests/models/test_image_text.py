import numpy as np
import pytest

from sbias.errors import UserError
from sbias.host import compute
from sbias.models.pretrained import image_text
from tests.models import tiny_siglip
from tests.models import transformers_names as reference

TEXTS = ["A photo of water", "bird nest", "forest " * 20]
TOKENS = [[2, 3, 4, 6, 1, 1, 1, 1], [5, 0, 1, 1, 1, 1, 1, 1], [7, 7, 7, 7, 7, 7, 7, 1]]


@pytest.fixture
def name(tmp_path, monkeypatch):
    monkeypatch.setattr(image_text, "cache_folder", lambda name: tmp_path / name)
    return tiny_siglip.save(tmp_path)


def unit(vector):
    return vector / np.linalg.norm(vector)


@pytest.mark.parametrize("path", ["cpu", "accelerator"])
def test_texts_are_padded_or_cut_and_follow_the_definition(path, name):
    with compute.using(path):
        ours = image_text.load(name).texts(TEXTS)
    expected = [unit(tiny_siglip.text_features(tokens)) for tokens in TOKENS]
    np.testing.assert_allclose(ours, expected, atol=1e-5)


def test_images_are_unit_vectors_of_the_image_tower(name):
    image = np.random.default_rng(0).integers(256, size=(20, 20, 3), dtype=np.uint8)
    expected = reference.features("siglip", reference.random_state("siglip"), image / 255)
    np.testing.assert_allclose(
        image_text.load(name).images(image[None])[0], unit(expected), atol=1e-5
    )


def test_a_phrase_is_computed_once_unless_its_file_is_damaged(name, tmp_path):
    first = image_text.load(name).texts(TEXTS)
    next((tmp_path / "phrases").glob("*/*.npy")).write_bytes(b"")
    np.testing.assert_allclose(image_text.load(name).texts(TEXTS), first, atol=1e-6)
    model = image_text.load(name)
    model.weights.file.unlink()
    np.testing.assert_allclose(model.texts(TEXTS[::-1]), first[::-1], atol=1e-6)
    assert model.texts([]).shape == (0, reference.WIDTH)


def test_what_words_lack_is_named(name, tmp_path):
    (tmp_path / "tokenizer.json").write_text("{")
    with pytest.raises(UserError, match="Cannot read the tokenizer"):
        image_text.load(name)
    reference.save(tmp_path, "vit", reference.random_state("vit"))
    with pytest.raises(UserError, match="no text tower"):
        image_text.load(name)
