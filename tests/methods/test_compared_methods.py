"""Each compared method's defining equation, against NumPy on a linear model."""

import dataclasses
import itertools

import jax
import numpy as np
import pytest
from scipy import optimize, special
from sklearn.linear_model import LogisticRegression

from sbias.methods import leace
from sbias.methods.dfr import balanced_subsample
from sbias.methods.evolution import Evolution, EvolvingHeads
from sbias.methods.needs import Method
from sbias.methods.registry import METHODS
from sbias.methods.shared.lasso import fit_lassos
from sbias.methods.tunable import Tunable, pick
from sbias.models.vit import ViT
from sbias.training import loop
from sbias.training.optimizer import Optimizer
from tests.methods.linear import (
    BATCH,
    BIASED,
    ON_PIXELS,
    POOL,
    RATE,
    X,
    assert_descended,
    errors_of,
    logits_of,
    one_step,
    problem,
    random_state,
    run,
    set_up,
)


def after_a_round(learner, inputs, state):
    carry = loop.Carry(state, np.int32(0), None, 0, 0.0, np.int32(0))
    return run(lambda *args: loop.train_round(learner, *args, {}), inputs, carry)[0].state.variables


def test_erm_descends_the_mean_cross_entropy_at_the_traced_rate():
    learner, inputs = set_up("erm", rate_factor=0.3)
    state = random_state(learner, inputs)
    batch, after, _ = one_step(learner, inputs, state)
    weights = np.full(batch.size, 1 / batch.size)
    assert_descended(
        state.variables["params"], after.variables["params"], batch, weights, 0.3 * RATE
    )


@pytest.mark.parametrize(("name", "expected"), [("sgd", 0.85), ("adam", 0.5), ("adamw", 0.85)])
def test_a_trials_decay_adds_to_the_configs_and_only_adamw_decouples_it(name, expected):
    learner, inputs = set_up("erm", added_decay=0.2)
    learner = dataclasses.replace(learner, optimizer=Optimizer(name, RATE, 0, 0.1))

    def without_gradient(inputs, weight):
        descent = learner.transformation(inputs)
        return weight + descent.update(0 * weight, descent.init(weight), weight)[0]

    assert run(without_gradient, inputs, 1.0) == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize(
    ("arm", "shares"),
    [
        ("group_balanced", [1 / 5, 1 / 5, 0, 1 / 5, 1 / 5, 1 / 5]),
        ("class_balanced", [30 / 99, 3 / 99, 0, 1 / 3, 12 / 48, 4 / 48]),
        # Half for the groups that agree with the bias, and half for those that conflict.
        ("irm", [1 / 6, 1 / 4, 0, 1 / 6, 1 / 6, 1 / 4]),
    ],
)
def test_sampling_evens_out_groups_or_environments(arm, shares):
    learner, inputs = set_up(arm, problem([[30, 3], [0, 25], [12, 4]]), steps=600)
    drawn, weights = run(learner.plan, inputs, 0)
    found = np.bincount(inputs.data.group(drawn).ravel(), weights.ravel()) / weights.size
    np.testing.assert_allclose(found, shares, atol=0.012)
    assert set(drawn.row.ravel()) == set(inputs.data.train.row)


def test_no_group_swamps_an_environment_where_the_classes_are_unequal():
    learner, inputs = set_up("vrex", problem([[70, 66], [23, 2]]))
    train, chances = inputs.data.train, run(learner.chances, inputs)
    conflicts = np.asarray(inputs.knobs.environments(train)) == 1
    shares = np.bincount(inputs.data.group(train), chances * conflicts) / chances[conflicts].sum()
    np.testing.assert_allclose(shares, [0.5, 0, 0, 0.5], atol=1e-6)


def test_environments_of_the_datas_own_are_drawn_evenly_and_absent_ones_do_not_count():
    of_row = np.minimum(np.arange(len(POOL)) % 7, 2) + 1  # none is in environment 0
    learner, inputs = set_up("vrex", environments=of_row, weight=1.0)
    train = inputs.data.train
    shares = np.bincount(of_row[train.row], run(learner.chances, inputs))
    np.testing.assert_allclose(shares / shares.sum(), [0, 1 / 3, 1 / 3, 1 / 3], atol=1e-6)
    state = random_state(learner, inputs, step=0)
    batch, _, loss = one_step(learner, inputs, state)
    errors = errors_of(logits_of(state.variables["params"], batch), batch.label)
    risks = [errors[of_row[batch.row] == each].mean() for each in (1, 2, 3)]
    assert loss == pytest.approx(np.mean(risks) + np.var(risks), 1e-5)


def test_edits_adds_the_distance_between_an_images_two_versions_to_their_mean_loss():
    learner, inputs = set_up("edits", pairing=0.7)
    state = random_state(learner, inputs)
    batch, _, loss = one_step(learner, inputs, state)
    own, other = (
        logits_of(state.variables["params"], batch._replace(row=batch.row ^ bit)) for bit in (0, 1)
    )
    errors = (errors_of(own, batch.label) + errors_of(other, batch.label)) / 2
    assert loss == pytest.approx(np.mean(errors + 0.7 * 3 * (own - other).var(1)), 1e-5)


