"""Made-up rows that give each verdict. Depth and distance have theirs in their own files."""

import numpy as np
import pytest
from scipy import stats

from sbias.methods.registry import METHODS
from sbias.reporting.hypotheses import Above, Hypothesis, judge
from sbias.reporting.preconditions import NO_SHORTCUT, NOT_LEARNED, nothing_to_mitigate
from sbias.reporting.results import Row
from sbias.reporting.verdicts import INCONCLUSIVE, NOT_REPRODUCED, REPRODUCED
from sbias.studies.ours.few_labels import claims as few_labels
from sbias.studies.ours.irm_cmnist import claims as irm_cmnist
from sbias.studies.poster.cartpole import claims as cartpole
from sbias.studies.poster.cartpole_search import claims as cartpole_search
from sbias.studies.poster.episodes import SELECTIONS, Setting
from sbias.studies.thesis.bias_demo import claims as bias_demo
from sbias.studies.thesis.evo_heads import claims as evo_heads
from sbias.studies.thesis.lottery import claims as lottery
from sbias.studies.thesis.simplicity import claims as simplicity
from sbias.studies.thesis.simplicity.survival import Survival
from sbias.tools.compare import claims as compare

YES, NO, OPEN = REPRODUCED, NOT_REPRODUCED, INCONCLUSIVE
WOBBLE = np.array([-1, 1, 0, 1, -1])


def wide(mean, spread=0.1):
    """Five seeds whose interval is the mean ± 1.24 × spread."""
    return mean + spread * WOBBLE


def row(value, metric="accuracy", split="test", selection="last", **cell):
    return Row(cell, metric, split, selection, range(5), np.broadcast_to(value, 5))


def verdicts(claims):
    return {claim.id: claim.verdict for claim in claims}


@pytest.mark.parametrize(
    ("train", "test", "twin", "shortcut", "control"),
    [
        (1.0, 0.5, 0.98, YES, YES),
        (0.9, 0.5, 0.98, NO, YES),
        (1.0, 0.9, 0.9, NO, NO),
        (1.0, wide(0.6), 0.66, OPEN, OPEN),
        (wide(0.99, 0.01), 0.5, 0.9, OPEN, YES),
        (1.0, 0.5, 0.64, OPEN, YES),  # at chance, but the task is too hard for this CNN
    ],
)
def test_bias_demo(train, test, twin, shortcut, control):
    rows = [
        row(train, split="train", dataset="color_mnist", arm="biased"),
        row(test, dataset="color_mnist", arm="biased"),
        row(twin, dataset="color_mnist", arm="unbiased"),
    ]
    claims = bias_demo.claims(rows, {"color_mnist": "Color", "shape_mnist": "Not claimed"})
    assert verdicts(claims) == {"color_mnist_shortcut": shortcut, "color_mnist_control": control}


@pytest.mark.parametrize(
    ("plain", "peak", "control", "verdict"),
    [(0.5, 0.75, 0.6, YES), (0.7, 0.9, 0.7, NO), (wide(0.5), wide(0.75), wide(0.68), OPEN)],
)
def test_evo_heads(plain, peak, control, verdict):
    arms = ["evolution", *evo_heads.CONTROLS]
    rows = [
        row(plain, arm="erm"),
        *(row(peak, selection="oracle", arm=arm, k=10) for arm in arms),
        row(0.7, selection="val", arm="evolution", k=10),
        row(control, selection="val", arm="erm"),
        *(row(control, selection="val", arm=arm, k=10) for arm in arms[2:]),
    ]
    found = verdicts(evo_heads.claims(rows, arms, [10]))
    assert len(found) == 6 and set(found.values()) == {verdict}


