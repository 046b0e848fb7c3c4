"""No method is fitted and scored on examples of one subject, or on copies of one image."""

import dataclasses

import jax
import numpy as np
import pytest
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.neighbors import NearestCentroid

from sbias.methods import distrust, weak_groups, xrm
from sbias.methods.registry import METHODS
from sbias.methods.tuning import cuts
from sbias.methods.tuning.supplies import Supplies
from tests.methods.linear import POOL, problem, run

UNITS = np.arange(len(POOL)) // 4  # most of them span groups
TASK = problem([[40, 8], [8, 40]], val=np.full((2, 2), 16))
GIVEN = Supplies(TASK.data, POOL, 0, units=UNITS)


def uneven(draw):
    """Sets and units of any size. A tenth of the examples are in another set than their unit."""
    random = np.random.default_rng(draw)
    count = random.integers(2, 80)
    units = np.repeat(np.arange(count), random.geometric(0.4, count))
    sets = random.choice(4, count, p=[0.5, 0.3, 0.15, 0.05])[units]
    return np.where(
        random.random(len(units)) < 0.1, random.integers(4, size=len(units)), sets
    ), units


@pytest.mark.parametrize("n", [2, 5])
def test_a_cut_divides_no_unit_and_has_one_size_for_all_seeds(n):
    for sets, units in map(uneven, range(100)):
        parts = [cuts.one_in(n, sets, units, seed) for seed in range(3)]
        for taken, rest in parts:
            assert sorted([*taken, *rest]) == list(range(len(sets))) and len(taken) and len(rest)
            assert not set(units[taken]) & set(units[rest])
        assert len({len(taken) for taken, _ in parts}) == 1
        off = np.bincount(sets[parts[0][0]], minlength=4) - np.bincount(sets, minlength=4) / n
        assert abs(off).max() <= np.bincount(units).max()


def test_a_group_of_two_units_is_in_both_halves_and_seeds_swap_them():
    units = np.repeat(np.arange(8), [9, 2, 3, 3, 1, 7, 1, 1])
    halves = [cuts.one_in(2, units // 2, units, seed) for seed in range(8)]
    assert all(set(units[half] // 2) == {0, 1, 2, 3} for pair in halves for half in pair)
    assert len({frozenset(units[taken]) for taken, _ in halves}) > 2


def test_independent_examples_are_cut_as_in_published_runs_and_one_pair_moves_few():
    sets, units = np.arange(200) % 4, np.arange(200)
    order = np.random.RandomState([3, 7]).permutation(200)
    order = order[np.argsort(sets[order], kind="stable")]
    for independent in (None, units):
        taken, rest = cuts.one_in(2, sets, independent, 3)
        assert (list(taken), list(rest)) == (list(order[::2]), list(order[1::2]))
    units[order[1]] = units[order[0]]
    assert len(set(cuts.one_in(2, sets, units, 3)[0]) ^ set(order[::2])) == 2


@pytest.mark.parametrize("by_class", [False, True])
@pytest.mark.parametrize("name", [n for n, m in METHODS.items() if m.halves_validation(False)])
def test_no_unit_both_trains_and_selects(name, by_class):
    data, knobs = METHODS[name].supply(GIVEN, by_class)
    lent = knobs.get("unbiased") or knobs["unlabelled"]
    assert not set(UNITS[lent.row]) & set(UNITS[data.val.row])
    assert lent.size + data.val.size == 64 and abs(lent.size - 32) <= 8


def test_afr_refits_on_units_that_it_never_trained_on():
    _, knobs = METHODS["afr"].supply(GIVEN)
    held, rest = knobs["held_out"], knobs["not_held_out"]
    assert not set(UNITS[held.row]) & set(UNITS[rest.row]) and 16 <= held.size <= 24


@pytest.mark.parametrize(("name", "size"), [("dfr", 100), ("afr", 25)])
def test_too_few_units_are_an_obstacle_however_many_images_they_have(name, size):
    task = TASK._replace(units=np.arange(len(POOL)) // size)
    assert "different subjects" in METHODS[name].obstacle(task) and not METHODS[name].obstacle(TASK)


def test_xrms_twins_cannot_recognise_each_others_subjects():
    """Only a subject's identity tells its label, so a twin that never saw it must guess."""
    units = np.arange(400) // 10
    x = np.eye(40, dtype=np.float32)[units]
    twins = xrm.train_twins(x, units % 2, 2, 1.0, 0, steps=3, units=units)
    trained_on = twins.kernels.any(-1)
    assert (trained_on.sum(0) == 1).all() and list(trained_on.sum(1)) == [20, 20]


def test_xrm_is_handed_the_units():
    alone = dataclasses.replace(GIVEN, units=None)
    assert (xrm.guess_attributes(GIVEN)[0] != xrm.guess_attributes(alone)[0]).any()


def test_weak_guesses_come_from_means_that_never_saw_the_unit():
    train, units = TASK.data.train, np.minimum(np.arange(len(POOL)), 30 + UNITS)  # 40 are single
    random = np.random.default_rng(0)
    x = random.normal(size=(len(POOL), 30))[units] + 0.1 * random.normal(size=(len(POOL), 30))
    guesses, _ = weak_groups.guess_attributes(lambda examples: x[examples.row], TASK.data, units)
    expected = cross_val_predict(
        NearestCentroid(), x[train.row], train.label, groups=units[train.row], cv=LeaveOneGroupOut()
    )
    np.testing.assert_array_equal(guesses, expected)
    assert (guesses != weak_groups.guess_attributes(lambda e: x[e.row], TASK.data)[0]).any()


def test_copies_do_not_make_distrust_erase_innocent_inputs():
    data, random = TASK.data, np.random.default_rng(0)
    copies = data.val.take(np.repeat(np.arange(64), 8))
    x = random.normal(size=(len(POOL), 300))[copies.row]

    @jax.vmap
    def erased(counted):
        return (distrust.p_values(x, distrust.group_members(data, copies, counted)) < 0.05).mean()

    knob = distrust.independent(data, copies, np.arange(len(POOL)))["independent"]
    by_unit, by_image = run(erased, np.stack([knob, np.ones_like(knob)]))
    assert by_unit < 0.1 and by_image > 0.5
    assert "independent" in METHODS["distrust"].supply(GIVEN)[1]
