import numpy as np
import pandas as pd
import pytest

from sbias.data.own.frames import from_frame
from sbias.data.own.load import load_own
from sbias.data.own.partition import Partition
from tests.data.own_samples import SPLITS, advice, load, readings, refusal

WHO = np.repeat(np.arange(60), 4)
FRAME = pd.DataFrame({"y": WHO % 2, "a": WHO // 2 % 2})
RANDOM = np.random.default_rng(0).integers(20, size=len(WHO))


def stored(**columns):
    return from_frame(FRAME.assign(**columns), np.arange(len(WHO))[:, None])


def test_subjects_stay_whole_and_no_count_depends_on_the_seed():
    rng = np.random.default_rng(0)
    for _ in range(30):
        subjects = np.unique(rng.integers(rng.integers(20, 150), size=300), return_inverse=True)[1]
        group = np.where(rng.random(300) < rng.random(), rng.integers(4, size=300), subjects % 4)
        given, copies = 2 * (subjects < rng.choice([0, 5])), rng.random(300) < 0.02
        partition = Partition(group, given, (0.1, 0.2), (0, 0, 0), copies, subjects)
        first, second = partition.rows(0), partition.rows(1)
        assert sorted(np.concatenate(second)) == list(range(300)) and all(map(len, second))
        assert sum(len(set(subjects[rows])) for rows in second) == subjects.max() + 1
        assert not given.any() or sorted(second[2]) == np.flatnonzero(given).tolist()
        for one, other in zip(first, second, strict=True):
            np.testing.assert_array_equal(group[one], group[other])


def test_the_warning_names_a_flag_that_ends_the_leak():
    plain = load_own(path := stored(lesion_id=WHO))
    assert plain.sources["own"].leaking == ("lesion_id",)
    assert "--config.data.subject=lesion_id " in plain.notes[0]
    catalog = load_own(path, subject="lesion_id")
    source = catalog.sources["own"]
    assert catalog.fingerprint != plain.fingerprint and not source.leaking
    assert source.sizes == {"train": 160, "val": 32, "test": 48}
    assert set(source.dataset(0).test.row) != set(source.dataset(1).test.row)
    assert not load(path, subject="none").leaking


def test_a_subject_in_two_given_splits_is_named_or_refused():
    path = stored(who=WHO, split=np.array(SPLITS)[np.arange(len(WHO)) % 3])
    cure = load_own(path).notes[0].partition(" (or")[0]
    assert advice(cure) == [{"subject": "who", "split_column": "none"}]
    assert "60 subjects are in two of the given splits" in refusal(path, subject="who")
    (source,) = readings(path, subject="who")
    assert source.units.tolist() == WHO.tolist()
    assert not load(stored(who=WHO, split=np.array(SPLITS)[WHO % 3])).leaking


@pytest.mark.parametrize(
    ("header", "cells", "is_subject"),
    [
        ("q7", WHO, True),  # its rows agree in their class
        ("source", [f"K-{n:03}" for n in RANDOM], True),
        ("PatientID", RANDOM % 5, True),
        ("Patient Age", RANDOM + 30, False),
        ("animal", np.array(["ox", "ewe", "hen"])[RANDOM % 3], False),
        ("class_id", WHO % 4, False),
        ("weight", WHO + 0.5, False),
        ("image_no", np.arange(len(WHO)), False),
    ],
)
def test_what_looks_like_a_subject(header, cells, is_subject):
    assert load(stored(**{header: cells})).leaking == ((header,) if is_subject else ())


def test_a_study_may_split_by_class_alone_and_cut_validation_from_training():
    one, other = (load(stored(a=a), by_class=True).dataset(0) for a in (FRAME.a, RANDOM % 2))
    np.testing.assert_array_equal(one.train.row, other.train.row)
    given = np.arange(len(WHO)) % 3
    data = load(stored(split=given), val_from_train=True).dataset(0)
    assert [set(given[getattr(data, split).row]) for split in SPLITS] == [{0}, {0}, {2}]
