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
    measures,
    naming,
    properties,
    ranking,
    reliance,
    search,
    sentences,
    slices,
)
from sbias.tools.discover.examples import Examples, stratified_parts
from sbias.tools.discover.measures import gap
from sbias.tools.discover.suspects import CLEARED, FOUND, UNSETTLED, Estimate, Evidence
from sbias.tools.discover.verdicts import ERASE, PASTE, Effect, ShortcutTest

N, NAMES = 2000, ("ant", "bee")
ROWS = np.arange(N)
LABEL = ROWS % 2


def flipped(values, share, seed):
    return values ^ (np.random.default_rng(seed).random(len(values)) < share)


def examples(prediction, label=LABEL, split=0, subject=ROWS):
    half, p_error = stratified_parts(label, subject, 2, 0), (prediction != label).astype(float)
    splits = np.full(N, split)
    return Examples(ROWS, label, splits, subject, half, prediction, p_error, label.max() + 1)


def result_of(suspect, found, tried=1):
    return ShortcutTest(tried).run(suspect, found)


def verdicts(suspect, found, tried=1):
    result = result_of(suspect, found, tried)
    return result.shortcut.verdict, result.relies.verdict


def columns(table, found):
    source = SimpleNamespace(columns=pd.DataFrame(table), label_title="y", predictions=None)
    return [attributes.suspect(each, found) for each in search.columns(source, found)]


def column(values, found, name="c"):
    return columns({name: values}, found)[0]


def of_images(table, found):
    listed = search.of_images(pd.DataFrame(table), found)
    return {each.name: attributes.suspect(each, found) for each in listed}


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
    assert verdicts(column(site, found), found) == (FOUND, FOUND)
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
    ("values", "prediction", "expected"),
    [
        (PLACE, FOLLOWS, (FOUND, FOUND)),
        (PLACE, LABEL, (FOUND, CLEARED)),
        (PLACE, flipped(LABEL, 0.5, 5), (FOUND, UNSETTLED)),
        (HARD, LABEL ^ (HARD & flipped(0 * LABEL, 0.1, 4)), (FOUND, CLEARED)),
        (ROWS // 2 % 3, FOLLOWS, (CLEARED, UNSETTLED)),
        (LABEL, FOLLOWS, (UNSETTLED, UNSETTLED)),
    ],
    ids=["used", "perfect model", "random model", "hard", "unrelated", "restated"],
)
def test_a_column_has_a_verdict_on_the_data_and_one_on_the_model(values, prediction, expected):
    found = examples(prediction)
    assert verdicts(column(values, found), found) == expected