@pytest.mark.parametrize(
    ("dataset", "ours", "rival", "goal", "controls"),
    [
        ("color_mnist", 0.99, 0.9, YES, YES),
        ("color_mnist", 0.95, 0.9, NO, YES),
        ("two_bin_mnist", 0.95, 0.96, YES, NO),
        ("two_bin_mnist", wide(0.9, 0.02), 0.89, OPEN, OPEN),
    ],
)
def test_few_labels(dataset, ours, rival, goal, controls):
    arms = {"distrust": ours, "val_only": 0.6, "both_sets": rival, "random_inputs": 0.5}
    rows = [row(value, dataset=dataset, arm=arm, labels=199) for arm, value in arms.items()]
    found = verdicts(few_labels.claims(rows, {dataset: "Digits"}, list(arms), 199))
    expected = {"beats_labels_alone": YES, "goal": goal, "controls": controls}
    assert found == {f"{dataset}_{name}": verdict for name, verdict in expected.items()}


@pytest.mark.parametrize(
    ("ours", "scrambled", "goal", "control"),
    [(0.95, 0.5, YES, YES), (0.88, 0.9, NO, NO), (wide(0.9, 0.02), 0.9, OPEN, OPEN)],
)
def test_spectral_distrust(ours, scrambled, goal, control):
    name = "jittered_shape_mnist"
    arms = {"spectrum": ours, "random_spectrum": scrambled, "val_only": 0.8, "unbiased": 0.98}
    rows = [
        row(value, dataset=name, arm=arm, labels=0 if arm == "unbiased" else 199)
        for arm, value in arms.items()
    ]
    found = few_labels.claims(rows, {name: "Digits"}, list(arms), 199)
    assert [(claim.verdict, claim.primary) for claim in found] == [(goal, True), (control, False)]


@pytest.mark.parametrize(("arm", "published"), [("erm", 0.171), ("irm", 0.669), ("grey", 0.73)])
@pytest.mark.parametrize(
    ("offset", "full_size", "verdict"),
    [
        (0.029, True, YES),
        (0.031, True, NO),
        (-0.031, True, NO),
        (wide(0, 0.03), True, OPEN),
        (0, False, OPEN),
    ],
)
def test_irm_cmnist(arm, published, offset, full_size, verdict):
    assert (
        irm_cmnist.claims([row(published + offset, arm=arm)], [arm], full_size)[0].verdict
        == verdict
    )


@pytest.mark.parametrize(
    ("peak", "epoch", "last", "control", "early", "beats"),
    [
        (0.8, 1, 0.5, 0.6, YES, YES),
        (0.8, 8, 0.5, 0.8, NO, NO),
        (0.8, 1, 0.8, 0.6, NO, YES),
        (0.52, 1, 0.5, 0.6, NO, NO),
        (wide(0.6), 1, 0.5, 0.6, OPEN, OPEN),
    ],
)
def test_lottery(peak, epoch, last, control, early, beats):
    depths = {"2/0.5": {"level": 2, "factor": 0.5}, "4/0.5": {"level": 4, "factor": 0.5}}
    rows = [row(control, selection=rule, dataset="d", arm="dense") for rule in ("val", "oracle")]
    rows += [row(0.5, dataset="d", arm="dense"), row(0.99, dataset="d", arm="unbiased", level=0)]
    for depth in depths.values():
        ticket = {"dataset": "d", "arm": "ticket", **depth}
        rows += [row(last, **ticket), row(epoch, "epoch", "val", "val", **ticket)]
        rows += [row(peak, selection="val", **ticket), row(1.0, selection="oracle", **ticket)]
        for arm in set(lottery.CONTROLS) - {"dense"}:
            rules = ("val", "oracle", "last")
            rows += [row(control, selection=rule, **ticket | {"arm": arm}) for rule in rules]
    found = verdicts(lottery.Peaks(rows, depths, epochs=10).claims({"d": "Digits"}))
    primary = {"d_peak": early, "learns_shape_first": beats}
    assert found == primary | {f"d_beats_{arm}": beats for arm in lottery.CONTROLS}


@pytest.mark.parametrize(
    ("biased", "unbiased", "at_least", "more"),
    [(7, 5, YES, YES), (5, 5, YES, NO), (4, 5, NO, NO), (wide(5, 1), 5, OPEN, OPEN)],
)
def test_simplicity(biased, unbiased, at_least, more):
    assert simplicity_verdicts(biased, unbiased) == [at_least, more]


