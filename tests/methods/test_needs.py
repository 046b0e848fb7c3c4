"""What a method is given, when it declines, and how its trials are chosen."""

import collections

import numpy as np
import pytest

from sbias.errors import UserError
from sbias.methods.needs import Method, Need
from sbias.methods.tunable import Tunable
from sbias.methods.tuning.standardised import standardised
from sbias.methods.tuning.supplies import Supplies
from sbias.methods.tuning.trials import grid, paired
from tests.methods.linear import BIASED, ON_PIXELS, POOL, Flatten, problem, run, split


@pytest.mark.parametrize(
    ("rule", "scores"),
    [
        ("accuracy", [0.8, 0.6]),
        ("group_mean_accuracy", [0.5, 0.75]),
        ("worst_group_accuracy", [0, 0.5]),
    ],
)
def test_selection_rules_skip_empty_groups(rule, scores):
    metrics = {"val_correct": np.array([[8, 0, 0], [4, 0, 2]]), "val_count": np.array([8, 0, 2])}
    np.testing.assert_allclose(run(Tunable(Flatten(), rule=rule).val_scores, metrics), scores)


@pytest.mark.parametrize("spare", [None, split([[5, 5]] * 3, 100)])
@pytest.mark.parametrize("method", ON_PIXELS.values(), ids=ON_PIXELS)
def test_no_method_is_given_the_examples_that_select_or_test_it(method, spare):
    whole = problem(val=[[5, 4], [3, 4], [4, 7]]).data
    data, knobs = method.supply(Supplies(whole, POOL, 0, spare))
    given = [knobs[name] for name in ("unbiased", "unlabelled") if name in knobs]
    assert len(given) == method.trains_on_validation + (Need.UNLABELLED in method.needs)
    assert set(data.val.row) <= set(whole.val.row)
    assert data.val.size >= (whole.val.size // 2 if given else whole.val.size)
    for examples in given:
        assert examples.size and not set(examples.row) & {*data.val.row, *whole.test.row}
    assert "unlabelled" not in knobs or not knobs["unlabelled"].label.any()


def test_halves_divide_every_group_and_differ_by_seed():
    data = problem(val=[[5, 4], [3, 4], [4, 7]]).data
    cuts = [Supplies(data, POOL, seed).validation_halves(by_class=False) for seed in (0, 1)]
    first, second = (np.bincount(data.group(half)) for half in cuts[0])
    assert abs(first - second).max() == 1 and list(first + second) == [5, 4, 3, 4, 4, 7]
    assert set(cuts[0][0].row) != set(cuts[1][0].row)


_MINORITY = ("group_balanced", "group_dro", "lff", "afr", "leace")
_GROUPS = ("group_balanced", "group_dro", "irm", "vrex", "leace", "distrust")
_HALVING = ("dfr", "distrust", "divdis", "validation_only", "both_sets", "evolution")


@pytest.mark.parametrize(
    ("task", "reasons"),
    [
        (problem(BIASED[:2]), {}),
        (problem(), {"evolution": "the data have 3"}),
        (problem([[9, 0], [2, 9]]), {}),
        (
            problem([[9, 0], [0, 9]]),
            dict.fromkeys(_MINORITY, "no minority")
            | dict.fromkeys(("irm", "vrex"), "one environment")
            | {"jtt": "no errors"},
        ),
        (problem([[9], [9]]), dict.fromkeys(_GROUPS, "no attribute")),
        (
            problem(BIASED[:2], val=[[4, 0], [0, 4]]),
            dict.fromkeys((*_HALVING, "vit_head_selection"), "not unbiased"),
        ),
        (problem(BIASED[:2], val=[[0, 1], [3, 3]]), dict.fromkeys(_HALVING, "two of each class")),
        (problem(BIASED[:2], epochs=1), {"jtt": "2 epochs"}),
        (problem(BIASED[:2], size=(28, 29)), {"vit_head_selection": "28×29"}),
        (problem(BIASED[:2], size=(64, 64)), {"leace": "too large"}),
        (
            problem(BIASED[:2], size=())._replace(frozen=True),
            {"vit_head_selection": "reads pixels"},
        ),
        (problem([[30, 3], [1, 3]]), {"afr": "5 training examples"}),
        (
            problem([[9], [9]])._replace(has_environments=True),
            dict.fromkeys(set(_GROUPS) - {"irm", "vrex"}, "no attribute"),
        ),
    ],
)
def test_a_method_that_cannot_work_says_why(task, reasons):
    found = {
        name: reason for name, method in ON_PIXELS.items() if (reason := method.obstacle(task))
    }
    assert set(found) == set(reasons)
    assert all(words in found[name] for name, words in reasons.items())


def test_a_grid_has_every_combination_and_soon_varies_each_knob():
    settings = grid(a=(5, 1, 3), b=(0, 9, 7))
    assert len({tuple(each.values()) for each in settings}) == len(settings) == 9
    assert settings[:3] == [{"a": 5, "b": 0}, {"a": 1, "b": 9}, {"a": 3, "b": 7}]


@pytest.mark.parametrize("own", [1, 2, 3, 4, 9])
def test_trials_share_rates_and_decays_and_spread_a_methods_own_settings(own):
    shared, settings = grid(rate_factor=(1, 3, 9), added_decay=(0, 1)), grid(a=range(own))
    whole = paired(settings, shared, 1000)
    assert len({tuple(each.items()) for each in whole}) == len(whole) == 6 * own
    for count in range(1, len(whole)):
        trials = paired(settings, shared, count)
        assert trials == whole[:count]
        assert trials[-1].items() > shared[(count - 1) % 6].items()
    uses = collections.Counter(trial["a"] for trial in whole[:12])
    assert len(uses) == own and max(uses.values()) - min(uses.values()) <= 1


@pytest.mark.parametrize(
    "change",
    [{"learner": dict}, {"needs": ["labels"]}, {"settings": {"a": 1}}, {"settings": [{"a": "b"}]}],
)
def test_a_malformed_method_is_refused(change):
    with pytest.raises(UserError, match=f"The {next(iter(change))} of the method 'mine'"):
        Method("mine", **{"learner": Tunable} | change)


def test_features_are_centred_between_the_training_classes_and_keep_their_proportions():
    data, pool = problem().data, POOL.reshape(len(POOL), -1) // np.arange(1, 17)
    raw, found = (each.images(pool, data.train) for each in (data, standardised(data, pool)))
    centres = [found[data.train.label == label].mean(0) for label in range(3)]
    np.testing.assert_allclose(np.mean(centres, 0), 0, atol=1e-6)
    assert np.mean(found**2) == pytest.approx(1)
    assert np.ptp(found.std(0) / raw.std(0)) < 1e-5
    pool[data.val.row], pool[data.test.row] = 0, 0
    np.testing.assert_array_equal(standardised(data, pool).images(pool, data.train), found)


def test_guesses_that_are_no_classes_are_refused():
    given = Supplies(problem().data, POOL, 0)
    for guesses in (np.zeros(3, int), np.full(given.data.train.size, 3)):
        with pytest.raises(UserError, match="76 integers from 0 to 2"):
            given.inferred(guesses)
