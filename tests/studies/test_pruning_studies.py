import dataclasses
import shutil

import jax
import numpy as np
import pytest

from sbias import show
from sbias.errors import UserError
from sbias.reporting.hypotheses import judge
from sbias.reporting.results import Results, Row, find
from sbias.runner import load_study
from sbias.runs import provenance, workdir
from sbias.settings import load_config, with_overrides
from sbias.studies.thesis import tickets
from sbias.studies.thesis.lottery import report as lottery_report
from sbias.studies.thesis.simplicity.claims import hypotheses, judge_again
from sbias.studies.thesis.simplicity.survival import Survival
from sbias.training.classifier import Classifier
from sbias.training.jobs import cell_name, matching
from sbias.training.learner import Inputs
from sbias.training.sweep import Listener, Sweep

# With these, both studies and the rewinding share two compiled learners.
TINY = {
    "model.widths": "2",
    "data.max_train": "128",
    "data.max_test": "32",
    "train.epochs": "2",
    "train.learning_rate": "0.01",
    "train.weight_decay": "0.01",
    "train.curve_examples": "16",
    "train.curve_test_examples": "16",
}


def study_of(name, **overrides):
    return load_study(load_config(f"{name}:smoke", TINY | overrides))


def one(outcomes, seed=0, **cell):
    (run,) = (run for run in matching(outcomes, **cell) if run.seed == seed)
    return run


def flat(tree):
    """The kernels of parameters or of a mask."""
    return np.concatenate([tree[layer]["kernel"] for layer in ("conv1", "readout")], axis=None)


def start_of(run):
    return flat(run.job.knobs.variables["params"])


def trained(run):
    return run.checkpoint()["state"]["variables"]


@pytest.fixture(scope="module")
def levels(tmp_path_factory):
    """Two global levels, rewound to step 1."""
    study = study_of("simplicity", **{"pruning.scopes": "global", "pruning.rewind_step": "1"})
    folder = tmp_path_factory.mktemp("simplicity")
    return study, study.train(Sweep(folder / "checkpoints")), folder


@pytest.fixture(scope="module")
def lottery(tmp_path_factory):
    study = study_of("lottery", tickets="2/0.5", **{"train.evaluate_every": "1"})
    return study, study.train(Sweep(tmp_path_factory.mktemp("lottery")))


def test_the_listed_cells_are_those_that_are_trained(levels, lottery):
    for study, outcomes, *_ in (levels, lottery):
        ran = sorted(cell_name(run.cell) for run in outcomes if run.seed == 0)
        assert ran == sorted(map(cell_name, study.cells()))


def test_each_level_keeps_the_larger_half_of_the_one_before_and_zeros_stay_zero(levels):
    _, outcomes, _ = levels
    last_masks = []
    for seed in (0, 1):
        runs = [trained(one(outcomes, seed, arm="unbiased", level=level)) for level in range(3)]
        masks, weights = ([flat(run[part]) for run in runs] for part in ("mask", "params"))
        assert [mask.sum() for mask in masks] == [838, 419, 210]
        for level in (1, 2):
            kept, before = masks[level], np.abs(weights[level - 1])
            assert not (kept & ~masks[level - 1]).any()
            assert before[kept].min() >= before[~kept].max()
            np.testing.assert_array_equal(weights[level] != 0, kept)
        last_masks.append(masks[-1])
    assert (last_masks[0] != last_masks[1]).any()


def test_levels_rewind_to_the_dense_networks_given_step(levels):
    _, outcomes, _ = levels
    dense = one(outcomes, arm="biased", level=0).job
    plain = Classifier(dense.learner.model, dense.learner.optimizer)

    @jax.jit
    def first_step(pool, data):
        inputs = Inputs(jax.random.key(0), pool, data, None)
        state = plain.init(inputs)
        item = jax.tree.map(lambda leaf: leaf[0], plain.plan(inputs, 0))
        return state.variables["params"], plain.step(state, item, inputs)[0].variables["params"]

    initial, stepped = map(flat, first_step(dense.pool, dense.data))
    for arm in ("biased", "unbiased"):
        np.testing.assert_allclose(start_of(one(outcomes, arm=arm, level=0)), initial, atol=1e-6)
    for level in (1, 2):
        start = start_of(one(outcomes, arm="biased", level=level))
        np.testing.assert_allclose(start, stepped, atol=1e-4)
    assert np.abs(stepped - initial).max() > 5e-3