def simplicity_verdicts(*levels, cut_short=((), ()), control=0.99):
    twins = [
        Survival(row(s, "simplicity", dataset="color_mnist", scope="layer"), seeds)
        for s, seeds in zip(levels, cut_short, strict=True)
    ]
    rows = [row(control, dataset="color_mnist", arm="unbiased", level=0)]
    return [claim.verdict for claim in judge(simplicity.hypotheses(rows, twins, "Color"))]


def test_simplicity_is_not_judged_on_a_task_that_is_not_learned():
    assert simplicity_verdicts(7, 5, control=0.6) == [OPEN, OPEN]


@pytest.mark.parametrize(
    ("biased", "unbiased", "cut_short", "expected"),
    [
        (10, 10, ((0,), (0,)), [OPEN, OPEN]),
        (10, 5, ((0,), ()), [YES, YES]),
        (5, 10, ((), (0,)), [NO, NO]),
        (4, 5, ((0,), ()), [OPEN, OPEN]),
    ],
)
def test_a_lower_bound_of_simplicity_can_only_win(biased, unbiased, cut_short, expected):
    assert simplicity_verdicts(biased, unbiased, cut_short=cut_short) == expected


@pytest.mark.parametrize(
    ("good", "poor", "mitigated", "follows", "verdict", "helps"),
    [
        (195, 30, 195, 0.9, YES, YES),
        (195, 30, 30, 0.9, YES, NO),
        (150, 150, 150, 0.5, NO, OPEN),
        (wide(180, 10), wide(100, 90), wide(180, 10), wide(0.55), OPEN, OPEN),
    ],
)
def test_cartpole(good, poor, mitigated, follows, verdict, helps):
    returns = {
        ("unbiased", "random", "all"): good,
        ("biased", "biased", "all"): good,
        ("biased", "random", "all"): poor,
        ("biased", "absent", "all"): poor,
        ("biased", "random", "unbiased_subset"): mitigated,
        ("biased", "random", "random_head"): poor,
        ("biased", "random", "biased_subset"): poor,
        ("diversity", "random", "all"): mitigated,
        ("diversity", "random", "unbiased_subset"): mitigated,
        ("unbiased_checkpoint", "random", "all"): mitigated,
    }
    rows = []
    for rule in SELECTIONS:
        for (arm, dot, heads), value in returns.items():
            rows.append(row(value, "return", "test", rule, arm=arm, dot=dot, heads=heads))
        cell = {"arm": "biased", "dot": "random", "heads": "all"}
        rows.append(row(follows, "follow_rate", "test", rule, **cell))
    found = verdicts(cartpole.claims(rows, [arm for arm, *_ in returns], selects=True))
    mitigations = {id for id in found if "helps" in id or "recover" in id}
    assert len(found) == 12 and {found[id] for id in found.keys() - mitigations} == {verdict}
    assert {found[id] for id in mitigations} == {helps}


def test_the_search_picks_the_largest_shortfall_among_settings_that_learn():
    centre = Setting(0.02, 3.5, 0.98, 8)
    returns = {0: (185, 9), 0.02: (200, 90), 0.1: (200, 50), 1: (200, 200)}  # unbiased, biased
    settings = {f"contrast {c}": centre._replace(motion_contrast=c) for c in returns}
    weights = {f"λ = {w}": centre._replace(diversity_weight=w) for w in (0, 0.1, 1)}
    rows = []
    for setting in {*settings.values(), *weights.values()}:
        unbiased, biased = returns[setting.motion_contrast]
        for arm, dot, own, random in (
            ("unbiased", "random", unbiased, unbiased),
            ("biased", "biased", 200, biased + 10 * setting.diversity_weight),
        ):
            cell = cartpole_search.cell_of(arm, setting)
            rows.append(row(own, "return", "test", "val", dot=dot, heads="all", **cell))
            rows.append(row(random, "curve_return", "val", **cell))
    choice = cartpole_search.choice(rows, settings, weights)
    assert "3 of 4 settings qualify, and the winner is contrast 0.1." in choice
    assert choice.endswith("λ = 1.")


