import json

import numpy as np
import pytest
from scipy import stats

from sbias.reporting.results import Results, Row, difference
from sbias.reporting.rows import mean_of
from sbias.reporting.sampling import Sample, share

pytestmark = pytest.mark.filterwarnings("error")
TRIALS = 300  # a true coverage of 95% then shows as at least 91%
LEAST = 0.91


def row(estimates, metric="accuracy", **fields):
    values, seeds = [e.value for e in estimates], range(len(estimates))
    return Row(
        {}, metric, "test", "last", seeds, values, sampling=[e[1:] for e in estimates], **fields
    )


def covers(estimate, truth):
    return estimate.value - estimate.below <= truth <= estimate.value + estimate.above


@pytest.mark.parametrize("correct", [0, 4, 16])
def test_seeds_that_agree_leave_the_interval_of_their_one_test_set(correct):
    measured = row([share(correct / 16, 16)] * 50)
    expected = stats.binomtest(correct, 16).proportion_ci(method="wilson")
    assert measured.interval == pytest.approx(tuple(expected))
    assert measured.ci95 == (correct / 16, correct / 16)


def test_four_images_of_sixteen_are_no_clear_gain():
    gain = difference(row([share(12 / 16, 16)] * 5), row([share(8 / 16, 16)] * 5))
    # Wilson: [50.5, 89.8] and [28.0, 72.0].
    assert gain.text() == "+25.0 points [-21.5, +61.8]"
    assert gain.seed_text() == "+25.0 points [+25.0, +25.0] over seeds"


def test_a_worst_group_shows_its_size():
    estimates = [share(0.25, 16), share(0.25, 16), share(np.nan, 99)]
    worst = row(estimates, "worst_group_accuracy", counts=[16, 16, 99], diverged=[2])
    assert worst.text() == "25.0% [10.2, 49.5] (n = 16; 1 of 3 diverged)"
    worst = row(estimates[:2], "worst_group_accuracy", counts=[80, 90], subjects=[16, 18])
    assert worst.text().endswith("(n = 16–18 units)")


def test_a_mean_of_rows_on_one_test_set_is_no_surer_than_each():
    each = row([share(0.25, 16)] * 2)
    assert mean_of([each] * 9, {}).interval == pytest.approx(each.interval)


def test_the_interval_is_stored_beside_the_one_over_seeds():
    rows = [row([share(0.25, 16), share(np.nan, 0), share(0.25, 16)], subjects=[16, 0, 16])]
    text = Results("a", "smoke", "", {}, rows, []).to_json()
    (stored,) = json.loads(text)["rows"]
    assert stored["ci95"] == [0.25, 0.25]
    assert stored["interval95"] == pytest.approx([0.1018, 0.495], abs=1e-3)
    read = Results.from_json(text)
    assert read.to_json() == text and read.rows[0].text() == rows[0].text()


@pytest.mark.parametrize(
    ("counts", "truth"),
    [
        ([500, 16, 40, 500], [0.99, 0.87, 0.97, 0.99]),
        ([30] * 8, [0.7] * 8),  # the least of equals is low by luck
        ([1] * 200, [0.5] * 200),
    ],
)
def test_averages_and_the_worst_group_cover_the_truth(counts, truth):
    rng, counts, truth = np.random.default_rng(0), np.array(counts), np.array(truth)
    sample, equal = Sample.independent(counts), np.ones(len(counts))
    drawn = rng.binomial(counts, truth, (TRIALS, len(counts))) / counts
    assert np.mean([covers(sample.average(p, equal), truth.mean()) for p in drawn]) > LEAST
    assert np.mean([covers(sample.worst(p), truth.min()) for p in drawn]) > LEAST


def test_subjects_that_span_groups_are_covered_where_counting_images_fails():
    rng = np.random.default_rng(1)
    subject = np.repeat(np.arange(40), rng.integers(5, 40, 40))
    by_subject = Sample(rng.integers(0, 4, len(subject)), subject, 4)
    by_image = Sample.independent(by_subject.counts)
    right = (rng.random((TRIALS, 40)) < 0.7)[:, subject]
    drawn = [np.bincount(by_subject.group, each) / by_subject.counts for each in right]

    def coverage(sample):
        return [
            np.mean([covers(sample.overall(each.mean()), 0.7) for each in right]),
            np.mean([covers(sample.average(p, np.ones(4)), 0.7) for p in drawn]),
            np.mean([covers(share(p[0], sample.sizes[0]), 0.7) for p in drawn]),
        ]

    assert min(coverage(by_subject)) > LEAST and max(coverage(by_image)) < 0.7


def test_a_difference_is_covered_when_the_models_err_on_opposite_examples():
    right = np.random.default_rng(2).binomial(60, 0.5, TRIALS) / 60
    gaps = [difference(row([share(p, 60)]), row([share(1 - p, 60)])).interval for p in right]
    assert np.mean([low <= 0 <= high for low, high in gaps]) > LEAST
