"""Each compared method's defining equation, against NumPy on a linear model."""

import dataclasses
import itertools

import flax.linen as nn
import jax
import numpy as np
import pytest
from scipy import optimize, special

from sbias.data.dataset import Dataset, Split
from sbias.errors import UserError
from sbias.methods import needs
from sbias.methods.evolution import Evolution
from sbias.methods.needs import Method, Need
from sbias.methods.registry import METHODS
from sbias.methods.tunable import Problem, Tunable, pick
from sbias.models.vit import ViT
from sbias.training import loop
from sbias.training.learner import Inputs
from sbias.training.optimizer import Optimizer

POOL = np.random.RandomState(0).randint(0, 256, (400, 4, 4, 1)).astype(np.uint8)
X = POOL.reshape(400, 16) / 255
RATE, BATCH = 0.5, 32
BIASED = [[30, 3], [2, 25], [12, 4]]  # examples by class and attribute


class Flatten(nn.Module):
    def __call__(self, images, train=False):
        return images.reshape(len(images), -1)


def render(pixels, examples, look):
    return pixels / np.float32(255)


def split(counts, first_row):
    counts = np.array(counts)
    groups = np.random.RandomState(1).permutation(np.repeat(np.arange(counts.size), counts.ravel()))
    parts = first_row + np.arange(len(groups)), *divmod(groups, counts.shape[1])
    return Split(*(part.astype(np.int32) for part in parts))


def problem(train=BIASED, val=None, epochs=3, size=(4, 4)):
    even = np.full(np.shape(train), 4)
    splits = split(train, 0), split(even if val is None else val, 200), split(even, 300)
    data = Dataset(*splits, {}, render, *even.shape, planted=False)
    return Problem(data, tuple(f"group {g}" for g in range(even.size)), size, epochs)


def set_up(arm, task=None, steps=4, **knobs):
    task, method = task or problem(), METHODS[arm]
    learner = method.learner.build(
        Flatten(),
        task,
        optimizer=Optimizer("sgd", RATE, 0),
        batch_size=BATCH,
        steps_per_round=steps,
    )
    data, given = method.supply(task.data, seed=0)
    knobs = given | method.trials(1, [1.0])[0] | knobs
    return learner, Inputs(jax.random.key(0), POOL, data, knobs)


def run(function, *args):
    """Compiled whole and without optimisation, which is quickest for one call."""
    options = {"xla_backend_optimization_level": 0}
    return jax.tree.map(np.asarray, jax.jit(function, compiler_options=options)(*args))


def random_state(learner, inputs, **own):
    random = np.random.RandomState(2)
    state = jax.tree.map(
        lambda like: random.normal(0, 0.4, like.shape).astype(like.dtype),
        jax.eval_shape(learner.init, inputs),
    )
    return state._replace(variables=state.variables | ({"method": own} if own else {}))


def one_step(learner, inputs, state):
    """A step on a batch whose last examples are padding: its real examples, new state and loss."""
    batch = inputs.data.train.take(slice(BATCH))
    weights = (np.arange(BATCH) < BATCH - 3).astype(np.float32)
    return batch.take(slice(BATCH - 3)), *run(learner.step, state, (batch, weights), inputs)


def logits_of(params, examples):
    return X[examples.row] @ params["readout"]["kernel"] + params["readout"]["bias"]


def errors_of(logits, labels):
    return -special.log_softmax(logits, -1)[np.arange(len(labels)), labels]


def assert_descended(before, after, examples, weights, rate=RATE):
    """The kernel took a step down Σ weights · cross-entropy, with the weights held constant."""
    residual = special.softmax(logits_of(before, examples), -1) - np.eye(3)[examples.label]
    gradient = X[examples.row].T @ (weights[:, None] * residual)
    expected = before["readout"]["kernel"] - rate * gradient
    np.testing.assert_allclose(after["readout"]["kernel"], expected, atol=1e-5)


def test_erm_descends_the_mean_cross_entropy_at_the_traced_rate():
    learner, inputs = set_up("erm", rate_factor=0.3)
    state = random_state(learner, inputs)
    batch, after, _ = one_step(learner, inputs, state)
    weights = np.full(batch.size, 1 / batch.size)
    assert_descended(
        state.variables["params"], after.variables["params"], batch, weights, 0.3 * RATE
    )