def test_a_stopped_study_resumes_at_its_level(levels, tmp_path):
    study, outcomes, folder = levels
    shutil.copytree(folder / "checkpoints", tmp_path / "c", ignore=shutil.ignore_patterns("*l=2"))
    seen = set()

    class Watcher(Listener):
        def trained(self, jobs, finished_rounds, losses):
            seen.update(job.cell["level"] for job in jobs)

    resumed = load_study(study.config).train(Sweep(tmp_path / "c", listener=Watcher()))
    assert seen == {2}
    before, after = (trained(one(runs, 1, arm="biased", level=2)) for runs in (outcomes, resumed))
    jax.tree.map(np.testing.assert_array_equal, before, after)


def test_show_prints_each_levels_density_by_layer(levels):
    study, outcomes, folder = levels
    workdir.write_manifest(folder, provenance.new_manifest(study.config, study, ""))
    run = one(outcomes, arm="biased", level=2)
    shares = [trained(run)["mask"][layer]["kernel"].mean() for layer in ("conv1", "readout")]
    blocks = show.describe(folder, f"{cell_name(run.cell)}/seed-0")
    (table,) = (block for block in blocks if block.startswith("Density by layer"))
    expected = [f"{100 * share:.3g}%" for share in (*shares, 210 / 838)]
    assert table.splitlines()[3].split() == [cell_name(run.cell), *expected]


def with_accuracy(run, accuracy, **last):
    last = (
        run.record.last | last | {"train_correct": run.record.last["train_count"][None] * accuracy}
    )
    return dataclasses.replace(run, record=dataclasses.replace(run.record, last=last))


def stored(study, findings):
    config = study.config.to_dict()
    return Results("simplicity", "smoke", "", {}, findings.rows, findings.claims, config=config)


def test_simplicity_reads_training_accuracy_and_flags_an_emptied_layer(levels):
    study, outcomes, _ = levels

    def staged(run):
        fails = run.cell.get("level", 0) >= {"biased": 2, "unbiased": 1}[run.cell["arm"]]
        emptied = fails and run.cell["arm"] == "biased" and run.seed == 1
        return with_accuracy(run, not fails, **{"kept/readout": 0} if emptied else {})

    findings = study.findings([staged(run) for run in outcomes])
    assert find(findings.rows, "simplicity", "train", arm="biased").values == (1, 1)
    assert find(findings.rows, "simplicity", "train", arm="unbiased").values == (0, 0)
    assert findings.tables[0].body[0][3:5] == ["1.0 (1, ≥1)", "0.0 (0, 0)"]
    assert findings.tables[1].body == [["Color MNIST, global, biased", "–, 2", "readout", "1 of 2"]]
    assert not any("not fitted" in note for note in findings.notes)
    assert findings.claims[0].remark.startswith("The task is not learned")  # in a smoke run
    assert judge_again(stored(study, findings)) == findings.claims
    dense = find(findings.rows, arm="unbiased", level=0)
    rows = [dataclasses.replace(r, values=(0.9, 0.9)) if r is dense else r for r in findings.rows]
    learned = judge_again(dataclasses.replace(stored(study, findings), rows=rows))
    assert "The count of 1 biased seed(s) is only a lower bound" in learned[0].remark


@pytest.mark.parametrize(("bounds", "foreseen"), [((0,), True), ((0, 1, 2), False)])
def test_a_few_lower_bounds_on_the_leading_side_do_not_hide_the_seeds_needed(bounds, foreseen):
    def survival(arm, values, cut_short=()):
        cell = {"dataset": "cats_and_dogs", "arm": arm, "scope": "layer"}
        row = Row(cell, "simplicity", "train", "last", tuple(range(5)), values)
        return Survival(row, cut_short, ())

    twins = survival("biased", (12, 12, 12, 7, 6), bounds), survival("unbiased", (8,) * 5)
    dense = {"dataset": "cats_and_dogs", "arm": "unbiased", "level": 0}
    rows = [Row(dense, "accuracy", "test", "last", range(5), [0.9] * 5)]
    claim, _ = judge(hypotheses(rows, twins, "Cats and Dogs"))
    assert claim.verdict == "inconclusive"
    assert bool(claim.seeds_needed) == foreseen != ("lower bound" in claim.remark)


