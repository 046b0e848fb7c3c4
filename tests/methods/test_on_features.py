"""The methods for frozen features, against references and on a planted shortcut."""

import functools

import jax
import numpy as np
import optax
import pytest
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import NearestCentroid

from sbias.core.features import Unchanged
from sbias.data.dataset import Dataset, Split
from sbias.methods import last_heads, lottery, weak_groups, xrm
from sbias.methods.registry import METHODS
from sbias.methods.tunable import Problem
from sbias.methods.tuning.knobs import Knobs
from sbias.methods.tuning.supplies import Supplies
from sbias.training import loop
from sbias.training.learner import Inputs
from sbias.training.optimizer import Optimizer

WIDTH = 10


def render(rows, examples, look):
    return rows


def planted(classes=2, train=600):
    """The first half of the features shows the class, and the second half the attribute."""
    random, size = np.random.default_rng(0), train + 600
    label = np.arange(size) % 5 % classes
    agrees = random.random(size) < np.where(np.arange(size) < train, 0.95, 1 / classes)
    attribute = (label + ~agrees * random.integers(1, classes, size)) % classes
    pool = random.normal(size=(size, 2 * WIDTH)).astype(np.float32)
    pool[np.arange(size), label] += 2
    pool[np.arange(size), WIDTH + attribute] += 6
    everyone = Split(*np.int32([np.arange(size), label, attribute]))
    parts = (everyone.take(part) for part in np.split(np.arange(size), [train, train + 200]))
    data = Dataset(*parts, {}, render, classes, classes, planted=False)
    return Supplies(data, pool, 0, patch_columns=slice(WIDTH, None))


def set_up(arm, given):
    method = METHODS[arm]
    problem = Problem(given.data, (), (), 4, frozen=True)
    learner = method.learner.build(Unchanged(), problem, optimizer=Optimizer(learning_rate=0.02))
    data, knobs = method.supply(given, by_class=True)
    knobs = Knobs(knobs, **{name: np.float32(v) for name, v in method.settings[0].items()})
    return learner, Inputs(jax.random.key(0), given.pool, data, knobs)


@functools.partial(jax.jit, static_argnums=0)
def trained(learner, inputs):
    def one_round(carry, _):
        return loop.train_round(learner, inputs, carry, {})[0], None

    state = jax.lax.scan(one_round, loop.start(learner, inputs), length=8)[0].state
    return state.variables, learner.evaluate(state, inputs)


@pytest.mark.parametrize("classes", [2, 3])
def test_guesses_are_those_of_nearest_means_that_never_saw_the_example(classes):
    given = planted(classes, train=40)
    data, noise = given.data, np.random.default_rng(1).normal(size=(640, 30))
    train, val = weak_groups.guess_attributes(lambda examples: noise[examples.row], data)
    x, y = noise[data.train.row], data.train.label
    np.testing.assert_array_equal(
        train, cross_val_predict(NearestCentroid(), x, y, cv=LeaveOneOut())
    )
    fitted = NearestCentroid().fit(x, y)
    np.testing.assert_array_equal(val, fitted.predict(noise[data.val.row]))
    assert (train != fitted.predict(x)).any()


def test_the_projection_removes_what_a_regression_on_class_and_guess_gives_to_the_guess():
    given = planted(3)
    train = given.data.train
    x, design = given.features(train), np.c_[np.eye(3)[train.label], np.eye(3)[train.attribute, 1:]]
    effects = np.linalg.lstsq(design, x)[0][3:]
    eraser = weak_groups.fit_projection(x, train.label, train.attribute, 3)
    removed = eraser["read"] @ eraser["write"]
    np.testing.assert_allclose(removed, np.linalg.pinv(effects) @ effects, atol=1e-4)
    assert not weak_groups.fit_projection(x, train.label, train.label, 3)["read"].any()


def test_inferred_groups_cure_a_planted_shortcut_without_reading_an_attribute():
    given = planted()
    learner, inputs = set_up("patch_groups", given)
    variables, metrics = trained(learner, inputs)
    assert (metrics["test_correct"] / metrics["test_count"]).min() > 0.8
    assert not learner.failure(metrics) and "no minority" in learner.failure({"errors": 0})

    train, test = given.data.train, given.data.test
    naive = NearestCentroid().fit(given.features(train), train.label).predict(given.features(test))
    assert np.mean((naive == test.label)[test.label != test.attribute]) < 0.2

    shuffle = np.random.default_rng(2).permutation
    splits = {name: getattr(given.data, name) for name in ("train", "val", "test")}
    scrambled = {name: s._replace(attribute=shuffle(s.attribute)) for name, s in splits.items()}
    blind = Supplies(
        given.data.replace(**scrambled), given.pool, 0, patch_columns=slice(WIDTH, None)
    )
    again, counts = trained(*set_up("patch_groups", blind))
    jax.tree.map(np.testing.assert_array_equal, again, variables)
    np.testing.assert_array_equal(counts["selection_correct"], metrics["selection_correct"])


@pytest.mark.parametrize("classes", [2, 3])
def test_xrm_finds_a_planted_attribute(classes):
    given = planted(classes)
    for guesses, examples in zip(
        xrm.guess_attributes(given), (given.data.train, given.data.val), strict=True
    ):
        against = examples.attribute != examples.label
        assert np.mean((guesses == examples.attribute)[against]) > 0.9
        assert np.mean((guesses == examples.attribute)[~against]) > 0.95