@pytest.mark.parametrize(
    ("arm", "shares"),
    [
        ("group_balanced", [1 / 5, 1 / 5, 0, 1 / 5, 1 / 5, 1 / 5]),
        # Half for the groups that agree with the bias, and half for those that conflict.
        ("irm", [30 / 134, 3 / 14, 0, 25 / 134, 12 / 134, 4 / 14]),
    ],
)
def test_sampling_evens_out_groups_or_environments(arm, shares):
    learner, inputs = set_up(arm, problem([[30, 3], [0, 25], [12, 4]]), steps=600)
    drawn, weights = run(learner.plan, inputs, 0)
    found = np.bincount(inputs.data.group(drawn).ravel(), weights.ravel()) / weights.size
    np.testing.assert_allclose(found, shares, atol=0.012)
    assert set(drawn.row.ravel()) == set(inputs.data.train.row)


def test_group_dro_ascends_in_q_and_descends_the_weighted_group_losses():
    learner, inputs = set_up("group_dro", step_size=0.7)
    q = np.arange(1, 7) / 21
    state = random_state(learner, inputs, log_q=np.log(q))
    batch, after, loss = one_step(learner, inputs, state)
    params, groups = state.variables["params"], inputs.data.group(batch)
    counts = np.maximum(np.bincount(groups, minlength=6), 1)
    losses = np.bincount(groups, errors_of(logits_of(params, batch), batch.label), 6) / counts
    q = q * np.exp(0.7 * losses) / (q @ np.exp(0.7 * losses))
    np.testing.assert_allclose(np.exp(after.variables["method"]["log_q"]), q, rtol=1e-4)
    assert loss == pytest.approx(q @ losses, 1e-5)
    assert_descended(params, after.variables["params"], batch, (q / counts)[groups])


def test_jtt_starts_again_and_draws_the_first_models_errors_more_often():
    learner, inputs = set_up("jtt", upweight=7.0, first_epochs=2)
    train = inputs.data.train
    trained = random_state(learner, inputs).variables["params"]

    def measure(inputs):
        fresh = learner.init(inputs)
        first = fresh._replace(variables=fresh.variables | {"params": trained})
        both = jax.lax.map(lambda r: learner.between(first, {}, inputs, r), np.array([1, 2]))
        early, second = (jax.tree.map(lambda leaf, i=i: leaf[i], both) for i in (0, 1))
        grid = (np.arange(20000) + 0.5) / 20000
        drawn, _ = pick(inputs.data.train, second.variables["method"]["cumulative"], grid)
        return fresh, early, second, drawn

    fresh, early, second, drawn = run(measure, inputs)
    jax.tree.map(np.testing.assert_array_equal, early.variables["params"], trained)
    jax.tree.map(np.testing.assert_allclose, second.variables["params"], fresh.variables["params"])
    wrong = logits_of(trained, train).argmax(-1) != train.label
    assert 0 < second.variables["method"]["errors"] == wrong.sum() < train.size
    chances = np.where(wrong, 7, 1)
    np.testing.assert_allclose(np.bincount(drawn.row) / 20000, chances / chances.sum(), atol=1e-4)

    metrics = {"val_correct": np.ones((1, 6)), "val_count": np.full(6, 2)}
    stages = [
        metrics | {"errors": state.variables["method"]["errors"]} for state in (early, second)
    ]
    assert run(lambda: [learner.score(stage) for stage in stages]) == [-np.inf, 0.5]
    assert "before the second model" in learner.failure(stages[0])
    assert not learner.failure(stages[1])
    assert "no errors" in learner.failure({"errors": 0})