@pytest.mark.parametrize(("stuck_at", "fitted"), [(0.51, "0"), (0.8, "0.9")])
def test_an_unfitted_network_has_no_simplicity_and_a_failed_one_no_further_level(
    levels, stuck_at, fitted
):
    study, outcomes, _ = levels
    ended = {("biased", 0): [stuck_at], ("unbiased", 0): [1, 0.98]}

    class Staged:
        def run(self, jobs):
            runs = (one(outcomes, job.seed, **job.cell) for job in jobs)
            return [
                with_accuracy(
                    r, ended.get((r.cell["arm"], r.seed), [1] * 3)[r.cell.get("level", 0)]
                )
                for r in runs
            ]

    fields = {"pruning.until_failure": True, "fitted": fitted}
    study = load_study(with_overrides(study.config, fields))
    runs = study.train(Staged())
    assert [run.seed for run in matching(runs, level=2)] == [1, 1]
    findings = study.findings(runs)
    assert findings.tables[0].body[0][3:5] == ["2.0 (n/a, ≥2)", "1.0 (0, ≥2)"]
    assert not find(findings.rows, "simplicity", "train", arm="biased").diverged
    (note,) = (note for note in findings.notes if "not fitted" in note)
    assert note.startswith("On biased Color MNIST, the dense network of seed 0 has not fitted")
    assert judge_again(stored(study, findings)) == findings.claims


@pytest.mark.parametrize("seed", [0, 1])
def test_each_control_differs_from_the_ticket_in_one_thing(lottery, seed):
    _, outcomes = lottery
    runs = {arm: one(outcomes, seed, arm=arm) for arm in ("dense", *lottery_report.PRUNED_ARMS)}
    masks = {arm: flat(trained(run)["mask"]) for arm, run in runs.items()}
    initial = start_of(one(outcomes, seed, arm="unbiased", level=0))
    for arm, run in runs.items():
        train = run.job.data.train
        np.testing.assert_array_equal(train.attribute, train.label)
        np.testing.assert_array_equal(train.row, runs["ticket"].job.data.train.row)
        assert run.job.learner == runs["ticket"].job.learner
        assert run.record.rounds == 4  # two epochs of two steps
        assert (start_of(run) == initial).all() == (arm != "fresh_weights")
        same_mask = (masks[arm] == masks["ticket"]).all()
        assert same_mask == (arm in ("ticket", "fresh_weights"))
    assert masks["dense"].all()
    for layer, kept in (("conv1", 14), ("readout", 196)):
        assert {runs[arm].record.last[f"kept/{layer}"].item() for arm in list(runs)[1:]} == {kept}
    for arm, found_on, agreement in (("ticket", "unbiased", 0.5), ("biased_ticket", "biased", 1)):
        source = one(outcomes, seed, arm=found_on, level=1)
        train = source.job.data.train
        assert np.mean(train.attribute == train.label) == pytest.approx(agreement, abs=0.02)
        before = np.abs(trained(source)["params"]["readout"]["kernel"]).ravel()
        kept = masks[arm][-before.size :]
        assert before[kept].min() >= before[~kept].max()


def test_peaks_and_the_untrained_ticket_come_from_the_right_points(lottery):
    study, outcomes = lottery
    rows = study.findings(outcomes).rows
    for seed in (0, 1):
        record = one(outcomes, seed, arm="ticket").record
        test, val = (record.curves[f"{split}_correct"].sum((1, 2)) for split in ("test", "val"))
        assert find(rows, arm="untrained").values[seed] == test[0] / 16
        assert find(rows, selection="oracle", arm="ticket").values[seed] == test[1:].max() / 16
        epoch = find(rows, "epoch", "val", "val", arm="ticket").values[seed]
        assert epoch == (1 + val[1:].argmax()) / 2
        chosen = record.chosen["test_correct"].sum() / 32
        assert find(rows, selection="val", arm="ticket").values[seed] == chosen