def test_xrms_twins_descend_their_own_halves_and_take_each_others_answers():
    given = planted(3, train=60)
    x, labels = given.features(given.data.train), given.data.train.label
    random = np.random.default_rng(4)
    owner, optimizer = random.permutation(60) % 2, optax.sgd(0.3, 0.9)

    @jax.jit
    @jax.grad
    def gradient(kernels, labels):
        losses = optax.softmax_cross_entropy(x @ kernels, jax.nn.one_hot(labels, 3)[None])
        return sum(
            losses[twin].mean(where=(owner == twin) & (labels == y)) / 3
            for twin, y in np.ndindex(2, 3)
        )

    kernels, current = np.zeros((2, 2 * WIDTH, 3), np.float32), labels.copy()
    state = optimizer.init(kernels)
    for _ in range(4):
        update, state = optimizer.update(gradient(kernels, current), state)
        kernels = kernels + np.asarray(update)
        answers = np.asarray(jax.nn.softmax(x @ kernels))
        for i, luck in enumerate(random.random(60)):
            other = answers[1 - owner[i], i]
            if luck < np.interp(other.max(), [1 / 3, 1], [0, 1]):
                current[i] = other.argmax()
    twins = xrm.train_twins(x, labels, 3, 0.3, seed=4, steps=4)
    np.testing.assert_allclose(twins.kernels, kernels, atol=1e-4)
    np.testing.assert_array_equal(twins.labels, current)
    assert (current != labels).any()


def test_one_twins_mistake_marks_the_minority():
    twins = xrm.Twins(np.array([[[1, 0], [0, 0]], [[0, 0], [1, 0]]]), np.zeros(0))
    x = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    assert xrm.cross_mistakes(twins, x, np.zeros(4)).tolist() == [0, 1, 1, 1]


def test_a_ticket_keeps_the_largest_weights_and_rewinds_and_its_controls_do_not():
    given, masks = planted(), {}
    learner, inputs = set_up("lottery", given)
    start = jax.jit(learner.init)(inputs)
    params = jax.tree.map(lambda w: np.cos(1e3 * np.asarray(w)), start.variables["params"])
    moved, between = (
        start._replace(variables={**start.variables, "params": params}),
        jax.jit(learner.between),
    )
    for arm in ("lottery", "dense_network", "random_mask"):
        own = set_up(arm, given)[1]
        state = between(moved, {}, own, 1)
        jax.tree.map(
            np.testing.assert_allclose, state.variables["params"], start.variables["params"]
        )
        (masks[arm],) = jax.tree.leaves(state.variables["method"]["mask"])
    sizes = np.abs(params["backbone"]["hidden"]["kernel"])
    np.testing.assert_array_equal(masks["lottery"], sizes > np.quantile(sizes, 0.8))
    assert masks["dense_network"].all() and masks["random_mask"].sum() == masks["lottery"].sum()
    assert (masks["random_mask"] & masks["lottery"]).sum() < masks["lottery"].sum() / 2
    later = between(moved, {}, inputs, lottery.LEVELS + 1)
    jax.tree.map(np.testing.assert_array_equal, later, moved)


def test_a_ticket_is_found_on_unbiased_examples_and_trained_on_biased_ones():
    given = planted()
    learner, inputs = set_up("lottery", given)
    plan = jax.jit(learner.plan)
    assert np.isin(plan(inputs, lottery.LEVELS - 1)[0].row, inputs.knobs.unbiased.row).all()
    assert np.isin(plan(inputs, lottery.LEVELS)[0].row, given.data.train.row).all()
    variables, metrics = trained(learner, inputs)
    (mask,), params = jax.tree.leaves(variables["method"]["mask"]), variables["params"]
    assert mask.mean() == pytest.approx(0.04, abs=0.002)

    hidden, x = params["backbone"]["hidden"], given.features(given.data.test)
    units = np.maximum(x @ np.where(mask, hidden["kernel"], 0) + hidden["bias"], 0)
    logits = units @ params["readout"]["kernel"] + params["readout"]["bias"]
    assert metrics["test_correct"].sum() == (logits.argmax(1) == given.data.test.label).sum()
    searching = metrics | {"level": lottery.LEVELS - 1}
    assert learner.score(searching) == -np.inf and learner.failure(searching)
    assert learner.score(metrics) > 0 and not learner.failure(metrics)


def test_selection_offers_every_mask_and_its_controls_one():
    assert last_heads.masks(3).tolist() == [
        *([1, 1, 1], [0, 1, 1], [1, 0, 1], [1, 1, 0]),
        *([1, 0, 0], [0, 1, 0], [0, 0, 1]),
    ]
    whole = planted()
    kept = np.float32([[1, 1], [0, 1], [1, 0]]).repeat(WIDTH, 1)  # a head for each half
    given = Supplies(whole.data, (whole.pool - whole.pool.mean(0))[:, None] * kept, 0)
    worst = {}
    for arm in ("last_heads", "all_heads", "random_heads"):
        _, metrics = trained(*set_up(arm, given))
        worst[arm] = np.min(metrics["test_correct"] / metrics["test_count"], 1).tolist()
    both, shortcut, shape = worst["last_heads"]
    assert shortcut < both < shape - 0.2
    assert worst["all_heads"] == [both] * 3
    assert worst["random_heads"] in ([shortcut] * 3, [shape] * 3)


@pytest.mark.parametrize("classes", [2, 4])
def test_xrm_infers_two_groups_in_each_class(classes):
    given = planted(classes, train=200)
    train, knobs = given.data.train, METHODS["xrm"].prepare(given)
    assert [sets.count for sets in knobs.values()] == [2 * classes] * 2
    found, guesses = knobs["inferred_groups"].of_row[train.row], xrm.guess_attributes(given)[0]
    assert len(set(found)) == len(set(zip(found, guesses == train.label, strict=True))) > classes
    np.testing.assert_array_equal(found // 2, train.label)
    if classes == 2:  # as in the published runs
        np.testing.assert_array_equal(found % 2, guesses)