def test_lff_amplifies_easy_examples_in_one_network_and_hard_ones_in_the_other():
    learner, inputs = set_up("lff", q=0.6)
    names, train = ("biased", "debiased"), inputs.data.train
    past = dict(zip(names, np.random.RandomState(3).uniform(0, 2, (2, len(POOL))), strict=True))
    for average in past.values():
        average[:10] = 0  # not seen yet
    state = random_state(learner, inputs, **past)
    batch, stepped, _ = one_step(learner, inputs, state)
    before, after = state.variables["params"], stepped.variables["params"]
    errors, relative = {}, {}
    for name in names:
        errors[name] = errors_of(logits_of(before[name], batch), batch.label)
        average = past[name].copy()
        average[batch.row] = 0.7 * average[batch.row] + 0.3 * errors[name]
        average[:10] = errors[name][:10]
        np.testing.assert_allclose(stepped.variables["method"][name], average, rtol=1e-5)
        largest = [average[train.row[train.label == label]].max() for label in batch.label]
        relative[name] = average[batch.row] / largest
    easiness = np.exp(-errors["biased"]) ** 0.6
    difficulty = relative["biased"] / (relative["biased"] + relative["debiased"])
    assert_descended(before["biased"], after["biased"], batch, easiness / batch.size)
    assert_descended(before["debiased"], after["debiased"], batch, difficulty / batch.size)
    answers = run(learner.predict, state.variables, inputs, X[batch.row])
    np.testing.assert_array_equal(answers, [logits_of(before["debiased"], batch).argmax(-1)])


def test_dfr_predicts_with_a_balanced_logistic_regression_on_the_unbiased_half():
    learner, inputs = set_up("dfr", problem(val=[[20, 4], [6, 10], [4, 8]]), l2=0.3)
    state = random_state(learner, inputs)
    carry = loop.Carry(state, np.int32(0), None, 0, 0.0, np.int32(0))
    variables = run(lambda *args: loop.train_round(learner, *args, {}), inputs, carry)[0].state[0]
    examples = inputs.knobs["unbiased"]
    groups = inputs.data.group(examples)
    weights = 1 / (6 * np.bincount(groups)[groups])
    variance = np.diag(np.cov(X[examples.row].T, aweights=weights, ddof=0)).mean()

    def readout(flat):
        return {"readout": {"kernel": flat[3:].reshape(16, 3), "bias": flat[:3]}}

    def objective(flat):
        errors = errors_of(logits_of(readout(flat), examples), examples.label)
        return weights @ errors + 0.3 / 2 * variance * (flat[3:] ** 2).sum()

    best = readout(optimize.minimize(objective, np.zeros(51)).x)
    refitted, test = {"readout": variables["method"]}, inputs.data.test
    found, expected = (special.softmax(logits_of(p, test), -1) for p in (refitted, best))
    np.testing.assert_allclose(found, expected, atol=2e-3)
    answers = run(learner.predict, variables, inputs, X[test.row])
    np.testing.assert_array_equal(answers, [found.argmax(-1)])


def test_spectral_decoupling_penalises_the_squared_logits():
    learner, inputs = set_up("spectral_decoupling", weight=0.3)
    state = random_state(learner, inputs)
    batch, _, loss = one_step(learner, inputs, state)
    logits = logits_of(state.variables["params"], batch)
    expected = errors_of(logits, batch.label) + 0.15 * np.linalg.norm(logits, axis=1) ** 2
    assert loss == pytest.approx(expected.mean(), 1e-5)


@pytest.mark.parametrize("arm", ["irm", "vrex"])
def test_invariance_penalties_take_their_weight_after_the_warm_up(arm):
    learner, inputs = set_up(arm, weight=30.0, warmup_epochs=2)
    state, batch = random_state(learner, inputs, step=0), inputs.data.train.take(slice(BATCH))

    def at(step):
        variables = state.variables | {"method": {"step": step}}
        return learner.loss(variables, learner.batch((batch, np.ones(BATCH)), inputs), inputs)

    losses, updated = run(jax.vmap(at), np.array([7, 8]))
    logits = logits_of(state.variables["params"], batch)
    conflicts = np.isin(inputs.data.group(batch), [1, 2, 5])

    def risks(scale):
        errors = errors_of(scale * logits, batch.label)
        return np.array([errors[conflicts].mean(), errors[~conflicts].mean()])

    slopes = (risks(1 + 1e-5) - risks(1 - 1e-5)) / 2e-5
    penalty = (slopes**2).mean() if arm == "irm" else (risks(1)[0] - risks(1)[1]) ** 2 / 4
    risk = risks(1).mean()
    np.testing.assert_allclose(losses, [risk + penalty, risk / 30 + penalty], rtol=1e-4)
    assert list(updated["method"]["step"]) == [8, 9]