def test_the_user_decides_what_is_foreign_but_not_what_is_linked_or_unseen():
    found = examples(LABEL)
    restated, unrelated, place = columns({"a": LABEL, "b": ROWS // 2 % 3, "c": PLACE}, found)
    test = ShortcutTest(3, ["column-1", "column-2"], ["column-3"], is_unseen=False)
    results = [test.run(each, found) for each in (restated, unrelated, place)]
    assert [each.shortcut.verdict for each in results] == [FOUND, CLEARED, CLEARED]
    assert results[2].relies.verdict == UNSETTLED


@pytest.mark.parametrize(
    ("name", "values", "plainness", "verdict"),
    [
        ("format", flipped(LABEL, 0.2, 1), 0.7, FOUND),
        ("brightness", flipped(LABEL, 0.2, 1), 0.7, CLEARED),
        ("brightness", LABEL, 1.0, UNSETTLED),
        ("sharpness", LABEL, 0.7, UNSETTLED),
        ("sharpness", LABEL, 1.0, CLEARED),
        ("backdrop", flipped(LABEL, 0.2, 1), 0.2, FOUND),
        ("backdrop", flipped(LABEL, 0.2, 1), 0.7, CLEARED),
    ],
)
def test_a_property_is_a_shortcut_only_if_the_subject_cannot_cause_it(
    name, values, plainness, verdict
):
    found = examples(FOLLOWS)
    suspect = of_images({name: values, "plainness": plainness}, found)[name]
    assert verdicts(suspect, found)[0] == verdict


def test_the_links_interval_covers_the_truth_also_where_images_share_a_subject():
    truth, covered = 2 * np.arcsin(0.7**0.5) - 2 * np.arcsin(0.2**0.5), []
    for seed in range(100):
        subject = ROWS // 20 * 2 + LABEL
        has = (np.random.default_rng(seed).random(200) < np.tile([0.2, 0.7], 100))[subject]
        found = examples(LABEL, subject=subject)
        plain = attributes.Attribute("", "", "", has * 1, "ab", Evidence(FOUND, ""))
        size = measures.link(found, attributes.suspect(plain, found)).size
        covered.append(size.low(1.96) < truth < size.high(1.96))
    assert 0.9 <= np.mean(covered) < 1


def test_a_control_that_damages_the_subject_blames_no_model():
    images = ROWS[:200]
    harmed = np.stack([LABEL[images] & (images % 8 != 1), LABEL[images]], 1)  # by the control alone
    trials = [reliance.Trials(ERASE, images, images, harmed)]
    assert reliance.effect(examples(LABEL), trials, np.arange(2), 1).size.value == 0


def test_a_few_images_with_a_rare_value_are_no_clear_link():
    found = examples(LABEL)
    rare = dataclasses.replace(column((ROWS % 160 < 10) & (LABEL == 1), found), tested=ROWS < 160)
    size = measures.link(
        found, dataclasses.replace(rare, signs=np.array([[[1, -1, 0], [-1, 1, 0]]] * 2))
    ).size
    assert size.low(2.6) < 0 < size.low(2)  # Fisher's exact test gives 0.06


def test_reliance_stands_in_for_the_link_only_without_training_examples():
    place = ROWS // 2 % 2
    for split, verdict in ((2, FOUND), (0, CLEARED)):
        found = examples(LABEL, split=split)
        effect = Effect(PASTE, Estimate(0.3, 0.02), 2, 200, 1, 0.34)
        (result,) = ranking.rank([[ShortcutTest(1).run(column(place, found), found, effect)]])
        assert result.shortcut.verdict == verdict and result.is_blamed and result.is_shown


def test_an_edits_effect_is_a_paired_difference_and_few_donors_widen_it():
    found, images = examples(LABEL), ROWS[LABEL == 0][:200]
    predictions = np.stack([np.arange(200) % 10 < 4, np.arange(200) % 10 == 9], 1) * 1

    def effect(donors):
        trials = [reliance.Trials(PASTE, images, donors, predictions)]
        return reliance.effect(found, trials, np.array([1]), 1).size

    paired = stats.ttest_rel(*predictions.T).confidence_interval()
    many, few = effect(images + 1), effect(1 + 2 * (np.arange(200) % 10))
    assert [many.low(1.97), many.high(1.97)] == pytest.approx(paired, abs=0.002)
    assert few.value == many.value and few.error > 3 * many.error


@pytest.mark.slow
def test_forty_random_columns_rarely_raise_an_alarm():
    small = slice(300)
    alarms = 0
    for seed in range(15):
        random = np.random.default_rng(seed)
        label, rows = LABEL[small], ROWS[small]
        found = Examples(
            rows, label, 0 * rows, rows, rows // 2 % 2, flipped(label, 0.2, seed), 0, 2
        )
        suspects = columns(random.integers(3, size=(300, 40)), found)
        alarms += any(FOUND in verdicts(each, found, 40) for each in suspects)
    assert alarms == 0


def test_a_balanced_test_set_shows_the_shortcut_through_the_predictions():
    place = ROWS // 2 % 2
    found = examples(np.where(ROWS // 4 % 3 == 0, place, LABEL), split=2)
    measured = result_of(column(place, found), found)
    assert measured.shortcut.verdict == measured.relies.verdict == FOUND
    assert measured.gap.size.value == pytest.approx(1 / 3, abs=0.01)


def test_without_training_rows_a_hard_kind_of_one_class_is_no_shortcut():
    hard = ROWS % 10 < 2  # one of five breeds in each class
    found = examples(LABEL ^ (hard & flipped(0 * LABEL, 0.5, 1)), split=2)
    assert verdicts(column(ROWS % 10, found), found) == (UNSETTLED, UNSETTLED)
    marked = (LABEL == 1) & ~hard  # but ants and unmarked bees look alike
    found = examples(np.where(hard, 0, LABEL), split=2)
    assert verdicts(column(marked, found), found)[1] == FOUND


def test_without_training_rows_a_perfect_confounder_is_not_cleared():
    found = examples(FOLLOWS, split=2)
    assert verdicts(column(LABEL, found), found) == (UNSETTLED, UNSETTLED)


def test_a_loss_in_two_of_many_classes_is_not_cleared_by_the_mean():
    label, mark = ROWS % 25, flipped(ROWS % 25 % 2, 0.45, 1)
    label, mark = np.tile(label, 5), np.tile(np.where(ROWS < 600, label % 2, mark), 5)
    rows, misled = np.arange(5 * N), (label < 2) & (mark != label % 2)
    for share, verdict in ((0.4, UNSETTLED), (0, CLEARED)):
        prediction = label ^ (misled & flipped(0 * label, share, 2))
        found = Examples(rows, label, 0 * rows, rows, rows // 25 % 2, prediction, 0, 25)
        measured = result_of(column(mark, found), found)
        assert measured.gap.size.high(1.96) < 0.05 and measured.relies.verdict == verdict


def test_files_that_reveal_one_of_many_classes_are_found():
    label = ROWS % 8
    found, noise = examples(label, label), np.random.default_rng(0).integers(3, size=N)
    for kind, verdict in ((np.where(label == 5, 9, noise), FOUND), (noise, CLEARED)):
        result = result_of(of_images({"format": kind}, found)["format"], found, 10)
        assert result.shortcut.verdict == verdict and (verdict == CLEARED or result.link.label == 5)


@pytest.mark.parametrize(
    ("sides", "words"),
    [
        (np.where(LABEL, 299, 1024), "is 1024×1024 pixels in 100% of the “ant” images and 0% of"),
        (100 + 900 * LABEL + ROWS // 2 % 20, "is up to 119 pixels on a side in 100% of the “ant”"),
    ],
)
def test_a_property_is_named_with_its_values_and_unit(sides, words):
    found, table = examples(LABEL), {"size": sides, "dimensions": [f"{s}×{s}" for s in sides]}
    (result,) = ranking.rank([[result_of(of_images(table, found)["size"], found)]])
    assert words in sentences.in_the_data(SimpleNamespace(class_names=NAMES), result)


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
        source.columns = pd.DataFrame({name: cells}).astype(str)
        suspect = attributes.suspect(next(search.columns(source, found)), found)
        assert result_of(suspect, found).shortcut == (CLEARED, given)


def test_folders_count_only_where_they_mix_classes():
    assert exclusions.of_folders(pd.Series(ROWS % 10), examples(LABEL))
    assert not exclusions.of_folders(pd.Series(PLACE), examples(LABEL))


def test_a_copy_of_the_first_suspect_has_no_gap_left_and_another_cause_has():
    light = flipped(LABEL, 0.15, 5)
    found = examples(np.where(np.random.default_rng(6).random(N) < 0.25, light, FOLLOWS))
    table = {"copy": flipped(PLACE, 0.05, 7), "light": light, "place": PLACE}
    place, copy, other = ranking.rank(
        [[result_of(each, found, 3) for each in columns(table, found)]]
    )
    assert [each.suspect.name for each in (place, copy, other)] == ["place", "copy", "light"]
    assert copy.same_as.suspect is place.suspect and other.same_as is None
    assert abs(copy.remaining.value) < 0.1 < other.remaining.value


def test_a_suspect_that_the_model_is_cleared_of_hides_none_that_it_relies_on():
    found = examples(FOLLOWS)
    stamp, site = (result_of(each, found) for each in columns({"a": PLACE, "b": PLACE}, found))
    stamp = stamp._replace(suspect=dataclasses.replace(stamp.suspect, kind="region"))
    for verdict, shown in ((FOUND, ["a"]), (CLEARED, ["b", "a"])):
        ranked = ranking.rank([[stamp._replace(relies=Evidence(verdict, "")), site]])
        assert [each.suspect.name for each in ranked if each.is_shown] == shown
    both = [
        stamp._replace(relies=Evidence(CLEARED, "")),
        site._replace(relies=Evidence(UNSETTLED, "")),
    ]
    assert all(each.is_shown for each in ranking.rank([both]))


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
    by_seed = [[made._replace(shortcut=Evidence(each, ""))] if each else [] for each in verdicts]
    assert ranking.rank(by_seed)[0].shortcut.verdict == expected


def sliced(core, place, label, loud=0.0):
    """Features with the class on one axis and the place on another, and a model that adds both."""
    features = np.random.default_rng(8).normal(size=(N, 6))
    features[:, 0] += 4 * (core - 0.5)
    features[:, 1] += loud * (place - 0.5)
    found = examples((features[:, 0] + features[:, 1] * (loud > 0) > 0).astype(int), label)
    suspect, *others = slices.slices(found, features, NAMES)
    assert all(verdicts(other, found)[0] == CLEARED for other in others)
    return suspect, found


def test_a_slice_recovers_the_hidden_place_and_is_measured_on_the_other_half():
    suspect, found = sliced(LABEL, PLACE, LABEL, loud=6)
    assert verdicts(suspect, found) == (FOUND, FOUND) and (suspect.value == PLACE).mean() > 0.99
    assert not suspect.alignment[found.half == 0].any() and suspect.alignment[found.half == 1].all()
    conflict = ranking.conflict(found, ranking.rank([[result_of(suspect, found)]]))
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
    assert (suspect.value == place).mean() > 0.99 and suspect.foreign.verdict == FOUND
    assert ShortcutTest(1).linked(suspect, measures.link(found, suspect)).verdict == verdict


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ({"typical": (0.6, 0.95)}, UNSETTLED),
        ({"cosine": -0.3}, UNSETTLED),
        ({"cosine": -0.5}, CLEARED),
    ],
)
def test_a_blurred_attribute_that_narrowly_fails_a_test_is_not_cleared(change, verdict):
    signs = slices.Signs(
        (0.9, 0.9), 6, 0, Estimate(0.95, 0.01), measures.Gap(Estimate(0.5, 0.05), 99)
    )
    assert slices.foreign(signs, 3).verdict == FOUND
    assert slices.foreign(signs._replace(**change), 3).verdict == verdict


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
    assert measured.gap.size.value > 0.2 and measured.shortcut.verdict == CLEARED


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


def test_the_backdrop_is_the_rims_colour_and_is_plain_only_around_an_object():
    images = np.random.default_rng(0).random((6, 40, 60, 3)).astype(np.float32)
    assert properties.appearance([images], 2).plainness.min() > 0.9
    backdrops = np.float32([[1, 0, 0], [0, 0.2, 1]])[np.arange(6) % 2, None, None] + 0 * images
    backdrops[:, 10:30, 15:45] = images[:, 10:30, 15:45]
    table = properties.appearance([backdrops[:2], backdrops[2:]], 2)
    assert table.backdrop.tolist() == ["RGB 255/0/0", "RGB 0/51/255"] * 3
    assert table.plainness.max() < 0.1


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
