import dataclasses
import itertools

import numpy as np
import pytest
from scipy import stats

from sbias.errors import UserError
from sbias.reporting import verdicts
from sbias.reporting.hypotheses import SOURCE, Above, Hypothesis, Within, all_of, judge, most_of
from sbias.reporting.results import Results, Row
from sbias.reporting.verdicts import INCONCLUSIVE, NOT_REPRODUCED, REPRODUCED


def gain(mean, spread=0.01, seeds=5, shared=0.0):
    """With exactly this mean and standard deviation."""
    values = mean + spread * stats.zscore(np.arange(seeds), ddof=1)
    sampling = [(shared, shared)] * seeds if shared else None
    return Row({}, "accuracy_difference", "test", "last", range(seeds), values, sampling=sampling)


def stated(condition, primary=True, **fields):
    return Hypothesis("id", "It helps.", "", "Above 0.", condition, primary=primary, **fields)


def judged(condition, **fields):
    return judge([stated(condition, **fields)])[0]


@pytest.mark.parametrize(
    ("mean", "spread", "verdict", "remark"),
    [
        (0.03, 0.01, REPRODUCED, ""),  # an interval is the mean ± 1.24 spreads
        (0.03, 0.03, INCONCLUSIVE, "About"),
        (0.015, 0.01, INCONCLUSIVE, "About"),  # above 0, but perhaps too small
        (0.01, 0.005, NOT_REPRODUCED, "There is an effect, but it falls short of +2.0 points"),
        (0.0, 0.01, NOT_REPRODUCED, "Any effect falls short of +2.0 points"),
        (-0.03, 0.01, NOT_REPRODUCED, ""),
    ],
)
def test_an_effect_must_be_clear_and_large_enough(mean, spread, verdict, remark):
    claim = judged(Above(gain(mean, spread), by=0.02))
    assert (claim.verdict, claim.smallest_effect) == (verdict, "+2.0 points")
    assert claim.remark.startswith(remark) and bool(claim.remark) == bool(remark)


def test_primary_claims_are_rejected_just_as_by_holms_adjusted_p_values():
    random, seen = np.random.default_rng(0), set()
    for _ in range(40):
        rows = [gain(mean) for mean in random.uniform(0.011, 0.02, 3)]
        p = np.array([stats.ttest_1samp(row.values, 0).pvalue for row in rows])
        adjusted = np.maximum.accumulate(np.sort(p) * [3, 2, 1])[p.argsort().argsort()]
        family = [stated(Above(row, by=1e-3)) for row in rows]
        *claims, other = judge([*family, stated(Above(gain(0.0125)), primary=False)])
        assert [claim.verdict == REPRODUCED for claim in claims] == list(adjusted < 0.05)
        assert other.verdict == REPRODUCED  # p = 0.049
        seen.add(sum(adjusted < 0.05))
    assert seen == {0, 1, 2, 3}


def test_a_claim_prints_the_interval_that_decided_it():
    row = gain(0.1, shared=0.02)
    claim = judge([stated(Above(row, by=0.02))] * 2)[0]
    over_seeds = stats.t.ppf(1 - 0.025 / 2, 4) * stats.sem(row.values)
    reach = 100 * np.hypot(over_seeds, 0.02 * stats.norm.ppf(1 - 0.025 / 2) / stats.norm.ppf(0.975))
    assert claim.figure == claim.measured == f"+10.0 points [+{10 - reach:.1f}, +{10 + reach:.1f}]"
    assert "97.5%" in claim.rule


def test_nothing_is_reproduced_that_the_rule_over_seeds_would_not_reproduce():
    for mean, spread, shared in itertools.product(np.arange(-3, 9) / 100, (0, 0.02), (0, 0.02)):
        row = gain(mean, spread, shared=shared)
        effect, level = judge([stated(Above(row, by=0.02)), stated(Within(row, 0, 0.05))])
        assert effect.verdict != REPRODUCED or verdicts.above(row) == REPRODUCED
        assert effect.verdict != NOT_REPRODUCED or row.ci95[1] < 0.02
        assert level.verdict in (INCONCLUSIVE, verdicts.within(row, 0, 0.05))


@pytest.mark.parametrize(("spread", "seeds", "shared"), [(0.05, 5, 0), (0.05, 3, 0.02), (0, 2, 0)])
def test_the_seeds_named_are_the_fewest_that_settle_it(spread, seeds, shared):
    def claim(seeds):
        return judged(Above(gain(0.03, spread, seeds, shared), by=0.02))

    needed = claim(seeds).seeds_needed
    assert f"About {needed} seeds" in claim(seeds).remark
    assert (claim(needed - 1).verdict, claim(needed).verdict) == (INCONCLUSIVE, REPRODUCED)


def test_more_seeds_do_not_shrink_the_error_of_the_test_set():
    claim = judged(Above(gain(0.03, shared=0.04), by=0.02))
    assert (claim.verdict, claim.seeds_needed) == (INCONCLUSIVE, None)
    assert "more test data" in claim.remark


def test_parts_combine_and_an_obstacle_leaves_no_verdict():
    yes, no, open_ = (Above(gain(mean), by=0.001) for mean in (0.1, -0.1, 0.005))
    assert [all_of(yes, p).verdict() for p in (yes, no, open_)] == [
        most_of(yes, no, p).verdict() for p in (yes, no, open_)
    ]
    assert [all_of(yes, p).verdict() for p in (yes, no, open_)] == [
        REPRODUCED,
        NOT_REPRODUCED,
        INCONCLUSIVE,
    ]
    assert most_of(yes, no).verdict() == NOT_REPRODUCED
    claim = judged(yes, obstacle="It has not fitted.")
    assert (claim.verdict, claim.remark) == (INCONCLUSIVE, "It has not fitted.")


def test_a_primary_effect_needs_its_smallest_size():
    with pytest.raises(UserError, match="smallest effect"):
        stated(Above(gain(0.1)))


def test_no_interval_leaves_what_accuracies_can_be():
    row = Row({}, "accuracy", "test", "last", [0, 1], [0.1, 0.9])
    assert row.ci95 == row.interval_at(0.01) == (0, 1)
    assert dataclasses.replace(row, metric="accuracy_difference").ci95 == (-1, 1)


def test_no_interval_reaches_before_the_first_epoch():
    row = Row({}, "epoch", "val", "val", [0, 1], [0.1, 0.9])
    assert row.ci95 == pytest.approx((0, 0.5 + 0.4 * stats.t.ppf(0.975, 1)))


def test_claims_and_provenance_survive_the_file():
    claims = judge([stated(Above(gain(0.03, 0.05), by=0.02), origin=SOURCE, control="plain")])
    results = Results("e", "quick", "", {}, [], claims, commit="abc", config={"seeds": [0]})
    assert claims[0].seeds_needed and Results.from_json(results.to_json()) == results
