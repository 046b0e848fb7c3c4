"""The experiment runs on made-up flip rates here. test_contract.py trains its smoke preset."""

import math
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, stats

from sbias import runner, settings
from sbias.errors import UserError
from sbias.reporting.results import find, select
from sbias.studies.ours.architecture import search
from sbias.studies.ours.architecture.effects import TERMS, censored_regression, effects, varied
from sbias.studies.ours.architecture.networks import DEFAULT, every_network, mutations
from sbias.studies.ours.architecture.resistance import Resistance, finer, next_alpha, resistance
from sbias.studies.ours.architecture.trials import Trials
from sbias.training.checkpoints import Record
from sbias.training.jobs import Outcome

CONFIG = settings.load_config("architecture:paper")
SPACE = every_network(CONFIG.space.to_dict())


def flip_rate(alpha, log2_crossing):
    """Linear in log α between any two neighbours that enclose the crossing."""
    return float(np.clip(0.5 + (math.log2(alpha) - log2_crossing) / 4, 0, 1))


@pytest.mark.parametrize("truth", [-12, -8.7, -6.5, -4, -2.2, -0.1, 0.5])
def test_bisection_finds_the_crossing_in_three_runs_or_censors_it(truth):
    flips = {}
    while alpha := next_alpha(CONFIG.alphas, flips):
        flips[alpha] = flip_rate(alpha, truth)
    bounded = np.clip(truth, math.log2(min(CONFIG.alphas)), 0)
    assert len(flips) == 3
    assert resistance(flips) == (pytest.approx(bounded), np.sign(truth - bounded))


@pytest.mark.parametrize("truth", [-7.7, -3.1, -0.9])
def test_the_finer_alphas_place_a_jump_within_a_quarter_of_a_doubling(truth):
    flips = {}
    while alpha := next_alpha(finer(CONFIG.alphas), flips):
        flips[alpha] = float(alpha > 2**truth)
    assert len(flips) <= 5 and resistance(flips) == (pytest.approx(truth, abs=0.25), 0)


def simulated(rng, size=100):
    design = np.column_stack([np.ones(size), rng.integers(0, 2, size), rng.normal(size=size)])
    latent = design @ [-1.0, 1.5, 0.5] + rng.normal(size=size)
    y = np.clip(latent, -2, 0.3)
    return design, y, np.sign(latent - y)


def test_the_censored_regression_maximises_tobins_likelihood():
    design, y, censored = simulated(np.random.default_rng(0))

    def loss(parameters):
        normal = stats.norm(design @ parameters[:3], np.exp(parameters[3]))
        return -np.choose(
            1 + np.int8(censored), [normal.logcdf(y), normal.logpdf(y), normal.logsf(y)]
        ).sum()

    expected = optimize.minimize(loss, np.zeros(4)).x[:3]
    np.testing.assert_allclose(censored_regression(design, y, censored)[0], expected, atol=1e-4)


def test_its_intervals_cover_an_effect_that_least_squares_shrinks():
    samples = [simulated(np.random.default_rng(seed)) for seed in range(200)]
    values, margins = np.array([censored_regression(*each) for each in samples])[:, :, 1].T
    assert 0.93 <= (abs(values - 1.5) <= margins).mean() <= 0.99
    assert np.mean([np.linalg.lstsq(design, y)[0][1] for design, y, _ in samples]) < 1.1


def test_an_effect_is_left_out_if_its_level_is_never_tried_or_always_censored():
    rng, networks = np.random.default_rng(0), [net for net in SPACE if net.family == "cnn"]
    found = [
        Resistance(0.0, 1) if net.norm == "batch" else Resistance(rng.normal(-net.depth, 0.1), 0)
        for net in networks
    ]
    fitted = effects(networks, found)
    assert not {"ViT", "Batch norm"} & fitted.keys()
    assert fitted["One more layer"].value == pytest.approx(-1, abs=0.02)
    one_patch = [net for net in SPACE if net.family == "cnn" or net.patch == 14]
    assert set(TERMS) - set(varied(one_patch)) == {"ViT: twice the patch side"}
    assert effects(networks[:3], found[:3]) == effects([], []) == {}


def test_the_default_is_the_cnn_of_the_other_studies_and_names_are_distinct():
    task = runner.load_study(settings.load_config("bias_demo:smoke")).task
    assert DEFAULT.build(2, (28, 28)) == task.cnn()
    assert len({network.name for network in SPACE}) == len(SPACE) == 504


def test_a_mutation_changes_one_factor():
    by_factor = mutations(DEFAULT, SPACE)
    assert sorted(map(len, by_factor)) == [1, 1, 2, 2, 2, 3, 6]
    assert {(net.family, net.depth, net.width) for net in by_factor[-1]} == {("vit", 3, 16)}


