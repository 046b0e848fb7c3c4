"""Layouts of public data sets that could be misread without a word."""

import collections

import numpy as np
import pandas as pd
import pytest

from sbias.data.own.load import load_own
from tests.data.own_samples import (
    advice,
    load,
    pixels,
    readings,
    refusal,
    save_images,
    save_table,
    values,
)

N = np.arange(24)
FILES = [f"{n:03}.png" for n in N]
LABELS = np.array(["cyst", "mole"])[N % 2]


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    save_images(folder, FILES)
    return folder


@pytest.fixture
def table(images, tmp_path):
    (tmp_path / "images").symlink_to(images)

    def save(**columns):
        frame = pd.DataFrame({"file": FILES, "label": LABELS, **columns})
        frame.to_csv(tmp_path / "table.csv", index=False)
        return tmp_path / "table.csv"

    return save


def notes(path, **options):
    return "\n".join(load_own(str(path), **options).notes)


def sizes(source):
    return np.bincount(source.given_splits, minlength=3).tolist()


def classes(source):
    return collections.Counter(label for label, *_ in values(source).values())


def test_two_stray_quotes_swallow_no_rows_that_end_early(table):
    rows = [
        [*row, {3: '"big', 20: '5"'}.get(n, "-")] for n, *row in zip(N, FILES, LABELS, strict=True)
    ]
    assert "quote in row 5" in refusal(save_table(table(), "file,label,note,more", rows))


@pytest.mark.parametrize(
    ("title", "marks", "wanted"),
    [
        ("is_train", (N < 16) * 1, [16, 0, 8]),
        ("is_valid", N >= 16, [16, 8, 0]),
        ("test", (N >= 16) * 1, [16, 0, 8]),
    ],
)
def test_a_column_of_yes_and_no_means_the_split_in_its_header(title, marks, wanted, table):
    path = table(**{title: marks})
    assert f"split_column={title}" in notes(path)
    assert sizes(load(path, split_column=title)) == wanted


def test_doubtful_readings_are_asked_about(table):
    as_train, as_val = readings(table(split=(N >= 8) * 1))
    assert (sizes(as_train), sizes(as_val)) == ([16, 0, 8], [8, 16, 0])
    assert sizes(load(table(split=(N >= 16) * 1))) == [16, 8, 0]
    assert [each.label_title for each in readings(table(y=N // 12 * 96))] == ["y", "label"]
    assert load(table(y=N % 2)).label_title == "y"
    assert [len(each.class_names) for each in readings(table(label=N % 3 - 1))] == [2, 3]


def test_predictions_are_not_judged_on_rows_that_may_be_training_rows(table):
    by_column, held_out = readings(table(said=LABELS, is_train=N < 16), prediction="said")
    assert (by_column.sizes["test"], held_out.sizes["test"]) == (8, 24)


def test_every_cure_works_beside_splits_that_were_half_named(table):
    path = table(split=N // 6)
    assert readings(path, splits="test=0")[-1].given_splits is None


def test_a_blank_may_mean_no(table):
    path = table(label=np.array(["1.0", "", "0.0", "-1.0"])[N % 4])
    assert "COLUMN!=0|NA" in refusal(path)
    without, against = readings(path, skip_blanks=True)[1], load(path, label="label!=-1|0|NA")
    assert len(without.files) == 18
    assert against.labels.tolist() == (N % 4 == 0).tolist()
    assert load(path, label="label=1", skip_blanks=True).class_names == ("not label=1", "label=1")


def test_a_misspelt_alternative_and_a_list_of_labels_are_refused(table):
    path = table(label=np.array(["['normal']", "['mass', 'edema']", "['mass']"])[N % 3])
    assert "several labels in one cell" in refusal(path)
    assert "'edima'" in refusal(path, label="label=mass|edima")


def test_files_are_found_or_left_out_on_request(table):
    for names in (N, [f"{n:03}.dcm" for n in N]):
        assert [path.name for path in load(table(file=names)).paths] == FILES
    path = table(file=[*FILES[:16], *(f"gone{n}.png" for n in range(8))])
    assert [len(each.files) for each in readings(path)] == [16]
    assert "8 of 24 rows have no image" in notes(path, skip_missing=True)
    assert "data.file_column" in refusal(table(file=N + 100, key=FILES))


def test_a_join_on_several_columns(table, tmp_path):
    path = table(slide=N // 6, x=N % 6)
    rows = [(n % 6, n // 6, int(n % 5 < 2)) for n in N[::-1]]
    other = save_table(tmp_path / "more.csv", "x,slide,place", rows)
    for join in (other, f"{other}:slide,x"):
        assert load(path, join=str(join)).attributes.tolist() == (N % 5 < 2).tolist()


def test_lists_for_each_domain_and_split_are_all_read(tmp_path):
    for domain in ("photo", "sketch"):
        for split, count in (("trainval", 8), ("test", 4)):
            stems = [f"{domain}/{split}{n}" for n in range(count)]
            save_images(tmp_path, (f"{stem}.jpg" for stem in stems), len(domain) + count)
            lines = (f"{stem} {n % 2}\n" for n, stem in enumerate(stems))
            (tmp_path / f"{domain}_{split}.txt").write_text("".join(lines))
    source = load(tmp_path / "*.txt", pattern="{attribute}/*")
    assert sizes(source) == [16, 0, 8] and source.attribute_names == ("photo", "sketch")


def test_lists_of_splits_are_never_passed_over(tmp_path):
    stems = [f"{label}/{n}" for n, label in enumerate(LABELS)]
    save_images(tmp_path / "images", (f"{stem}.jpg" for stem in stems))
    (tmp_path / "meta").mkdir()
    for name, lines in {"train": stems[:16], "test": stems[16:], "classes": LABELS[:2]}.items():
        (tmp_path / "meta" / f"{name}.txt").write_text("\n".join(lines))
    listed, unlisted = readings(tmp_path)
    assert sizes(listed) == [16, 0, 8] and unlisted.given_splits is None
    save_table(tmp_path / "labels.csv", "file,label", zip(stems, LABELS, strict=True))
    (cure,) = advice(next(n for n in notes(tmp_path).splitlines() if "To use" in n)[:-1])
    assert sizes(load(tmp_path, **cure)) == [16, 0, 8]


def test_a_contest_whose_test_rows_have_no_labels(tmp_path):
    save_images(tmp_path, [f"{split}_images/{n}.png" for split in ("train", "test") for n in N])
    save_table(tmp_path / "train.csv", "id_code,target", zip(N, N % 2, strict=True))
    save_table(tmp_path / "test.csv", "id_code", zip(N))
    (source,) = readings(tmp_path)
    assert classes(source) == {"target 0": 12, "target 1": 12}
    assert {path.parent.name for path in source.paths} == {"train_images"}


def test_classes_that_training_lacks_and_a_folder_of_arrays_get_a_cure(tmp_path):
    folders = ("train/good", "test/good", "test/crack")
    save_images(tmp_path / "a", [f"{folder}/{n}.png" for folder in folders for n in range(4)])
    assert [classes(each) for each in readings(tmp_path / "a")] == [{"good": 8, "crack": 4}]
    (tmp_path / "b").mkdir()
    np.savez(tmp_path / "b" / "set.npz", images=pixels(24), labels=LABELS)
    assert [classes(each) for each in readings(tmp_path / "b")] == [{"cyst": 12, "mole": 12}]