def test_inferred_groups_take_the_place_of_the_true_ones():
    def guess(given):
        return given.inferred(np.int32(given.data.train.row % 5 == 0))

    method = Method("mine", METHODS["group_balanced"].learner, prepare=guess)
    learner, inputs = set_up(method, steps=300)
    drawn, _ = run(learner.plan, inputs, 0)
    shares = np.bincount((2 * drawn.label + (drawn.row % 5 == 0)).ravel()) / drawn.row.size
    np.testing.assert_allclose(shares, 1 / 6, atol=0.015)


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


def lasso(x, labels, c):
    """liblinear's logits for `X`. So large a constant feature leaves the bias all but free."""
    solver = LogisticRegression(
        C=c, l1_ratio=1, solver="liblinear", intercept_scaling=1e3, tol=1e-7, max_iter=10_000
    )
    return solver.fit(x, labels).decision_function


@pytest.mark.parametrize("classes", [2, 3])
def test_lassos_are_liblinears(classes):
    x, random = np.c_[X[:150], np.full(150, 0.1)].astype(np.float32), np.random.RandomState(0)
    labels = (x[:, :classes] + 0.2 * random.randn(150, classes)).argmax(1)
    kept = random.rand(2, 150) < 0.7
    fits = run(lambda: fit_lassos(x, labels, kept, classes, 0.2))
    z = (X[:150] - X[:150].mean(0)) / X[:150].std(0)
    for kernel, bias, used in zip(fits["kernel"], fits["bias"], kept, strict=True):
        assert 0 < np.count_nonzero(kernel[:, -1]) < 12
        expected = lasso(z[used], labels[used] == classes - 1, 0.2)(z)
        np.testing.assert_allclose(x @ kernel[:, -1] + bias[-1], expected, atol=0.01)


def test_a_subsample_has_as_many_of_each_group_as_the_smallest():
    groups = np.random.RandomState(0).permutation(np.repeat([0, 1, 3], [9, 4, 6]))
    keys = jax.random.split(jax.random.key(0), 40)
    kept = run(
        jax.vmap(lambda key, groups: balanced_subsample(key, groups, 4), (0, None)), keys, groups
    )
    assert all(list(np.bincount(groups[each])) == [4, 4, 0, 4] for each in kept)
    assert kept.any(0).all()


def test_dfr_is_scored_by_a_fit_to_the_other_half_and_predicts_by_a_fit_to_all():
    task = problem(BIASED[:2], val=np.full((2, 2), 20))._replace(frozen=True)
    learner, inputs = set_up("dfr", task, c=3.0)
    variables = after_a_round(learner, inputs, random_state(learner, inputs))
    data, half = inputs.data, inputs.knobs.unbiased
    metrics = run(learner.examine, variables, inputs)
    for fitted, name in ((half, "val"), (task.data.val, "test")):
        z = (X - X[fitted.row].mean(0)) / X[fitted.row].std(0)
        examples = getattr(data, name)
        right = (lasso(z[fitted.row], fitted.label, 3)(z[examples.row]) > 0) == examples.label
        expected = np.bincount(data.group(examples), right)
        np.testing.assert_array_equal(metrics[f"{name}_correct"], [expected])


def test_afr_refits_on_examples_that_it_never_trained_on_and_weighs_the_hard_ones_more():
    learner, inputs = set_up("afr", gamma=3.0, pull=0.5)
    (drawn, _), _ = run(learner.plan, inputs, 0)
    held, train = inputs.knobs["held_out"], inputs.data.train
    assert set(drawn.row.ravel()) == set(train.row) - set(held.row)
    assert list(np.bincount(held.label)) == [7, 5, 4]
    variables = after_a_round(learner, inputs, random_state(learner, inputs))
    first = logits_of(variables["params"], held)
    weights = (
        np.exp(-3 * np.exp(-errors_of(first, held.label))) / np.bincount(held.label)[held.label]
    )
    weights /= weights.sum()
    variance = np.diag(np.cov(X[held.row].T, aweights=weights, ddof=0)).mean()

    def moved(flat):
        return first + X[held.row] @ flat[3:].reshape(16, 3) + flat[:3]

    def objective(flat):
        return weights @ errors_of(moved(flat), held.label) + variance * (flat[3:] ** 2).sum() / 4

    expected = special.softmax(moved(optimize.minimize(objective, np.zeros(51)).x), -1)
    found = run(learner.probabilities, variables, inputs, X[held.row])
    np.testing.assert_allclose(found, [expected], atol=3e-3)