@pytest.mark.parametrize(
    ("controls", "named"), [("", "untrained tickets"), ("biased_ticket,dense", "dense networks")]
)
def test_fewer_controls_leave_the_other_arms_as_they_are(lottery, controls, named, tmp_path):
    study = study_of("lottery", tickets="2/0.5", controls=controls, **{"train.evaluate_every": "1"})
    outcomes = study.train(Sweep(tmp_path))
    arms = {"unbiased", "ticket"} | ({"biased", "biased_ticket", "dense"} if controls else set())
    assert {run.cell["arm"] for run in outcomes} == {cell["arm"] for cell in study.cells()} == arms
    for run in outcomes:
        whole = one(lottery[1], run.seed, **run.cell)
        np.testing.assert_array_equal(flat(trained(run)["params"]), flat(trained(whole)["params"]))
    findings = study.findings(outcomes)
    assert findings.claims[0].control.startswith(named)
    assert (f"for {named}," in findings.summary) == bool(controls)
    beaten = {claim.id.partition("_beats_")[2] for claim in findings.claims} - {""}
    assert beaten == {"untrained"} | arms & {"biased_ticket", "dense"}


def test_scopes_factors_and_tickets_share_their_earlier_levels():
    assert sum(cell["level"] == 0 for cell in study_of("simplicity").cells()) == 2
    cells = study_of("lottery", tickets="3/0.5,2/0.5,2/0.8").cells()
    search = [(cell.get("factor"), cell["level"]) for cell in cells if cell["arm"] == "unbiased"]
    assert search == [(None, 0), (0.5, 1), (0.8, 1), (0.5, 2)]


@pytest.mark.parametrize(
    ("name", "field", "value", "message"),
    [
        ("simplicity", "pruning.factor", "1", r"pruning.factor must lie in \(0, 1\)"),
        ("simplicity", "delta", "0", r"delta must lie in \(0, 50\)"),
        ("simplicity", "photo_delta", "50", r"photo_delta must lie in \(0, 50\)"),
        ("simplicity", "fitted", "99", r"fitted must lie in \[0, 1\]"),
        ("simplicity", "train.patience", "-1", "train.patience must be 0"),
        ("simplicity", "pruning.levels", "0", "at least 1"),
        ("simplicity", "pruning.scopes", "local", "global, layer"),
        ("simplicity", "pruning.rewind_step", "-1", "negative"),
        ("simplicity", "pruning.rewind_step", "4", "only 4 steps"),
        ("lottery", "tickets", "2/50", r"ticket 2/50 must lie in \(0, 1\)"),
        ("lottery", "tickets", "0.5/2", "levels/factor"),
        ("lottery", "tickets", "0/0.5", "at least 1 level"),
        ("lottery", "tickets", "2/0.5,2/.50", "repeats"),
        ("lottery", "train.evaluate_every", "0", "at least 1"),
    ],
)
def test_mistakes_end_before_training(name, field, value, message):
    with pytest.raises(UserError, match=message):
        study_of(name, **{field: value})


def test_a_ticket_cut_from_a_diverged_search_diverges_too():
    ticket = {"params": {"kernel": np.ones(3, np.float32)}}
    assert tickets.spoiled_like({"kernel": np.zeros(2)}, ticket) is ticket
    spoiled = tickets.spoiled_like({"kernel": np.array([0, np.inf])}, ticket)
    assert np.isnan(spoiled["params"]["kernel"]).all()


def test_short_rounds_keep_the_schedule_of_whole_epochs():
    study = study_of("lottery", **{"train.schedule": "linear", "train.warmup_epochs": "0.5"})
    short = study.learner("color_mnist", steps_per_round=1)
    rates = short.rate_schedule.factors(short.steps_per_round)(np.arange(4))
    np.testing.assert_allclose(rates, [1 / 2, 1, 2 / 3, 1 / 3], rtol=1e-6)