def test_divdis_adds_mutual_information_and_a_prior_on_unlabelled_examples():
    learner, inputs = set_up("divdis", weight=300.0, prior_weight=2.0)
    params = random_state(learner, inputs).variables["params"]

    def measure(inputs):
        item = jax.tree.map(lambda steps: steps[0], learner.plan(inputs, 0))
        variables = learner.init_variables(inputs) | {"params": params}
        return item[0], learner.loss(variables, learner.batch(item, inputs), inputs)[0]

    batch, loss = run(measure, inputs)
    source, target = batch.take(slice(BATCH)), batch.take(slice(BATCH, None))
    assert set(source.row) <= set(inputs.data.train.row)
    assert set(target.row) <= set(inputs.knobs["unlabelled"].row)
    fit = sum(errors_of(z, source.label).mean() for z in np.hsplit(logits_of(params, source), 2))
    a, b = (special.softmax(z, -1) for z in np.hsplit(logits_of(params, target), 2))
    information = sum(
        special.rel_entr((a[:, i] * b[:, j]).mean(), a[:, i].mean() * b[:, j].mean())
        for i, j in itertools.product(range(3), repeat=2)
    )
    prior = np.sum(BIASED, 1) / np.sum(BIASED)
    drift = sum(special.rel_entr(head.mean(0), prior).sum() for head in (a, b))
    assert loss == pytest.approx(fit + 300 * information + 2 * drift, 1e-4)


