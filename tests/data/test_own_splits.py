import numpy as np
import pytest

from sbias.data import backgrounds, resampling
from sbias.data.dataset import Split
from sbias.data.own.arrays import from_arrays
from sbias.data.resampling import group_counts
from sbias.errors import UserError
from sbias.training import evaluation
from tests.data.own_samples import SPLITS, load, pixels

COUNTS = np.array([[100, 10], [20, 60], [3, 30]])  # by class and attribute
LABELS, ATTRIBUTES = np.divmod(np.repeat(np.arange(6), COUNTS.ravel()), 2)
IMAGES = pixels(len(LABELS))


def test_made_splits_are_stratified_disjoint_and_seeded():
    source = load(from_arrays(IMAGES, LABELS, ATTRIBUTES))
    data = source.dataset(0)
    assert (data.num_classes, data.num_attributes, data.planted) == (3, 2, False)
    assert group_counts(data, data.val).tolist() == [[10, 1], [2, 6], [1, 3]]
    assert group_counts(data, data.test).tolist() == [[20, 2], [4, 12], [1, 6]]
    rows = np.concatenate([getattr(data, split).row for split in SPLITS])
    assert sorted(rows) == list(range(len(LABELS)))
    np.testing.assert_array_equal(source.dataset(0, correlation=0.3).test, data.test)
    assert set(source.dataset(1).test.row) != set(data.test.row)
    running = np.eye(6)[data.group(data.train)].cumsum(0)
    ideal = np.arange(1, data.train.size + 1)[:, None] * running[-1] / data.train.size
    assert abs(running - ideal).max() < 3 and running[5].all()


def test_a_given_split_stays_and_only_the_missing_one_is_cut_from_training():
    given = np.where(np.arange(len(LABELS)) % 4, "train", "test")
    source = load(from_arrays(IMAGES, LABELS, splits=given))
    for seed in range(3):
        data = source.dataset(seed)
        assert sorted(data.test.row) == np.flatnonzero(given == "test").tolist()
        assert data.val.size == 8 + 6 + 3 and not set(data.val.row) & set(data.train.row)


def test_the_twin_of_a_natural_attribute_is_rebalanced_from_training_alone():
    source = load(from_arrays(IMAGES, LABELS, ATTRIBUTES))
    data, twin = source.dataset(0), source.dataset(0, biased=False)
    np.testing.assert_array_equal(twin.train.label, data.train.label)
    np.testing.assert_array_equal(ATTRIBUTES[twin.train.row], twin.train.attribute)
    assert np.ptp(group_counts(twin, twin.train), axis=1).max() <= 1
    assert set(twin.train.row) <= set(data.train.row)
    biased = resampling.in_distribution(twin)
    assert np.ptp(group_counts(biased, biased.test), axis=1).max() <= 1
    assert set(biased.test.row) <= set(data.test.row)
    with pytest.raises(UserError, match="no attribute occurs with every class"):
        load(from_arrays(IMAGES, LABELS, LABELS)).dataset(0, biased=False)


def test_planted_counts_are_exact_for_any_number_of_classes():
    rng = np.random.default_rng(0)
    for _ in range(100):
        classes, correlation = rng.integers(2, 12), rng.choice([0, 0.5, 1, rng.random()])
        label = rng.permutation(np.repeat(np.arange(classes), rng.integers(1, 60, classes)))
        biased, unbiased = np.zeros((2, classes, classes), int)
        np.add.at(biased, (label, resampling.hand_out(label, classes, correlation)), 1)
        np.add.at(unbiased, (label, resampling.hand_out(label, classes, None)), 1)
        assert (abs(np.diag(biased) - correlation * biased.sum(1)) <= 0.5 + 1e-6).all()
        others = biased[~np.eye(classes, dtype=bool)].reshape(classes, -1)
        assert np.ptp(others, axis=1).max() <= 1 and np.ptp(unbiased, axis=1).max() <= 1
        assert abs(np.trace(unbiased) - len(label) / classes) < 1


@pytest.mark.parametrize("bias", ["color", "shape", "texture", "box"])
@pytest.mark.parametrize("level", [0, 255])
def test_every_bias_shows_on_black_and_on_white_and_fades_with_alpha(bias, level):
    plain = np.full((120, 16, 16, 3), level, np.uint8)
    source = load(from_arrays(plain, np.arange(120) % 12), plant=bias, copies="none")
    one = Split(np.zeros(12, int), np.zeros(12, int), np.arange(12))
    full, half = (source.dataset(0, alpha=a).images(source.pool, one) for a in (1, 0.5))
    assert len(np.unique(full, axis=0)) == len(set(source.attribute_names)) == 12
    assert full.min() >= 0 and full.max() <= 1
    np.testing.assert_allclose(half, (full + level / 255) / 2, atol=1e-6)
    data, twin = source.dataset(0), source.dataset(0, biased=False)
    assert data.planted and (data.train.attribute == data.train.label).all()
    np.testing.assert_array_equal(twin.train.row, data.train.row)
    assert np.mean(twin.train.attribute == twin.train.label) == pytest.approx(1 / 12)


def test_on_two_classes_of_digits_the_biases_are_the_built_in_ones():
    digits = pixels(20)[..., :1] // 2
    digits[:, :5, :5] = 0
    for bias, built_in in {
        "color": backgrounds.colors((8, 8), ("red", "blue")),
        "shape": backgrounds.symbols((8, 8), 5, 1.0),
        "texture": backgrounds.textures((8, 8), 0.5),
    }.items():
        source = load(from_arrays(digits, np.arange(20) % 2), plant=bias)
        data = source.dataset(0, alpha=0.7)
        look = {"alpha": 0.7, "backgrounds": built_in.pictures}
        reference = backgrounds.render(digits[data.test.row], data.test, look)
        np.testing.assert_allclose(data.images(source.pool, data.test), reference, atol=1e-6)


def test_many_groups_are_counted_like_few():
    data = load(from_arrays(IMAGES, np.arange(len(IMAGES)) % 9), plant="color").dataset(0)
    hits = np.random.default_rng(0).random((2, data.test.size)) < 0.5
    reference = [np.bincount(data.group(data.test), row, 81) for row in hits]
    np.testing.assert_array_equal(evaluation.count_by_group(data, data.test, hits), reference)
