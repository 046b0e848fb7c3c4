"""The lottery's arms for the thesis's open questions."""

from functools import partial

import jax
import numpy as np
import pytest

from sbias.errors import UserError
from sbias.methods.pruning import Ticket, dense_mask
from sbias.reporting.hypotheses import judge
from sbias.reporting.results import Row, find
from sbias.studies.thesis import tickets
from sbias.studies.thesis.lottery import learners
from sbias.studies.thesis.lottery.open_questions import OpenQuestions
from sbias.training.jobs import cell_name
from sbias.training.learner import Inputs
from sbias.training.sweep import Sweep
from tests.studies.test_pruning_studies import flat, one, start_of, study_of, trained

ASKED = {
    "tickets": "2/0.5",
    "train.evaluate_every": "1",
    "train.test_untrained": "True",
    "questions.ticket": "2/0.5",
    "questions.steps": "2",
    "questions.guards": "pull/100,share/0.25,frozen/1",
}


@pytest.fixture(scope="module")
def asked(tmp_path_factory):
    study = study_of("lottery", **ASKED)
    return study, study.train(Sweep(tmp_path_factory.mktemp("questions")))


@pytest.mark.slow
def test_every_listed_cell_is_trained_and_reported(asked):
    study, outcomes = asked
    ran = sorted(cell_name(run.cell) for run in outcomes if run.seed == 0)
    assert ran == sorted(map(cell_name, study.cells()))
    findings = study.findings(outcomes)
    assert sum(claim.published.startswith("left open") for claim in findings.claims) == 5 + 2 * 3
    untrained = one(outcomes, arm="untrained").record
    assert untrained.last["test_count"].sum() == 32
    expected = untrained.last["test_correct"].sum() / 32
    assert find(findings.rows, arm="untrained").values[0] == expected
    first = one(outcomes, arm="ticket").record.curves["val_correct"][0]
    np.testing.assert_array_equal(untrained.last["val_correct"], first)


@pytest.mark.parametrize("every", [1, 3, 7])
@pytest.mark.slow
def test_a_trial_has_the_batches_of_plain_training(asked, every):
    study, outcomes = asked
    job, rounds = one(outcomes, seed=1, arm="ticket").job, 9
    plain = study.learner("color_mnist", steps_per_round=every)
    trial, key = tickets.recast(plain, learners.Trial), jax.random.key(1)
    assert rounds * every * plain.batch_size > job.data.train.size
    order = trial.order(key, job.data.train.size, rounds)
    inputs = Inputs(key, job.pool, jax.device_put(job.data), job.knobs._replace(order=order))
    planned = (jax.vmap(partial(each.plan, inputs))(np.arange(rounds)) for each in (trial, plain))
    jax.tree.map(np.testing.assert_array_equal, *planned)
    if every == job.learner.steps_per_round:
        np.testing.assert_array_equal(job.knobs.order[0], order[0][: job.rounds])


@pytest.mark.slow
def test_searches_see_the_few_examples_alone_and_keep_the_tickets_density(asked):
    _, outcomes = asked
    ticket = one(outcomes, arm="ticket")
    for arm in ({"arm": "few", "level": 1}, {"arm": "fine_tuned"}, {"arm": "learned_mask"}):
        np.testing.assert_array_equal(one(outcomes, **arm).job.data.train, ticket.job.data.val)
    biased = flat(trained(one(outcomes, arm="biased", level=0))["params"])
    for arm in ("fine_tuned", "learned_mask"):
        np.testing.assert_array_equal(start_of(one(outcomes, arm=arm)), biased)
    sources = {
        "few_ticket": np.abs(flat(trained(one(outcomes, arm="few", level=1))["params"])),
        "learned_ticket": flat(trained(one(outcomes, arm="learned_mask"))["params"]),
    }
    for arm, scores in sources.items():
        run = one(outcomes, arm=arm)
        np.testing.assert_array_equal(start_of(run), start_of(ticket))
        np.testing.assert_array_equal(run.job.data.train, ticket.job.data.train)
        assert run.record.last["kept/readout"] == ticket.record.last["kept/readout"]
        kept, scores = flat(run.job.knobs.mask)[54:], scores[54:]  # the readout's
        assert scores[kept].min() >= scores[~kept].max()


