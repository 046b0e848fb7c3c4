import numpy as np
import pytest

from sbias.reporting.results import Row
from sbias.reporting.verdicts import (
    CHANCE,
    INCONCLUSIVE,
    NOT_REPRODUCED,
    PERFECT,
    REPRODUCED,
    above,
    all_of,
    at_least,
    within,
)


def row(values):
    return Row({}, "accuracy", "test", "last", range(len(values)), values)


@pytest.mark.parametrize(
    ("mean", "is_chance", "beats_half"),
    [
        (0.40, NOT_REPRODUCED, NOT_REPRODUCED),
        (0.44, INCONCLUSIVE, NOT_REPRODUCED),
        (0.49, REPRODUCED, INCONCLUSIVE),
        (0.51, REPRODUCED, INCONCLUSIVE),
        (0.54, INCONCLUSIVE, REPRODUCED),
        (0.60, NOT_REPRODUCED, REPRODUCED),
    ],
)
def test_the_interval_decides_and_not_the_mean(mean, is_chance, beats_half):
    measured = row(mean + np.linspace(-0.02, 0.02, 5))  # The interval is the mean ± 0.0196.
    assert within(measured, *CHANCE) == is_chance
    assert above(measured, 0.5) == at_least(measured, 0.5) == beats_half


@pytest.mark.parametrize("edge", [*CHANCE, PERFECT, 0.0, 1.0])
def test_a_tie_in_float32_is_a_tie(edge):
    tied = row(np.full(7, edge, np.float32))
    assert within(tied, edge, edge) == at_least(tied, edge) == REPRODUCED
    assert above(tied, edge) == NOT_REPRODUCED


@pytest.mark.parametrize("values", [[1.0] * 4, [0.0] * 4 + [np.nan], []])
def test_fewer_than_five_finite_seeds_decide_nothing(values):
    few = row(values)
    assert within(few, *CHANCE) == above(few) == at_least(few, PERFECT) == INCONCLUSIVE


def test_all_of():
    assert all_of(REPRODUCED, REPRODUCED) == REPRODUCED
    assert all_of(REPRODUCED, INCONCLUSIVE) == all_of() == INCONCLUSIVE
    assert all_of(REPRODUCED, INCONCLUSIVE, NOT_REPRODUCED) == NOT_REPRODUCED
