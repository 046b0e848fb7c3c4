"""The search's statistics and verdicts, on made-up features, predictions and columns."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sbias.tools.discover import (
    attributes,
    exclusions,
    naming,
    probes,
    properties,
    ranking,
    sentences,
    slices,
)
from sbias.tools.discover.examples import Examples, stratified_parts
from sbias.tools.discover.rules import CLEARED, FOUND, UNSETTLED, ShortcutTest
from sbias.tools.discover.suspects import COLUMN, PROBE, PROPERTY, Estimate, Suspect, gap

N, NAMES = 2000, ("ant", "bee")
ROWS = np.arange(N)
LABEL = ROWS % 2


def flipped(values, share, seed):
    return values ^ (np.random.default_rng(seed).random(len(values)) < share)


def examples(prediction, label=LABEL, features=None, split=0, subject=ROWS):
    half = stratified_parts(label, subject, 2, 0)
    p_error = (prediction != label).astype(float)
    return Examples(
        ROWS,
        label,
        np.full(N, split),
        subject,
        half,
        prediction,
        p_error,
        label.max() + 1,
        features,
    )


def result_of(suspect, found, tried=1):
    return ShortcutTest.of(found, tried).run([suspect])[0]


def column(values, found, name="c", kind=COLUMN, **flags):
    return attributes.suspect(kind, name, pd.Series(values), found, **flags)


def test_parts_keep_subjects_whole_and_spread_each_class():
    subject = ROWS // 10
    label = (subject < 40).astype(int)
    part = stratified_parts(label, subject, 4, seed=3)
    assert (part.reshape(-1, 10) == part[::10, None]).all()
    assert np.bincount(part[label == 1]).tolist() == [100] * 4
    assert (part != stratified_parts(label, subject, 4, seed=4)).any()


def test_numbers_are_cut_into_ranges_and_spellings_count_as_one():
    value, names = attributes.coded(pd.Series([*map(str, range(1, 101)), "", "n/a"]))
    assert names == ["up to 25", "25 to 50", "50 to 75", "over 75", "blank", "other"]
    assert np.bincount(value).tolist() == [25, 25, 25, 25, 2]
    value, names = attributes.coded(pd.Series(["AP", "ap ", "PA", "PA", "once"]))
    assert [names[index] for index in value] == ["AP", "AP", "PA", "PA", "other"]


@pytest.mark.parametrize(
    ("cells", "counts"),
    [
        ([*range(20), *[224] * 80], {"up to 19": 20, "19 to 224": 80}),
        ([*range(10), *[50] * 80, *range(90, 100)], {"up to 9": 10, "9 to 50": 80, "over 50": 10}),
        ([*[0] * 80, *range(1, 21)], {"up to 0": 80, "over 0": 20}),
        (
            [*range(1_700_000_001, 1_700_000_013), "unknown", "unknown"],
            {"up to 1700000003": 3, "1700000003 to 1700000006": 3}
            | {"1700000006 to 1700000009": 3, "over 1700000009": 3, "unknown": 2},
        ),
        (
            [f"2020-{month:02}-01 12:30" for month in range(1, 13)],
            {"up to 2020-03-01": 3, "2020-03-01 to 2020-06-01": 3}
            | {"2020-06-01 to 2020-09-01": 3, "over 2020-09-01": 3},
        ),
    ],
    ids=["common top", "common middle", "common bottom", "long, with words", "dates"],
)
def test_ranges_part_what_differs(cells, counts):
    value, names = attributes.coded(pd.Series(list(map(str, cells))))
    assert pd.Series(np.array(names)[value]).value_counts().to_dict() == counts


def test_numbered_sites_are_not_blurred_into_ranges():
    site = 2 * np.random.default_rng(0).integers(12, size=N) + PLACE
    found = examples(FOLLOWS)
    assert result_of(column(site, found), found).verdict == FOUND
    age = np.random.default_rng(0).integers(20, 40, N) + 8 * PLACE
    assert column(age, found).value_names[0].startswith("up to")


def test_the_gap_is_the_mean_over_classes_and_counts_subjects():
    alignment = np.where(ROWS % 10 < 2, -1, 1)
    wrong = (alignment < 0) & ((LABEL == 1) | (ROWS < N / 2))
    measured = gap(examples(LABEL ^ wrong), alignment)
    assert measured.size.value == pytest.approx((0.5 + 1) / 2)
    assert (measured.label, measured.accuracies, measured.conflicting) == (1, (1, 0), 400)
    by_subject = gap(examples(LABEL ^ wrong, subject=ROWS // 100 * 10 + ROWS % 10), alignment)
    assert by_subject.conflicting == 40 and by_subject.size.error > 3 * measured.size.error


PLACE = flipped(LABEL, 0.1, 1)
FOLLOWS = np.where(np.random.default_rng(2).random(N) < 0.5, PLACE, LABEL)
HARD = flipped(LABEL, 0.3, 3)  # commoner in one class, and makes both classes hard


@pytest.mark.parametrize(
    ("values", "prediction", "flags", "verdict"),
    [
        (PLACE, FOLLOWS, {}, FOUND),
        (PLACE, LABEL, {}, CLEARED),
        (HARD, LABEL ^ (HARD & flipped(0 * LABEL, 0.1, 4)), {}, CLEARED),
        (ROWS // 2 % 3, FOLLOWS, {}, CLEARED),
        (LABEL, FOLLOWS, {}, UNSETTLED),
        (LABEL, LABEL, {"in_file": True}, FOUND),
        (PLACE, FOLLOWS, {"in_content": True}, CLEARED),
        (LABEL ^ (ROWS < 120), LABEL ^ (ROWS < 4), {}, UNSETTLED),
    ],
    ids=["used", "unused", "hard", "unrelated", "restated", "file", "content", "few"],
)
def test_an_attributes_verdict(values, prediction, flags, verdict):
    found = examples(prediction)
    assert result_of(column(values, found, **flags), found).verdict == verdict


def test_forty_random_columns_rarely_raise_an_alarm():
    small = slice(300)
    alarms = 0
    for seed in range(15):
        random = np.random.default_rng(seed)
        label, rows = LABEL[small], ROWS[small]
        found = Examples(
            rows, label, 0 * rows, rows, rows // 2 % 2, flipped(label, 0.2, seed), 0, 2
        )
        suspects = [column(random.integers(3, size=300), found) for _ in range(40)]
        alarms += any(each.verdict == FOUND for each in ShortcutTest.of(found, 40).run(suspects))
    assert alarms == 0


def test_a_balanced_test_set_shows_the_shortcut_through_the_predictions():
    place = ROWS // 2 % 2
    found = examples(np.where(ROWS // 4 % 3 == 0, place, LABEL), split=2)
    measured = result_of(column(place, found), found)
    assert measured.verdict == FOUND and measured.gap.size.value == pytest.approx(1 / 3, abs=0.01)


def test_without_training_rows_a_hard_kind_of_one_class_is_no_shortcut():
    hard = ROWS % 10 < 2  # one of five breeds in each class
    found = examples(LABEL ^ (hard & flipped(0 * LABEL, 0.5, 1)), split=2)
    assert result_of(column(ROWS % 10, found), found).verdict == UNSETTLED
    marked = (LABEL == 1) & ~hard  # but ants and unmarked bees look alike
    found = examples(np.where(hard, 0, LABEL), split=2)
    assert result_of(column(marked, found), found).verdict == FOUND


def test_without_training_rows_a_perfect_confounder_is_not_cleared():
    found = examples(FOLLOWS, split=2)
    assert result_of(column(LABEL, found), found).verdict == UNSETTLED


def test_a_loss_in_two_of_many_classes_is_not_cleared_by_the_mean():
    label, mark = ROWS % 25, flipped(ROWS % 25 % 2, 0.45, 1)
    label, mark = np.tile(label, 5), np.tile(np.where(ROWS < 600, label % 2, mark), 5)
    rows, misled = np.arange(5 * N), (label < 2) & (mark != label % 2)
    for share, verdict in ((0.4, UNSETTLED), (0, CLEARED)):
        prediction = label ^ (misled & flipped(0 * label, share, 2))
        found = Examples(rows, label, 0 * rows, rows, rows // 25 % 2, prediction, 0, 25)
        measured = result_of(column(mark, found), found)
        assert measured.gap.size.high(1.96) < 0.05 and measured.verdict == verdict


def test_files_that_reveal_one_of_many_classes_are_found():
    label = ROWS % 8
    found, names = examples(label, label), list("abcdefgh")
    test = ShortcutTest.of(found, 10)
    noise = np.random.default_rng(0).integers(3, size=N)
    for size, verdict in ((np.where(label == 5, 9, noise), FOUND), (noise, CLEARED)):
        suspects = [
            column(size, found, in_file=True),
            probes.probe(probes.FILE_PROPERTIES, size[:, None], found, names, 0),
        ]
        assert [each.verdict for each in test.run(suspects)] == [verdict] * 2
        assert all(each.accuracy_alone.value < 0.3 for each in suspects)
        assert verdict == CLEARED or test.revealed_class(suspects[0])[0] == 5


@pytest.mark.parametrize(
    ("sides", "words"),
    [
        (np.where(LABEL, 299, 1024), "it is 1024×1024 in 100% of the “ant” images and in 0% of"),
        (100 + 900 * LABEL + ROWS // 2 % 5, "its median is 102×102 in the “ant” images and 1002×"),
    ],
)
def test_a_property_that_reveals_the_class_is_named_with_its_values(sides, words):
    found, text = examples(LABEL), pd.Series([f"{side}×{side}" for side in sides])
    size = column(sides**2, found, "size", PROPERTY, in_file=True, text=text)
    test = ShortcutTest.of(found, 1)
    (result,) = ranking.rank([test], [test.run([size])])
    finding = sentences.finding(SimpleNamespace(class_names=NAMES), result)
    assert finding.startswith("image size reveals the class, ") and words in finding


SCORE = np.where(FOLLOWS, 0.5, 0) + np.random.default_rng(0).uniform(0.01, 0.49, N)


@pytest.mark.parametrize(
    ("name", "cells", "exclusion"),
    [
        ("Unnamed: 0", ROWS, "is a row number"),
        ("class_name", LABEL, "another name"),
        ("bee", SCORE, "own score"),
        ("out", SCORE - 0.5, "own score"),
        ("resnet_pred", FOLLOWS, "model's output"),
        ("site_id", PLACE, ""),
        ("scanner", LABEL, ""),
        ("social_class", PLACE, ""),
        ("hair_loss", FOLLOWS, ""),
        ("年龄", 50 + SCORE, ""),
        ("haze", np.roll(SCORE, 1), ""),
    ],
)
def test_columns_that_are_no_suspects(name, cells, exclusion):
    found, source = examples(FOLLOWS), SimpleNamespace(label_title="y", predictions=FOLLOWS)
    given = exclusions.of_column(name, pd.Series(cells).astype(str), found, source)
    assert exclusion in given and bool(given) == bool(exclusion)
    if exclusion:
        assert result_of(column(cells, found, exclusion=given), found)[2:] == (CLEARED, given)


def test_folders_count_only_where_they_mix_classes():
    assert exclusions.of_folders(pd.Series(ROWS % 10), examples(LABEL))
    assert not exclusions.of_folders(pd.Series(PLACE), examples(LABEL))


def test_a_copy_of_the_first_suspect_has_no_gap_left_and_another_cause_has():
    light = flipped(LABEL, 0.15, 5)
    found = examples(np.where(np.random.default_rng(6).random(N) < 0.25, light, FOLLOWS))
    columns = {"copy": flipped(PLACE, 0.05, 7), "light": light, "place": PLACE}
    test = ShortcutTest.of(found, 3)
    ranked = ranking.rank([test], [test.run([column(v, found, n) for n, v in columns.items()])])
    assert {result.verdict for result in ranked} == {FOUND} and ranked[0].suspect.name == "place"
    assert {c.suspect.name: c.same_as_first for c in ranked[1:]} == {"copy": True, "light": False}
    copy = next(result for result in ranked if result.same_as_first)
    noise = copy.gap._replace(size=Estimate(copy.gap.size.value, 1))
    first = result_of(ranked[0].suspect, found)
    assert not ranking._controlled(dataclasses.replace(copy, gap=noise), first).same_as_first


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        ((FOUND, CLEARED, FOUND), FOUND),
        ((FOUND, CLEARED, UNSETTLED), UNSETTLED),
        ((FOUND, None, None), CLEARED),
    ],
)
def test_a_verdict_is_that_of_most_seeds(verdicts, expected):
    found = examples(FOLLOWS)
    made = result_of(column(PLACE, found), found)
    by_seed = [[made._replace(verdict=verdict)] if verdict else [] for verdict in verdicts]
    (result,) = ranking.rank([ShortcutTest.of(found, 1)] * 3, by_seed)
    assert (result.verdict, result.seeds_found) == (expected, verdicts.count(FOUND))


@pytest.mark.parametrize(
    ("border", "corners", "verdicts"),
    [
        (0.6, 0.5, [CLEARED, CLEARED, CLEARED]),
        (0.8, 0.5, [UNSETTLED, CLEARED, UNSETTLED]),
        (0.8, 0.8, [FOUND, FOUND, FOUND]),
        (0.9, 0.5, [FOUND, CLEARED, FOUND]),
    ],
)
def test_a_probe_counts_where_it_cannot_be_the_object(border, corners, verdicts):
    told = {probes.BORDER: border, probes.CORNERS: corners, probes.THUMBNAIL: 0.95}
    suspects = [
        Suspect(
            PROBE,
            name,
            LABEL,
            NAMES,
            0 * LABEL,
            0 * LABEL,
            Estimate(value, 0.01),
            in_content=name == probes.THUMBNAIL,
        )
        for name, value in told.items()
    ]
    assert [each.verdict for each in ShortcutTest.of(examples(LABEL), 3).run(suspects)] == verdicts


def test_a_probe_is_measured_on_images_that_it_never_saw():
    found, noise = examples(LABEL), np.random.default_rng(0).random((N, 5))
    memorisable = probes.probe("noise", noise, found, NAMES, 0).accuracy_alone
    assert memorisable.low(3) < 0.5 < memorisable.high(3)
    class_auc = probes.probe("place", PLACE[:, None], found, NAMES, 0).accuracy_alone
    assert class_auc.value == pytest.approx((PLACE == LABEL).mean())


def sliced(core, place, label, loud=0.0):
    """Features with the class on one axis and the place on another, and a model that adds both."""
    features = np.random.default_rng(8).normal(size=(N, 6))
    features[:, 0] += 4 * (core - 0.5)
    features[:, 1] += loud * (place - 0.5)
    prediction = (features[:, 0] + features[:, 1] * (loud > 0) > 0).astype(int)
    found = examples(prediction, label, features)
    suspect, *others = slices.slices(found, NAMES)
    assert all(result_of(other, found).verdict == CLEARED for other in others)
    return suspect, found


def test_a_slice_recovers_the_hidden_place_and_is_measured_on_the_other_half():
    suspect, found = sliced(LABEL, PLACE, LABEL, loud=6)
    assert result_of(suspect, found).verdict == FOUND and (suspect.value == PLACE).mean() > 0.99
    assert not suspect.alignment[found.half == 0].any() and suspect.alignment[found.half == 1].all()
    test = ShortcutTest.of(found, 1)
    conflict = ranking.conflict(found, ranking.rank([test], [test.run([suspect])]))
    minority = PLACE != LABEL
    assert minority[np.argsort(-conflict)[: minority.sum()]].mean() > 0.95


@pytest.mark.parametrize(
    ("shares", "verdict"),
    [((0.5, 0.95), FOUND), ((0.0, 0.5), FOUND), ((0.33, 0.67), FOUND), ((0.5, 0.5), CLEARED)],
    ids=["half of one class, and most of the other", "one class only", "weak link", "no link"],
)
def test_a_sharp_attribute_need_not_be_typical_of_both_classes(shares, verdict):
    place = (np.random.default_rng(7).random(N) < np.array(shares)[LABEL]).astype(int)
    suspect, found = sliced(LABEL, place, LABEL, loud=20)
    assert (suspect.value == place).mean() > 0.99 and result_of(suspect, found).verdict == verdict


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ({"typical": (0.6, 0.95)}, UNSETTLED),
        ({"cosine": -0.3}, UNSETTLED),
        ({"cosine": -0.5}, CLEARED),
    ],
)
def test_a_blurred_attribute_that_narrowly_fails_a_test_is_not_cleared(change, verdict):
    suspect, found = sliced(LABEL, PLACE, LABEL, loud=6)
    assert result_of(dataclasses.replace(suspect, **change), found).verdict == verdict


@pytest.mark.parametrize(
    ("core", "label"),
    [
        (LABEL, flipped(LABEL, 0.1, 9)),
        (np.where(LABEL, 1, 0.7 * np.random.default_rng(9).random(N)), LABEL),
    ],
    ids=["mislabelled", "hard"],
)
def test_errors_alone_make_no_slice(core, label):
    suspect, found = sliced(core, PLACE, label)
    measured = result_of(suspect, found)
    assert measured.gap.size.value > 0.2 and measured.verdict == CLEARED


def test_the_classes_auc_within_a_attribute_is_the_mann_whitney_statistic():
    score = np.random.default_rng(0).normal(size=N) + LABEL
    areas = []
    for value in (0, 1):
        bees, ants = (score[(value == PLACE) & (c == LABEL)] for c in (1, 0))
        areas.append(stats.mannwhitneyu(bees, ants).statistic / len(bees) / len(ants))
    assert slices._class_auc(score, LABEL, PLACE, examples(LABEL)).value == pytest.approx(
        np.mean(areas)
    )


def test_words_describe_the_attribute_and_never_the_class():
    suspect, found = sliced(LABEL, PLACE, LABEL, loud=6)
    scores = np.random.default_rng(0).normal(size=(N, 4))
    scores += 3 * np.stack([PLACE, 1 - PLACE, LABEL, 0 * LABEL], 1)
    phrases = ["sea", "forest", "wings", "night"]
    assert naming.describe(suspect, found, scores.__getitem__, phrases) == [["forest"], ["sea"]]
    vocabulary = naming.vocabulary(["a chest drain"], ["Boat", "hat"])
    assert "a chest drain" in vocabulary and not {"boats", "a hat"} & set(vocabulary)


def test_the_border_and_corners_never_see_the_centre():
    images = np.random.default_rng(0).random((2, 40, 60, 3)).astype(np.float32)
    changed = images.copy()
    changed[:, 9:-9, 13:-13] = 0
    before, after = (properties.appearance([each]) for each in (images, changed))
    np.testing.assert_array_equal(before.border, after.border)
    np.testing.assert_array_equal(before.corners, after.corners)
    assert (after.content.brightness < before.content.brightness).all()
    means = before.thumbnail.astype(float).reshape(2, -1, 3).mean(1)
    np.testing.assert_allclose(means, images.mean((1, 2)), atol=0.01)


def test_folders_leave_out_what_only_names_the_class_or_split():
    files = ["train/Ant/site 1/a.png", "test/bee/b.png"]
    assert properties.folders(files, NAMES).tolist() == ["site 1", ""]


@pytest.mark.parametrize(
    ("names", "phrase"),
    [
        (["up to 1", "1 to 2", "over 3"], "up to 2 or over 3"),
        (["1 to 2", "2 to 3", "over 3", "blank"], "over 1 or blank"),
        (["up to 1", "over 1"], "up to 1 or over 1"),
        (["Bern to Rome", "Rome to Oslo"], "Bern to Rome or Rome to Oslo"),
    ],
)
def test_ranges_that_touch_are_named_as_one(names, phrase):
    assert attributes.either(names) == phrase