@pytest.mark.slow
def test_a_scores_gradient_is_its_weight_times_the_masked_networks_gradient(asked):
    job = one(asked[1], arm="learned_mask").job
    learner, inputs = job.learner, Inputs(jax.random.key(0), job.pool, job.data, job.knobs)
    batch = learner.batch((job.data.train.take(slice(4)), np.ones(4, np.float32)), inputs)
    scores, weights = learner.init_variables(inputs)["params"], job.knobs.variables["params"]
    mask = learners.learned_mask(scores, job.knobs.mask)
    masked = {n: w | {"kernel": w["kernel"] * mask[n]["kernel"]} for n, w in weights.items()}

    def gradient(loss, params):
        return flat(jax.jit(jax.grad(lambda p: loss({"params": p}, batch, inputs)[0]))(params))

    plain = gradient(one(asked[1], arm="ticket").job.learner.loss, masked)
    assert np.abs(plain[~flat(mask)]).max() > 0
    np.testing.assert_allclose(gradient(learner.loss, scores), plain * flat(weights), atol=1e-7)


@pytest.mark.slow
def test_each_guard_does_what_it_says(asked):
    _, outcomes = asked

    def moved(guard, layer):
        run = one(outcomes, guard=guard, network="dense")
        start = run.job.knobs.variables["params"][layer]["kernel"]
        return np.linalg.norm(trained(run)["params"][layer]["kernel"] - start)

    assert moved("frozen/1", "conv1") == 0 < moved("frozen/1", "readout")
    assert 0 < moved("pull/100", "readout") < moved("share/0.25", "readout") / 2
    for guard, unbiased in (("share/0.25", 16), ("pull/100", 0)):
        job = one(outcomes, guard=guard, network="ticket").job
        np.testing.assert_array_equal(
            flat(job.knobs.mask), flat(one(outcomes, arm="ticket").job.knobs.mask)
        )
        inputs = Inputs(jax.random.key(0), job.pool, job.data, job.knobs)
        examples, _ = jax.jit(job.learner.plan)(inputs, 0)
        assert set(np.isin(examples.row, job.data.val.row).sum(1)) == {unbiased}


@pytest.mark.parametrize(
    ("peak", "end", "fit", "keeps"),
    [(0.9, 0.88, 1, True), (0.9, 0.8, 1, False), (0.9, 0.9, 0.9, False), (0.52, 0.5, 1, False)],
)
def test_a_guard_must_keep_the_peak_and_let_the_ticket_fit(peak, end, fit, keeps):
    def row(value, split="test", selection="last", **cell):
        return Row({"dataset": "d", **cell}, "accuracy", split, selection, range(5), [value] * 5)

    few = row(0.5, arm="few_ticket")
    rows = [few, row(peak, selection="val", arm="ticket")]
    rows += [row(v, s, guard="g", network="ticket") for v, s in ((end, "test"), (fit, "train"))]
    assert (
        judge([OpenQuestions(rows, "D")._keeps("g")])[0].verdict
        == "not " * (not keeps) + "reproduced"
    )


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("ticket", "deep", "questions.ticket cannot hold"),
        ("steps", "0", "at least 1"),
        ("guards", "push/1", "cannot hold 'push/1'"),
        ("guards", "share/2", r"must lie in \(0, 1\]"),
        ("guards", "frozen/0.5", "whole layers"),
        ("guards", "pull/nan", "must lie in"),
        ("guards", "pull/1,pull/1.0", "repeats"),
    ],
)
def test_mistakes_end_before_training(field, value, message):
    with pytest.raises(UserError, match=message):
        study_of("lottery", **ASKED | {f"questions.{field}": value})


def test_the_questions_need_every_control():
    with pytest.raises(UserError, match="need every control"):
        study_of("lottery", **ASKED, controls="dense")


def test_other_tickets_than_the_papers_get_the_questions_too():
    cells = study_of("lottery", **ASKED | {"tickets": "1/0.8,3/0.5"}).cells()
    assert [(c["level"], c["factor"]) for c in cells if c["arm"] == "few_ticket"] == [(1, 0.8)]


def test_a_learned_mask_has_batch_statistics_of_its_own():
    study = study_of("lottery", **ASKED | {"model.batch_norm": "True"})
    learner = tickets.recast(study.learner("color_mnist"), learners.MaskLearner)
    frozen, data = (
        study.draw_variables("color_mnist", jax.random.key(0)),
        study.data_of("color_mnist", "biased", 0),
    )
    ticket = Ticket(dense_mask(frozen["params"]), frozen)
    inputs = Inputs(jax.random.key(0), study.task.source().pool, data, ticket)
    item = data.val.take(slice(4)), np.ones(4, np.float32)
    state, _ = jax.jit(lambda: learner.step(learner.init(inputs), item, inputs))()
    assert np.abs(state.variables["batch_stats"]["norm1"]["mean"]).max() > 0
