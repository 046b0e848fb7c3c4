"""Examples that are not independent stay together in every split."""

import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from sbias.data.own.arrays import from_arrays, from_frame
from sbias.data.own.load import load_own
from sbias.data.own.partition import Partition
from tests.data.own_samples import SPLITS, load, pixels, readings, refusal, save_images

WHO = np.repeat(np.arange(60), 4)
ROW = np.arange(len(WHO))
FRAME = pd.DataFrame({"y": WHO % 2, "a": WHO // 2 % 2})
RANDOM = np.random.default_rng(0).integers(20, size=len(WHO))


def stored(**columns):
    return from_frame(FRAME.assign(**columns), ROW[:, None])


def crossing(source, ids, seed=0):
    """How many of the ids are in more than one split."""
    parts = [set(ids[getattr(source.dataset(seed), split).row]) for split in SPLITS]
    return sum(map(len, parts)) - len(set.union(*parts))


def test_units_stay_whole_and_no_count_depends_on_the_seed():
    rng = np.random.default_rng(0)
    for _ in range(30):
        units = np.unique(rng.integers(rng.integers(20, 150), size=300), return_inverse=True)[1]
        group = np.where(rng.random(300) < rng.random(), rng.integers(4, size=300), units % 4)
        given = np.where(rng.random(300) < 0.03, -1, 2 * (units < rng.choice([0, 5])))
        partition = Partition(group, given, (0.1, 0.2), (0, 0, 0), units, np.zeros(300, bool))
        first, second = partition.rows(0), partition.rows(1)
        assert sorted(np.concatenate(second)) == np.flatnonzero(given >= 0).tolist()
        assert sum(len(set(units[rows])) for rows in second) == len(set(units[given >= 0]))
        assert 2 not in given or sorted(second[2]) == np.flatnonzero(given == 2).tolist()
        for one, other in zip(first, second, strict=True):
            assert len(one) and group[one].tolist() == group[other].tolist()


def test_a_column_that_names_subjects_is_used_and_the_run_says_so():
    catalog = load_own(path := stored(lesion_id=WHO))
    source = catalog.sources["own"]
    assert "lesion_id is taken as the subject: the 240 examples show 60" in catalog.notes[0]
    assert source.sizes == {"train": 160, "val": 32, "test": 48} and not source.guessed_subject
    assert (
        crossing(source, WHO) == crossing(source, WHO, 1) == 0 and "lesion_id" not in source.columns
    )
    assert set(source.dataset(0).test.row) != set(source.dataset(1).test.row)
    assert load_own(path, subject="lesion_id").units == catalog.units != ""
    without = load(path, subject="none")
    assert without.units is None and crossing(without, WHO) > 0


@pytest.mark.parametrize(
    ("header", "cells", "kind"),
    [
        ("PatientID", RANDOM, "named"),
        ("anon_patient_id", RANDOM, "named"),
        ("StudyInstanceUID", [f"1.2.3.{n}" for n in WHO], "named"),
        ("person", [f"{'abcdefgh'[n // 8]}{'abcdefgh'[n % 8]}" for n in WHO], "named"),
        ("q7", WHO, "guessed"),  # its rows agree in their class
        ("camera_id", WHO, ""),  # which may be the shortcut
        ("q8", RANDOM, ""),
        ("PTID", WHO // 2, "named"),
        ("bcr_patient_barcode", [f"{n // 10}.{n % 10:03}" for n in WHO], "named"),
        ("mouse_id", RANDOM, "guessed"),  # an id that says nothing of the class
        ("study", WHO % 10, "guessed"),  # which may be a source
        ("Patient Age", RANDOM + 30, ""),
        ("num_lesions", RANDOM, ""),
        ("animal", np.array(["ox", "ewe", "hen"])[RANDOM % 3], ""),
        ("class_id", WHO % 4, ""),
        ("weight", WHO + 0.5, ""),
        ("patient", ROW, ""),
    ],
)
def test_what_is_taken_as_a_subject(header, cells, kind):
    source = load(stored(**{header: cells}))
    assert (source.units is not None, source.guessed_subject) == (
        bool(kind),
        header * (kind == "guessed"),
    )


def test_a_finer_column_counts_where_the_patient_is_blank():
    patient = np.where(WHO < 40, (WHO // 4).astype(str), "")
    source = load(stored(patient_id=patient, lesion_id=WHO))
    assert np.bincount(source.units).tolist() == [16] * 10 + [4] * 20


@pytest.mark.parametrize(
    ("form", "is_guessed"),
    [("patient{0}_slice{1}", False), ("patient{0}/view{1}", False), ("CNV-10{0}-{1}", True)],
)
def test_a_subject_in_the_files_names(form, is_guessed, tmp_path):
    save_images(
        tmp_path, [f"{'ab'[p % 2]}/{form.format(p, i)}.png" for p in range(12) for i in range(3)]
    )
    source = load(tmp_path, pattern="{label}/**")
    assert (
        np.bincount(source.units).tolist() == [3] * 12
        and bool(source.guessed_subject) == is_guessed
    )


def test_mere_numbering_is_no_subject(tmp_path):
    save_images(
        tmp_path, [f"{c}/img_{b}_{i}.png" for c in "ab" for b in range(9) for i in range(2)]
    )
    source = load(tmp_path)
    assert source.units is None and source.columns.empty


def test_copies_link_subjects_and_never_cross_a_made_split():
    images = pixels(240, side=16)
    images[1] = images[0]
    images[120:] = images[:120][:, :, ::-1] // 2 + 60  # flipped, and of less contrast
    source = load(path := from_arrays(images, ROW % 2))
    photograph = np.maximum(ROW % 120, 1)
    assert source.units.tolist() == (photograph - 1).tolist() and crossing(source, photograph) == 0
    assert load(path, image_size=8).units.tolist() == source.units.tolist()
    assert load(path, copies="exact").units.max() == 237 and load(path, copies="none").units is None
    assert load(from_arrays(images, ROW % 2, subjects=WHO)).units.tolist() == (WHO % 30).tolist()


def test_augmented_copies_are_known_by_their_names(tmp_path):
    names = [f"{'ab'[n // 30]}/leaf{n // 3}_jpg.rf.{n:032x}.jpg" for n in range(60)]
    save_images(tmp_path, names)
    assert np.bincount(load(tmp_path).units).tolist() == [3] * 20


def test_only_the_test_units_that_training_never_saw_are_scored():
    split = np.where((WHO >= 40) | (ROW % 4 == 3) & (WHO < 10), "test", "train")
    split[(WHO == 20) & (ROW % 4 == 0)] = "val"
    for fields in ({}, {"prediction": "said"}):
        catalog = load_own(stored(patient=WHO, split=split, said=WHO % 2), **fields)
        source = catalog.sources["own"]
        assert sorted(source.dataset(0).test.row) == ROW[WHO >= 40].tolist()
        assert "10 of 90 test examples" in catalog.notes[0] and "of 20 units" in catalog.notes[0]
        assert crossing(source, WHO) == 0


def test_a_recompressed_training_image_is_no_test_image():
    images = np.stack([Image.fromarray(x).resize((32, 32), Image.BICUBIC) for x in pixels(120)])
    Image.fromarray(images[0]).save(file := io.BytesIO(), "JPEG", quality=85, subsampling=0)
    images[100] = Image.open(file)
    source = load(from_arrays(images, ROW[:120] % 2, splits=2 * (ROW[:120] >= 80)))
    assert set(range(80, 120)) - set(source.dataset(0).test.row) == {100}


def test_splits_that_leak_nearly_everywhere_are_refused():
    path = stored(patient=WHO, split=np.array(SPLITS)[ROW % 3])
    assert "80 of 80 test examples" in refusal(path)
    anew, without = readings(path)
    assert crossing(anew, WHO) == 0 and without.sizes["test"] == 80


def test_a_study_may_split_by_class_alone_and_cut_validation_from_training():
    one, other = (load(stored(a=a), by_class=True).dataset(0) for a in (FRAME.a, RANDOM % 2))
    np.testing.assert_array_equal(one.train.row, other.train.row)
    given = ROW % 3
    data = load(stored(split=given), val_from_train=True).dataset(0)
    assert [set(given[getattr(data, split).row]) for split in SPLITS] == [{0}, {0}, {2}]


@pytest.mark.parametrize(
    "columns",
    [
        {"SeriesNumber": RANDOM % 9, "StudyInstanceUID": WHO},
        {"lesion_no": ROW % 8, "case_id": WHO},
        {"person": RANDOM % 4, "patient_id": WHO},
        {"patient_id": WHO, "slide": ROW % 100},
        {"patient_id": np.where(ROW % 4, "unknown", WHO.astype(str)), "lesion_id": WHO},
    ],
)
def test_of_several_columns_only_ids_that_nest_are_used(columns):
    assert load(stored(**columns)).units.tolist() == WHO.tolist()


def test_a_leak_is_seen_under_another_header_and_behind_keep(tmp_path):
    table = FRAME.assign(said=WHO % 2, patient_id=ROW % 60)
    table[:120].to_csv(tmp_path / "train.csv", index=False)
    table[120:].rename(columns={"patient_id": "PatientID"}).to_csv(
        tmp_path / "test.csv", index=False
    )
    for keep in ("", "split=test"):
        assert "splits leak" in refusal(tmp_path, prediction="said", keep=keep)