def test_leace_erases_the_attribute_by_the_least_change_and_keeps_the_class():
    random = np.random.RandomState(0)
    labels = random.randint(2, size=4000)
    attributes = np.where(random.rand(4000) < 0.8, labels, random.randint(3, size=4000))
    x = random.randn(4000, 6) @ (np.eye(6) + 0.4 * random.randn(6, 6))
    x = np.float32(x + np.c_[3 * labels, 2 * np.eye(3)[attributes], np.zeros((4000, 2))])
    erased = leace.erase(leace.fit_eraser(x, labels, attributes), x)
    design = np.c_[np.eye(2)[labels], np.eye(3)[attributes][:, 1:]]
    effects = np.linalg.lstsq(design, erased)[0]
    assert abs(effects[2:]).max() < 1e-4 and np.linalg.norm(effects[1] - effects[0]) > 2
    # The paper's Theorem 4.2, by whitening.
    within = x - np.stack([x[labels == y].mean(0) for y in (0, 1)])[labels]
    values, vectors = np.linalg.eigh(np.cov(within.T))
    whiten = vectors / np.sqrt(values) @ vectors.T
    seen = whiten @ within.T @ design[:, 2:]
    removed = np.linalg.inv(whiten) @ seen @ np.linalg.pinv(seen) @ whiten
    np.testing.assert_allclose(erased, x - (x - x.mean(0)) @ removed.T, atol=0.1)


@pytest.mark.parametrize("shape", [(16,), (4, 4, 1)], ids=["features", "pixels"])
def test_distrust_trains_and_predicts_without_the_input_that_shows_the_attribute(shape):
    task = problem(BIASED[:2], val=np.full((2, 2), 20))
    pool = POOL.reshape(len(POOL), -1).copy()
    pool[task.data.val.row, 5] = 200 * task.data.val.attribute
    learner, inputs = set_up("distrust", task, significance=1e-4)
    inputs = inputs._replace(pool=pool.reshape(-1, *shape))
    state = run(learner.init, inputs)
    _, after, _ = one_step(learner, inputs, state)
    before, after = (each.variables["params"]["readout"]["kernel"] for each in (state, after))
    assert list(np.flatnonzero((before == after).all(1))) == [5]
    logits = run(learner.class_logits, state.variables, inputs, np.eye(16).reshape(-1, *shape))
    assert list(np.flatnonzero(~logits[0].any(1))) == [5]


@pytest.mark.parametrize("margin", [0.0, 2.0])
def test_spectral_decoupling_pulls_logits_to_a_margin_that_grows_as_a_class_is_rarer(margin):
    learner, inputs = set_up("spectral_decoupling", weight=0.3, margin=margin)
    state = random_state(learner, inputs)
    batch, _, loss = one_step(learner, inputs, state)
    logits = logits_of(state.variables["params"], batch)
    leads = np.diag(margin * np.log([1, 33 / 27, 33 / 16]))
    targets = (leads - leads.mean(1, keepdims=True))[batch.label]
    expected = errors_of(logits, batch.label) + 0.15 * np.linalg.norm(logits - targets, axis=1) ** 2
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
    over_heads = 0.5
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
    assert loss == pytest.approx(over_heads * (fit + 2 * drift) + 300 * information, 1e-4)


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


@pytest.mark.parametrize("k", [4, 5])
def test_bred_heads_vote_as_the_thesis_does(k):
    learner, inputs = set_up("evolution", problem(BIASED[:2]))
    learner = dataclasses.replace(learner, k=k)
    variables, images = random_state(learner, inputs).variables, 2 * X - 1
    expected = run(EvolvingHeads(learner.model, k=k).predict, variables, inputs, images)
    np.testing.assert_array_equal(run(learner.predict, variables, inputs, images), expected)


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


@pytest.mark.parametrize("arm", {m.learner: arm for arm, m in reversed(ON_PIXELS.items())}.values())
def test_every_method_fits_the_one_loop_and_gives_probabilities_without_the_data(arm):
    learner, inputs = set_up(arm, problem(BIASED[:2] if arm == "evolution" else BIASED))

    def whole_run(inputs):
        carry, metrics = loop.assess(learner, inputs, loop.start(learner, inputs))
        carry, _ = loop.train_round(learner, inputs, carry, metrics)
        probabilities = learner.probabilities(carry.chosen, None, POOL[:5] / np.float32(255))
        return loop.examine(learner, inputs, carry.chosen), probabilities

    found, probabilities = jax.eval_shape(whole_run, inputs)
    assert found["test_correct"].shape == (*found["val_scores"].shape, inputs.data.num_groups)

    assert probabilities.shape == (*found["val_scores"].shape, 5, inputs.data.num_classes)


def test_probabilities_follow_a_method_that_overrides_only_predict():
    class Contrary(Tunable):
        def predict(self, variables, inputs, images):
            return self.model.apply(variables, images).argmin(-1)[None]

    learner, inputs = set_up(Method("mine", Contrary))
    variables = random_state(learner, inputs).variables
    expected = logits_of(variables["params"], inputs.data.test).argmin(-1)
    found = run(learner.probabilities, variables, inputs, X[inputs.data.test.row])
    np.testing.assert_array_equal(found, [np.eye(3)[expected]])
