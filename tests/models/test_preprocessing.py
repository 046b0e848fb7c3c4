import pytest

from sbias.models.pretrained.preprocessing import Preprocessing, from_timm, from_transformers

SQUARE = {"height": 224, "width": 224}


@pytest.mark.parametrize(
    ("inputs", "size", "resize", "resample"),
    [
        ({"size": 224}, (224, 224), (224, 224), 2),
        ({"size": {"height": 192, "width": 256}, "resample": 3}, (192, 256), (192, 256), 3),
        ({"size": 224, "crop_pct": 0.875, "resample": 3}, (224, 224), 256, 3),
        ({"size": {"shortest_edge": 384}, "crop_pct": 0.875}, (384, 384), (384, 384), 2),
        (
            {"size": {"shortest_edge": 256}, "do_center_crop": True, "crop_size": SQUARE},
            (224, 224),
            256,
            2,
        ),
        ({"size": 256, "do_center_crop": True, "crop_size": 224}, (224, 224), (256, 256), 2),
    ],
)
def test_each_form_of_transformers_processors(inputs, size, resize, resample):
    assert from_transformers(inputs) == Preprocessing(size, resize, resample, rounds_crop=False)


def test_timms_forms_and_its_default():
    inputs = {"input_size": [3, 224, 224], "crop_pct": 0.95, "interpolation": "bicubic"}
    assert from_timm(inputs) == Preprocessing((224, 224), 235, 3)
    assert from_timm(inputs | {"crop_mode": "squash"}).resize == (235, 235)
    assert from_timm({}) == Preprocessing((224, 224), 256, 2, rounds_crop=True)
