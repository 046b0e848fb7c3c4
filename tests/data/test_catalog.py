import jax
import numpy as np
import pytest

from sbias.data import mnist
from sbias.data.catalog import DATASETS, load_sources
from sbias.errors import UserError
from tests.data import samples
from tests.data.samples import idx_files, write

DIGIT_SETS = tuple(DATASETS)[:4]
SPLITS = ("train", "val", "test")


@pytest.fixture(scope="module")
def catalog():
    return load_sources(DIGIT_SETS, str(mnist.EXTRACT))


def same(first, second):
    return all(map(np.array_equal, first, second))


def counts(data, split):
    return np.bincount(data.group(getattr(data, split)), minlength=4).tolist()


def test_the_two_digit_sets_have_the_sizes_of_the_thesis(catalog):
    source = catalog.sources["color_mnist"]
    assert source.sizes == {"train": 5938, "val": 199, "test": 1791}
    assert source.group_names == ("two on red", "two on blue", "six on red", "six on blue")
    for seed in (0, 1):
        data = source.dataset(seed)
        assert counts(data, "train") == [2979, 0, 0, 2959]
        assert counts(data, "val") == [51, 52, 48, 48]
        assert counts(data, "test") == [464, 465, 431, 431]
    assert counts(source.dataset(0, correlation=0.9), "train") == [2681, 298, 296, 2663]
    assert counts(source.dataset(0, biased=False), "train") == [1489, 1490, 1479, 1480]


@pytest.mark.parametrize("name", DIGIT_SETS)
def test_splits_are_disjoint_seeded_and_independent_of_the_knobs(catalog, name):
    source = catalog.sources[name]
    data = source.dataset(3)
    assert {split: getattr(data, split).size for split in SPLITS} == source.sizes
    assert all(column.dtype == np.int32 for s in SPLITS for column in getattr(data, s))
    rows = np.concatenate([getattr(data, split).row for split in SPLITS])
    assert len(set(rows)) == len(rows)
    assert same(data.train, source.dataset(3).train)
    for split in ("train", "val"):
        assert set(getattr(data, split).row) != set(getattr(source.dataset(4), split).row)
    for knob in ({"biased": False}, {"correlation": 0.7}, {"alpha": 0.1}):
        twin = source.dataset(3, **knob)
        assert same(twin.val, data.val) and same(twin.test, data.test)
        assert same(twin.train[:2], data.train[:2])


@pytest.mark.parametrize(("cap", "tested"), [(0, 7729), (2000, 2000), (100, 100)])
def test_unused_digits_widen_the_test_set_and_leak_nowhere(cap, tested):
    def color(**fields):
        catalog = load_sources(["color_mnist"], str(mnist.EXTRACT), max_test=cap, **fields)
        return catalog.sources["color_mnist"], " ".join(catalog.notes)

    (usual, _), (wide, notes) = color(), color(test_on_unused=True)
    before, data = usual.dataset(3), wide.dataset(3)
    assert data.test.size == wide.sizes["test"] == tested
    assert (f"also tested on {tested - 1791:,}" if tested > 1791 else "adds nothing") in notes
    assert same(data.train, before.train) and same(data.val, before.val)
    assert set(before.test.row) <= set(data.test.row)
    rows = np.concatenate([split.row for split in (data.train, data.val, data.test, wide.spare(3))])
    assert len(set(rows)) == len(rows) == 2 * 5938 + 199 + before.test.size
    assert np.abs(np.diff(np.reshape(counts(data, "test"), (2, 2)))).max() <= 1
    label_of = {}
    for split in (before.test, usual.spare(3)):
        label_of |= zip(split.row, split.label, strict=True)
    assert [label_of[row] for row in data.test.row] == data.test.label.tolist()


def test_labels_and_splits_match_the_files(catalog):
    digits = mnist.load_mnist("")
    train = dict(zip(map(bytes, digits.train_images), digits.train_labels, strict=True))
    test = dict(zip(map(bytes, digits.test_images), digits.test_labels, strict=True))

    def shown(name, split, files):
        source = catalog.sources[name]
        examples = getattr(source.dataset(0), split)
        return np.array([files[bytes(image)] for image in source.pool[examples.row]]), examples

    for split, files in (("train", train), ("val", test), ("test", test)):
        digit, examples = shown("color_mnist", split, files)
        np.testing.assert_array_equal(digit, np.array([2, 6])[examples.label])
    per_digit = {}
    for split, files in (("train", train), ("val", train), ("test", test)):
        digit, examples = shown("two_bin_mnist", split, files)
        np.testing.assert_array_equal(digit >= 5, examples.label)
        per_digit[split] = np.bincount(digit, minlength=10)
    assert set(per_digit["train"] + per_digit["val"]) == {1000}
    assert set(per_digit["test"]) == {200} and per_digit["val"].sum() == 199
    assert any("smaller than the thesis's" in note for note in catalog.notes)


def test_the_two_digit_sets_share_pool_digits_and_one_compilation(catalog):
    traces = []

    @jax.jit
    def mean(data, pool):
        traces.append(None)
        return data.images(pool, data.val).mean()

    color = catalog.sources["color_mnist"]
    assert all(source.pool is color.pool for source in catalog.sources.values())
    means = set()
    for name in DIGIT_SETS[:3]:
        for alpha in (0.05, 1):
            data = catalog.sources[name].dataset(0, alpha=alpha)
            assert same(data.train, color.dataset(0).train)
            means.add(float(mean(data, color.pool)))
    assert len(traces) == 1 and len(means) == 6