def test_evolution_spends_its_budget_on_new_networks_even_if_that_is_all_of_them():
    small = [net for net in SPACE if net.width == 4 and net.depth == 1]
    scores = search.evolve(small, {small[0]: search.FAILED}, lambda n: search.FAILED, len(small), 0)
    assert scores.keys() == set(small) and search.winner(scores) is None


@pytest.fixture(scope="module")
def study():
    return runner.load_study(CONFIG)


def made_up(study, log2_crossing, accuracy=lambda network, alpha: 1.0):
    """Each seed's outcomes, if networks had these resistances and accuracies."""
    named = {network.name: network for network in SPACE}

    def outcome(job):
        network, name, alpha = named[job.cell["network"]], job.cell["dataset"], job.cell["alpha"]
        flips = flip_rate(alpha, log2_crossing(network, name)) if alpha else 0.0
        last = {f"{split}_count": np.float64(1) for split in ("train", "test")}
        last |= {f"{s}_correct": np.float64(accuracy(network, alpha)) for s in ("train", "test")}
        return Outcome(job, Record({}, last | {"test_flips": np.float64(flips)}, {}, 1, 0), Path())

    found = {}
    for seed in study.config.seeds:
        trials = Trials(study.task, study._protocol, lambda jobs: list(map(outcome, jobs)), seed)
        trials.experiment()
        found[seed] = list(trials.outcomes.values())
    return found


def findings_of(study, by_seed):
    return study.findings([run for runs in by_seed.values() for run in runs])


@pytest.mark.parametrize(("sign", "transfers"), [(1, "reproduced"), (-1, "not reproduced")])
def test_a_planted_effect_is_measured_and_transfers_only_if_the_third_bias_shares_it(
    study, sign, transfers
):
    def truth(network, name):
        gain = 3 * (network.downsample == "max_pool") * (sign if name == "texture_mnist" else 1)
        return -4.5 + gain + 0.01 * (sum(network.name.encode()) % 7)

    by_seed = made_up(study, truth, lambda network, _: 0.9 if network.depth == 1 else 1.0)
    found = findings_of(study, by_seed)
    verdicts = {claim.id: claim.verdict for claim in found.claims}
    assert (verdicts["searched_default"], verdicts["held_out_default"]) == ("reproduced", transfers)
    (effect,) = select(found.rows, factor="Max-pooling", dataset="texture_mnist")
    assert effect.interval == pytest.approx((3 * sign,) * 2, abs=0.05)
    assert not [row for row in select(found.rows, "log2_alpha") if "-d1-" in str(row.cell)]

    for seed, runs in by_seed.items():
        own = study.task.dataset("color_mnist", seed)
        for run in runs:
            searching = run.cell["measured_on"] == "val"
            assert (run.seed == seed) == searching
            split = own.val if searching else own.test
            assert np.array_equal(run.job.data.test.row, split.row)


def test_a_network_that_never_follows_wins_unless_it_has_fitted_nothing(study):
    def truth(network, _):
        return 9 if network.norm == "batch" else -4

    rows = findings_of(study, made_up(study, truth)).rows
    assert find(rows, "never_follows_rate", arm="random_search", dataset="shape_mnist").mean == 1
    at_chance = made_up(
        study, truth, lambda net, alpha: 0.5 if alpha and net.norm == "batch" else 1
    )
    rows = findings_of(study, at_chance).rows
    assert find(
        rows, "log2_alpha", arm="random_search", dataset="shape_mnist"
    ).mean == pytest.approx(-4)


@pytest.mark.parametrize(
    ("crossing", "accuracy", "reason"),
    [(9, 1.0, "No shortcut"), (-20, 1.0, "Both networks are"), (-4, 0.5, "The task is not")],
)
def test_a_run_that_cannot_test_the_claims_says_why(study, crossing, accuracy, reason):
    found = findings_of(study, made_up(study, lambda *_: crossing, lambda *_: accuracy))
    assert {(claim.verdict, claim.remark[: len(reason)]) for claim in found.claims} == {
        ("inconclusive", reason)
    }


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"held_out": "color_mnist"}, "held_out repeats"),
        ({"alphas": "0.0,1.0"}, r"lie in \(0, 1\]"),
        ({"search.budget": 3}, "cannot exceed the 2 networks"),
        ({"space.norm": "group"}, "choose from none, batch, layer"),
        ({"space.family": "vit", "space.patch": 5}, "does not divide"),
    ],
)
def test_a_mistake_ends_before_training(fields, message):
    with pytest.raises(UserError, match=message):
        runner.load_study(settings.load_config("architecture:smoke", fields))
