"""The Waterbirds config, and what its methods are handed from a small ViT."""

import jax
import numpy as np
import pytest

import sbias
from sbias import runner, settings
from sbias.data.dataset import Split
from sbias.errors import UserError
from tests.models import transformers_names as reference

STATE = reference.random_state("dinov2")
IMAGES = np.random.default_rng(0).integers(256, size=(72, 20, 20, 3), dtype=np.uint8)
LABELS, SPLITS = np.arange(72) % 2, np.repeat([0, 1, 2], [40, 16, 16])
ATTRIBUTES = LABELS ^ (np.arange(72) % np.where(SPLITS, 4, 10) < 2)


def config(preset="paper", **fields):
    return settings.load_config(f"waterbirds:{preset}", {"data.path": "birds"} | fields)


def without_attributes(job):
    return jax.tree.map(
        lambda part: (part.row, part.label) if isinstance(part, Split) else part,
        (job.knobs, job.data.train, job.data.val),
        is_leaf=lambda part: isinstance(part, Split),
    )


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("SBIAS_CACHE_DIR", str(tmp_path / "images"))
    weights = reference.save(tmp_path, "dinov2", STATE)

    def load(attributes=ATTRIBUTES, **fields):
        own = {
            "data.path": sbias.from_arrays(IMAGES, LABELS, attributes, SPLITS),
            "data.framing": "stretch",
            "data.names": "",
            "model.backbone": weights,
            "model.weak_backbone": weights,
        }
        return runner.load_study(config(**own | fields))

    return load


def test_a_variant_sets_the_fields_that_the_user_does_not():
    resnet = config(variant="resnet50", arms="erm,dfr")
    assert (resnet.model.backbone, resnet.model.weak_backbone) == ("microsoft/resnet-50", "")
    assert settings.checked(resnet).arms == ("erm", "dfr")
    changed = settings.with_overrides(resnet, {"variant": "dinov2_biased_val"})
    assert changed.to_dict() == config(variant="dinov2_biased_val", arms="erm,dfr").to_dict()
    assert changed.tuning.validation == "from_train"
    assert config("smoke").model.backbone == "cnn"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"variant": "dino"}, "choose from resnet50"),
        ({"variant": "resnet50", "data.path": ""}, "data.path"),
    ],
)
def test_a_variant_that_cannot_run_is_refused(fields, cause):
    with pytest.raises(UserError, match=cause):
        config(**fields)


@pytest.mark.parametrize("variant", ["dinov2_no_groups", "dinov2_biased_val"])
def test_attributes_shape_no_job_of_the_variants_without_groups(variant, study):
    scrambled = np.random.default_rng(1).permutation(ATTRIBUTES)
    studies = study(variant=variant), study(scrambled, variant=variant)
    assert studies[0].cells() == studies[1].cells()
    cells = {cell["arm"]: cell for cell in studies[0].cells()}
    assert set(cells) == set(studies[0].config.arms)
    for cell in cells.values():
        first, second = (each.job(cell, 0) for each in studies)
        jax.tree.map(np.testing.assert_array_equal, *map(without_attributes, (first, second)))
        assert (first.data.train.attribute != second.data.train.attribute).any()
        assert first.knobs["selection_sets"].count == 4
        assert set(SPLITS[first.data.val.row]) == {1 if variant == "dinov2_no_groups" else 0}


def test_the_methods_get_the_vits_masked_tokens_and_its_patch_mean(study):
    compare = study()
    cells = {cell["arm"]: cell for cell in compare.cells()}
    assert set(cells) == set(compare.config.arms)
    tokens, width = compare.job(cells["last_heads"], 0).pool[3, 0], reference.WIDTH
    for token, gains in zip(tokens, [(1, 1), (0, 2), (2, 0), (2, 0), (0, 2)], strict=True):
        expected = reference.features("dinov2", STATE, IMAGES[3] / 255, gains)
        np.testing.assert_allclose(token, expected[:width], atol=1e-4)
    assert compare.task.backbone.patch_columns == slice(width, None)


def test_more_settings_widen_a_methods_own_grid(study):
    def tried(*more):
        loaded = study(arms="dfr", **{"tuning.trials": 20, "tuning.more": more})
        return [setting["c"] for setting in loaded.arm(loaded.cells()[0]).trials]

    assert tried("dfr:c=3", "group_dro:step_size=9") == [*tried(), 3]
    for text, cause in (("dfr:C=3", "dfr has: c"), ("dfr:c=x", "KNOB=VALUE"), ("drf:c=3", "'drf'")):
        with pytest.raises(UserError, match=cause):
            tried(text)


def test_methods_for_features_decline_on_pixels(study):
    arms = "xrm,weak_groups,patch_groups,lottery,last_heads"
    with pytest.raises(UserError, match=r"(?s)frozen features.*mean patch token.*class token"):
        study(arms=arms, **{"model.backbone": "cnn", "model.weak_backbone": ""})