@pytest.mark.parametrize(
    ("datasets", "ending"),
    [
        (["two_bin_mnist"], "accuracy on Two-bin MNIST at correlation 1."),
        (["two_bin_mnist", "color_mnist"], "accuracy in all 2 conditions."),
        (["own"], "accuracy."),
    ],
)
def test_a_comparison_names_its_condition_lest_it_pass_for_a_repeat(datasets, ending):
    rows = [
        row(value, metric, split, "val", dataset=name, correlation=1.0, arm=arm)
        for name in datasets
        for arm, value in {"erm": 0.5, "dfr": 0.9}.items()
        for metric, split in (("worst_group_accuracy", "test"), ("accuracy", "val"))
    ]
    (claim,) = compare.claims(rows, {arm: METHODS[arm] for arm in ("erm", "dfr")}, [])
    assert claim.verdict == YES and claim.statement.endswith(ending)


@pytest.mark.parametrize(
    ("erm", "verdict", "ending"),
    [
        ({"color_mnist": 0.9}, OPEN, "on Color MNIST at correlation 1."),
        ({"color_mnist": 0.9, "two_bin_mnist": 0.5}, YES, "on Two-bin MNIST at correlation 1."),
        ({"own": 0.9}, YES, "accuracy."),
    ],
)
def test_a_comparison_on_our_data_is_judged_only_where_erm_fails(erm, verdict, ending):
    rows = [
        row(value, metric, split, "val", dataset=name, correlation=1.0, arm=arm)
        for name in erm
        for arm, value in {"erm": erm[name], "dfr": 0.99}.items()
        for metric, split in (("worst_group_accuracy", "test"), ("accuracy", "val"))
    ]
    (claim,) = compare.claims(rows, {arm: METHODS[arm] for arm in ("erm", "dfr")}, [])
    assert claim.verdict == verdict and claim.statement.endswith(ending)


@pytest.mark.parametrize(
    ("erm", "control", "reason"),
    [
        (0.5, 0.65, ""),
        (0.85, None, ""),
        (0.3, 0.64, NOT_LEARNED),
        (0.81, 0.95, NO_SHORTCUT),
        (0.86, None, NO_SHORTCUT),
    ],
)
def test_a_mitigation_needs_a_learnable_task_and_a_shortcut(erm, control, reason):
    assert nothing_to_mitigate(erm, control).partition(":")[0] == reason


def test_mitigations_are_not_judged_where_erm_does_well():
    rows = [row(0.9, selection=rule, arm="erm") for rule in ("last", "val")]
    rows += [row(0.99, selection=rule, arm="evolution", k=10) for rule in ("val", "oracle")]
    found = evo_heads.claims(rows, ["erm", "evolution"], [10])[1:]
    arms = {"distrust": 0.99, "val_only": 0.6, "erm": 0.9}
    rows = [
        row(value, dataset="color_mnist", arm=arm, labels=0 if arm == "erm" else 199)
        for arm, value in arms.items()
    ]
    found += few_labels.claims(rows, {"color_mnist": "Digits"}, list(arms), 199)
    assert len(found) == 5
    assert all(c.verdict == OPEN and c.remark.startswith(NO_SHORTCUT) for c in found)


@pytest.mark.parametrize("primary", [True, False])
def test_a_second_look_halves_the_risk_of_error(primary):
    gain = row(wide(0.14), "accuracy_difference")
    assert 0.025 < stats.ttest_1samp(gain.values, 0).pvalue < 0.05
    claim = Hypothesis("gain", "It helps.", "", "", Above(gain, by=0.05), primary=primary)
    assert [judge([claim], looks)[0].verdict for looks in (1, 2)] == [YES, OPEN]