def test_other_digits_do_not_change_a_two_digit_set(tmp_path, catalog):
    """As between the extract and full MNIST, which differ only in those."""
    images, labels, test_images, test_labels = samples.arrays_of(mnist.load_mnist(""))
    keep, test_keep = labels != 7, test_labels != 0
    arrays = images[keep], labels[keep], test_images[test_keep], test_labels[test_keep]
    other = load_sources(["color_mnist"], write(tmp_path, {"mnist.npz": samples.npz(arrays)}))
    assert other.fingerprint == load_sources(["color_mnist"]).fingerprint
    first, second = catalog.sources["color_mnist"], other.sources["color_mnist"]
    for split in SPLITS:
        a, b = getattr(first.dataset(5), split), getattr(second.dataset(5), split)
        assert same((first.pool[a.row], *a[1:]), (second.pool[b.row], *b[1:]))


def test_two_bins_of_a_full_size_data_set(tmp_path):
    arrays = samples.digits(train=60_000, test=10_000, shape=(2, 2))
    (source,) = load_sources(["two_bin_mnist"], write(tmp_path, idx_files(arrays))).sources.values()
    assert source.sizes == {"train": 30_000, "val": 199, "test": 10_000}
    data = source.dataset(0)
    assert data.val.row.max() < 60_000 <= data.test.row.min()
    assert not set(data.val.row) & set(data.train.row)
    assert 14_000 < len(set(data.train.row) & set(source.dataset(1).train.row)) < 16_000


def test_caps_leave_validation_alone(catalog):
    for name, source in load_sources(DIGIT_SETS, max_train=64, max_test=32).sources.items():
        assert source.sizes == {"train": 64, "val": 199, "test": 32}
        assert same(source.dataset(0).val, catalog.sources[name].dataset(0).val)


def test_other_data_is_not_called_mnist(tmp_path):
    found = load_sources(DIGIT_SETS, write(tmp_path, idx_files(samples.digits())))
    assert "MNIST" not in found.source and "not MNIST" in found.notes[0]
    for source in found.sources.values():
        assert "MNIST" not in source.title and "class" in source.group_names[0]
        data = source.dataset(0)
        assert data.images(source.pool, data.train).shape[1:] == (10, 14, 3)


def test_the_fingerprint_follows_content_not_format(tmp_path):
    def fingerprint(name, files):
        return load_sources(DIGIT_SETS, write(tmp_path / name, files)).fingerprint

    arrays = samples.digits()
    prints = [fingerprint("idx", idx_files(arrays))]
    assert fingerprint("npz", {"mnist.npz": samples.npz(arrays)}) == prints[0]
    for position, array in enumerate(arrays):
        array[:] = np.roll(array, 1, axis=0)
        prints.append(fingerprint(str(position), idx_files(arrays)))
    assert len(set(prints)) == 5


def test_a_folder_with_only_digits_or_only_photographs(tmp_path):
    names = ["cats_and_dogs", "color_mnist"]
    only_digits = write(tmp_path / "digits", idx_files(samples.digits()))
    found = load_sources(names, only_digits)
    assert list(found.sources) == ["color_mnist"]
    assert "left out" in found.notes[-1] and "sbias.prepare cats_vs_dogs" in found.notes[-1]
    with pytest.raises(UserError, match="needs photographs"):
        load_sources(names[:1], only_digits)
    with pytest.raises(UserError, match="holds no photographs"):
        load_sources(names, photos=only_digits)

    found = load_sources(names, write(tmp_path / "pets", samples.pets()), **samples.FEW)
    assert list(found.sources) == names
    assert "extract" in found.source and "does not hold full MNIST" in " ".join(found.notes)
    with pytest.raises(UserError, match="photographs but no digits"):
        load_sources(names[1:], str(tmp_path / "pets"))


def test_too_few_digits_are_an_error(tmp_path):
    with pytest.raises(UserError, match="class 2 has 30 for training and 5 for testing"):
        load_sources(["color_mnist"], write(tmp_path, idx_files(samples.digits(test=50))))


@pytest.mark.parametrize(
    "option",
    [
        {"max_train": -1},
        {"max_test": 2},
        {"colors": ("red", "#f00")},
        {"colors": ("red", "blu")},
        {"symbol_size": 4},
        {"symbol_size": 11},
        {"symbol_brightness": 0},
        {"texture_brightness": 2},
        {"hue_range": (110, 80)},
        {"min_saturation": 50},
        {"photo_size": 0},
        {"photo_val": 0},
    ],
    ids=str,
)
def test_a_bad_option_is_named(tmp_path, option):
    with pytest.raises(UserError, match=next(iter(option))):
        load_sources(DIGIT_SETS, write(tmp_path, idx_files(samples.digits())), **option)


@pytest.mark.parametrize("names", [[], ["colour_mnist"]])
def test_an_unknown_data_set_lists_the_known_ones(names):
    with pytest.raises(UserError, match="color_mnist, shape_mnist"):
        load_sources(names)


@pytest.mark.parametrize(
    "knob", [{"alpha": 1.5}, {"alpha": np.nan}, {"correlation": -0.1}, {"seed": -1}, {"seed": 0.5}]
)
def test_a_bad_knob_is_named(catalog, knob):
    with pytest.raises(UserError, match=next(iter(knob))):
        catalog.sources["color_mnist"].dataset(**{"seed": 0, "biased": False, **knob})