@pytest.mark.parametrize(("arm", "places"), [("validation_only", BATCH), ("both_sets", BATCH // 2)])
def test_unbiased_examples_fill_their_share_of_every_batch(arm, places):
    learner, inputs = set_up(arm, steps=12)
    rows = run(learner.plan, inputs, 0)[0].row
    assert set(rows[:, :places].ravel()) == set(inputs.knobs["unbiased"].row)
    assert set(rows[:, places:].ravel()) <= set(inputs.data.train.row)


def test_heads_breed_on_the_unbiased_half_and_not_on_the_half_that_selects():
    learner, inputs = set_up("evolution", problem(BIASED[:2], val=np.full((2, 2), 20)))
    learner = dataclasses.replace(learner, k=5, evolution=Evolution(0.8, noise_variance=0))
    state = random_state(learner, inputs)
    heads, params = state.variables["heads"], state.variables["params"]
    params["readout"]["bias"] = -0.5 * params["readout"]["kernel"].sum(0)  # so that answers vary

    def fittest(examples):
        answers = heads @ logits_of(params, examples).T > 0
        return (answers == examples.label).sum(1).argmax()

    best = fittest(inputs.knobs["unbiased"])
    assert best != fittest(inputs.data.val)
    bred = run(learner.between, state, {}, inputs, 1).variables["heads"]
    np.testing.assert_array_equal(bred, heads[[best] * 5])


def test_every_subset_of_vit_heads_is_a_predictor():
    learner, inputs = set_up("vit_head_selection")
    model = ViT(3, depth=1, width=4, heads=2, patch=2)
    learner = dataclasses.replace(learner, model=model)
    variables = jax.tree.map(lambda leaf: 4 * leaf, random_state(learner, inputs).variables)
    images, masks = POOL / np.float32(255), np.array([[[1, 0]], [[0, 1]], [[1, 1]]], np.float32)
    expected = run(lambda: jax.lax.map(lambda m: model.apply(variables, images, m), masks))
    assert len(np.unique(expected.argmax(-1), axis=0)) == 3
    answers = run(learner.predict, variables, inputs, images)
    np.testing.assert_array_equal(answers, expected.argmax(-1))


@pytest.mark.parametrize("arm", {m.learner: arm for arm, m in METHODS.items()}.values())
def test_every_method_fits_the_one_loop(arm):
    learner, inputs = set_up(arm, problem(BIASED[:2] if arm == "evolution" else BIASED))

    def whole_run(inputs):
        carry, metrics = loop.assess(learner, inputs, loop.start(learner, inputs))
        carry, _ = loop.train_round(learner, inputs, carry, metrics)
        return loop.examine(learner, inputs, carry.chosen)

    found = jax.eval_shape(whole_run, inputs)
    assert found["test_correct"].shape == (*found["val_scores"].shape, inputs.data.num_groups)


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
@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_no_method_is_given_the_examples_that_select_or_test_it(method, spare):
    whole = problem(val=[[5, 4], [3, 4], [4, 7]]).data
    data, knobs = method.supply(whole, 0, spare)
    given = [knobs[name] for name in ("unbiased", "unlabelled") if name in knobs]
    assert len(given) == method.trains_on_validation + (Need.UNLABELLED in method.needs)
    assert set(data.val.row) <= set(whole.val.row)
    assert data.val.size >= (whole.val.size // 2 if given else whole.val.size)
    for examples in given:
        assert examples.size and not set(examples.row) & {*data.val.row, *whole.test.row}
    assert "unlabelled" not in knobs or not knobs["unlabelled"].label.any()


def test_halves_divide_every_group_and_differ_by_seed():
    data = problem(val=[[5, 4], [3, 4], [4, 7]]).data
    first, second = (np.bincount(data.group(half)) for half in needs.halves(data, 0))
    assert abs(first - second).max() == 1 and list(first + second) == [5, 4, 3, 4, 4, 7]
    assert set(needs.halves(data, 0)[0].row) != set(needs.halves(data, 1)[0].row)


_MINORITY = ("group_balanced", "lff")
_GROUPS = ("group_balanced", "group_dro", "irm", "vrex")
_HALVING = ("dfr", "divdis", "validation_only", "both_sets", "evolution")


@pytest.mark.parametrize(
    ("task", "reasons"),
    [
        (problem(BIASED[:2]), {}),
        (problem(), {"evolution": "the data have 3"}),
        (problem([[9, 0], [2, 9]]), {"group_dro": "no loss to minimise: group 1."}),
        (
            problem([[9, 0], [0, 9]]),
            dict.fromkeys(_MINORITY, "no minority")
            | dict.fromkeys(("irm", "vrex"), "one environment")
            | {"group_dro": "group 1; group 2", "jtt": "no errors"},
        ),
        (problem([[9], [9]]), dict.fromkeys(_GROUPS, "no attribute")),
        (
            problem(BIASED[:2], val=[[4, 0], [0, 4]]),
            dict.fromkeys((*_HALVING, "vit_head_selection"), "not unbiased"),
        ),
        (problem(BIASED[:2], val=[[0, 1], [3, 3]]), dict.fromkeys(_HALVING, "two of each class")),
        (problem(BIASED[:2], epochs=1), {"jtt": "2 epochs"}),
        (problem(BIASED[:2], size=(28, 29)), {"vit_head_selection": "28×29"}),
    ],
)
def test_a_method_that_cannot_work_says_why(task, reasons):
    found = {name: reason for name, method in METHODS.items() if (reason := method.obstacle(task))}
    assert set(found) == set(reasons)
    assert all(words in found[name] for name, words in reasons.items())


def test_trials_use_a_methods_own_settings_before_other_rates():
    method = Method("mine", Tunable, settings=[{"a": 1}, {"a": 2, "rate_factor": 0.5}])
    found = [(trial["a"], trial["rate_factor"]) for trial in method.trials(4, [1, 3, 9])]
    assert found == [(1, 1), (2, 0.5), (1, 3), (2, 1.5)]


@pytest.mark.parametrize(
    "change",
    [{"learner": dict}, {"needs": ["labels"]}, {"settings": {"a": 1}}, {"settings": [{"a": "b"}]}],
)
def test_a_malformed_method_is_refused(change):
    with pytest.raises(UserError, match=f"The {next(iter(change))} of the method 'mine'"):
        Method("mine", **{"learner": Tunable} | change)
