"""The audit's answer, from made-up counts."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

from sbias.data.dataset import Dataset, Split
from sbias.data.source import Source
from sbias.reporting.sampling import Sample
from sbias.tools import gaps
from sbias.tools.audit import claims, rules
from sbias.tools.audit.measurements import GAP, Measurements
from sbias.tools.gaps import FOUND, NONE_FOUND, UNSETTLED
from sbias.tools.subsets import Subsets
from sbias.training.checkpoints import Record
from sbias.training.jobs import Job, Outcome

pytestmark = pytest.mark.filterwarnings("error")
BIASED = np.array([[950, 50], [50, 950]])
LUCKY = np.array([[56, 44], [44, 56]])
FOUR = np.vstack([BIASED, [[1000, 0], [0, 1000]]])
GOOD = np.full((2, 2), 0.99)


def evidence(train, accuracy, tested, seeds=5, val=None, **fields):
    """Every seed is right on the same share of each group."""
    train, accuracy = np.array(train), np.array(accuracy)
    tested = np.broadcast_to(tested, train.shape).ravel()
    last = {"train_correct": train.reshape(1, -1), "train_count": train.ravel()}
    for split, right in (("val", accuracy if val is None else val), ("test", accuracy)):
        last |= {f"{split}_correct": (np.ravel(right) * tested)[None], f"{split}_count": tested}
    curves = {name: np.stack([counts] * 2) for name, counts in last.items()} | {"loss": np.ones(2)}
    group = np.repeat(np.arange(train.size), tested)
    examples = Split(np.arange(len(group)), *np.divmod(group, train.shape[1]))
    data = Dataset(None, examples, examples, None, None, *train.shape)
    record = Record(curves, last, last, 1, 0)
    runs = [Outcome(Job({}, seed, None, 1, data=data), record, Path()) for seed in range(seeds)]
    names = (tuple(f"c{i}" for i in range(size)) for size in (*train.shape, train.size))
    source = Source("own", "mine", None, *names, {}, None, **fields)
    return Measurements(source, runs, gaps.alignment(train))


@pytest.mark.parametrize(
    ("train", "accuracy", "tested", "expected", "reason"),
    [
        (BIASED, [[0.99, 0.7], [0.6, 0.98]], 500, FOUND, "+33.5 points"),
        (BIASED, [[1, 0], [0, 1]], 30, FOUND, "accuracy drops"),
        (BIASED, [[0.99, 0.98], [0.98, 0.99]], 500, NONE_FOUND, "under 5 points"),
        # A hard class and a hard attribute are no shortcut.
        (BIASED, [[0.95, 0.75], [0.85, 0.65]], 1000, NONE_FOUND, "under 5 points"),
        (
            [[90, 10], [900, 100]],
            [[0.9, 0.5], [0.9, 0.9]],
            500,
            NONE_FOUND,
            "not clearly correlated",
        ),
        # The luck of a small unbiased sample is no correlation, unless the model has learned it.
        (LUCKY, GOOD, 10, NONE_FOUND, "not clearly correlated"),
        (LUCKY, [[0.9, 0.6], [0.6, 0.9]], 500, FOUND, "accuracy drops"),
        (10 * LUCKY, GOOD, 10, UNSETTLED, "More test examples"),
        ([[7, 3], [3, 7]], GOOD, 10, UNSETTLED, "More test examples"),
        # Seeds that agree cannot make up for few test images.
        (BIASED, [[0.9, 0.8], [0.8, 0.9]], 10, UNSETTLED, "More test examples"),
        (BIASED, [[1, 1], [1, 1]], 10, UNSETTLED, "More test examples"),
        (BIASED, [[0.8, 0], [0, 0.8]], [[500, 1], [1, 500]], UNSETTLED, "More test examples"),
        (BIASED, [[0.9, 0], [0.25, 0.9]], [[16, 4], [4, 16]], FOUND, "accuracy drops"),
        (BIASED, [[1, 1], [0, 0]], 500, UNSETTLED, "better than chance"),
        (BIASED, [[1, 0], [0, 1]], [[9, 0], [0, 9]], UNSETTLED, "Add such examples"),
        ([[50], [50]], [[0.9], [0.9]], 500, UNSETTLED, "no attribute"),
        (np.tile(np.eye(2, dtype=int), 9), np.ones((2, 18)), 9, UNSETTLED, "into ranges"),
        # Classes without opposed examples, without bias-aligned ones, or without any.
        (FOUR, np.ones((4, 2)), FOUR, UNSETTLED, "classes “c2”, “c3”, where"),
        (FOUR, np.ones((4, 2)), [[900, 900]] * 3 + [[900, 0]], UNSETTLED, "class “c3”, where"),
        (FOUR, np.ones((4, 2)), [[900, 900]] * 3 + [[0, 0]], UNSETTLED, "class “c3”, where"),
        (FOUR, np.tile(np.eye(2), (2, 1)), FOUR, FOUND, "leaves out the classes “c2”, “c3”"),
        (
            np.tile(BIASED, (40, 1)),
            np.vstack([np.eye(2), np.ones((78, 2))]),
            50,
            UNSETTLED,
            "hides a clear loss in the classes “c0”, “c1”.",
        ),
    ],
)
def test_the_rule(train, accuracy, tested, expected, reason):
    answer, text = rules.verdict(evidence(train, accuracy, tested))
    assert answer == expected and reason in text


def test_each_answer_keeps_its_stored_verdict_and_speaks_in_the_users_words():
    titles = {"label_title": "y", "attribute_title": "place"}
    cases = [(np.eye(2), 5), (GOOD, 5), (np.eye(2), 4)]
    made = [claims.claim(evidence(BIASED, p, 500, seeds, **titles)) for p, seeds in cases]
    assert [claim.answer for claim in made] == [FOUND, NONE_FOUND, UNSETTLED]
    assert [claim.verdict for claim in made] == ["reproduced", "not reproduced", "inconclusive"]
    for claim in made:
        assert "“place” is correlated with “y”" in claim.measured
        assert not any("attribute" in text for text in map(str, dataclasses.astuple(claim)))


@pytest.mark.parametrize(
    ("twin", "no_gap", "widens"),
    [
        (GOOD, "reproduced", "reproduced"),
        # The opposed groups are just harder, with or without the bias.
        ([[0.9, 0.6], [0.6, 0.9]], "not reproduced", "inconclusive"),
    ],
)
def test_the_control_can_fail(twin, no_gap, widens):
    audited = evidence(BIASED, [[0.9, 0.6], [0.6, 0.9]], 500)
    rows = [audited.row(GAP), evidence(BIASED, twin, 500).row(GAP)]
    answer, *controls = claims.with_controls(claims.claim(audited), rows)
    assert answer.primary and answer.figure.startswith("+30.0 points")
    assert [claim.verdict for claim in controls] == [no_gap, widens]


@pytest.mark.parametrize(("tested", "seeds", "needed"), [(500, 3, 5), (10, 5, None)])
def test_an_open_gap_says_what_would_settle_it(tested, seeds, needed):
    audited = evidence(BIASED, [[0.9, 0.8], [0.8, 0.9]], tested, seeds)
    (answer,) = claims.with_controls(claims.claim(audited), audited.rows)
    assert answer.seeds_needed == needed and ("test data" in answer.remark) == (not needed)


def test_a_class_that_the_test_set_lacks_is_left_out():
    tested = [[900, 900], [900, 900], [0, 0]]
    measured = evidence([*BIASED, [500, 500]], np.full((3, 2), 0.9), tested)
    assert measured.untested.tolist() == [False, False, True]
    for metric in ("class_mean_accuracy", "train_weighted_accuracy", "worst_group_accuracy"):
        assert measured.row(metric).mean == pytest.approx(0.9)
    assert rules.verdict(measured).answer == NONE_FOUND


def test_many_images_of_few_subjects_settle_nothing():
    accuracy = [[0.9, 0.8], [0.8, 0.9]]
    assert rules.verdict(evidence(BIASED, accuracy, 400)).answer == FOUND
    by_subject = evidence(BIASED, accuracy, 400, units=np.arange(1600) // 20)
    assert "More test subjects" in rules.verdict(by_subject).reason
    assert by_subject.row(GAP).interval == pytest.approx(
        evidence(BIASED, accuracy, 20).row(GAP).interval
    )


@pytest.mark.parametrize("values", [1, 2])
def test_a_large_fall_from_validation_to_test_is_the_headline(values):
    train, test, val = (np.full((2, values), x) for x in (100, 0.43, 0.95))
    fallen = evidence(train, test, 100, val=val)
    assert rules.drop_to_test(fallen).startswith(
        "Accuracy falls from 95.0% on validation data to 43.0%"
    )
    assert rules.verdict(fallen).answer == UNSETTLED
    assert not rules.drop_to_test(evidence(train, test, 2, val=val))
    assert not rules.drop_to_test(evidence(train, val, 100, val=test))


def test_a_rare_watermark_opposes_the_classes_that_lack_it():
    signs = gaps.alignment(np.array([[960, 40, 0], [100, 0, 0], [500, 0, 0], [0, 0, 0]]))
    assert signs.tolist() == [[-1, 1, 0], [1, -1, 0], [1, -1, 0], [0, 0, 0]]


def test_the_gaps_interval_covers_the_truth():
    rng, truth = np.random.default_rng(0), np.array([[0.95, 0.7], [0.8, 0.9]])
    counts, signs = np.array([[200, 15], [25, 90]]), gaps.alignment(BIASED)
    sample = Sample.independent(counts)
    measured = [Subsets.of(signs, sample, rng.binomial(counts, truth)).gap() for _ in range(500)]
    assert 0.93 < np.mean([abs(gap.value - 0.175) < gap.above for gap in measured]) < 0.99


def test_cramers_v_is_bergsmas_and_ignores_empty_lines():
    # χ²/n = 0.16 and n = 20, so V² = (0.16 - 1/19) / (1 - 1/19).
    assert gaps.cramers_v(np.pad([[7, 3], [3, 7]], 1)) == pytest.approx((2.04 / 18) ** 0.5)
    assert gaps.cramers_v(50 * np.eye(3)) == pytest.approx(1)
    assert gaps.cramers_v(np.full((2, 2), 9)) == 0 and np.isnan(gaps.cramers_v(LUCKY[:, :1]))


def test_300_random_values_do_not_go_with_the_class_unless_one_is_crowded():
    tables = np.random.default_rng(0).multinomial(2000, np.ones(600) / 600, 40).reshape(-1, 2, 300)
    assert np.mean(list(map(gaps.cramers_v, tables))) < 0.06
    assert np.mean(list(map(rules.is_incidental, tables))) >= 0.9
    tables[:, :, 0] = 25, 0
    assert not any(map(rules.is_incidental, tables))


def test_of_very_many_groups_the_worst_are_named():
    accuracy = np.ones((4, 300))
    accuracy[2, 7] = 0
    measured = evidence(np.full((4, 300), 3), accuracy, 2)
    assert measured.worst_groups[0] == 607 and measured.row("accuracy/c607").mean == 0
    assert len(measured.rows) < 100
