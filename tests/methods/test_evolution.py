import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.special import expit, softmax

from sbias.data.catalog import load_sources
from sbias.data.dataset import Split
from sbias.methods.evolution import Evolution, EvolvingHeads, FrozenTrunk, Rules, combine
from sbias.models.cnn import CNN
from sbias.training.classifier import Batch, State
from sbias.training.learner import Inputs

KEY = jax.random.key(0)


@pytest.mark.parametrize(
    ("k", "drop", "kept"), [(10, 0.8, 2), (100, 0.8, 20), (100, 0.29, 71), (1, 0.8, 1), (4, 0.0, 4)]
)
def test_survivors_follow_the_published_steps(k, drop, kept):
    accuracies = np.random.default_rng(k).integers(5, 10, k) / 10  # with many ties
    probabilities = softmax(accuracies)
    expected = np.argsort(-probabilities, kind="stable")[:kept]
    survivors, chances = jax.jit(Evolution(drop).survivors)(accuracies)
    np.testing.assert_array_equal(survivors, expected)
    np.testing.assert_allclose(chances, softmax(probabilities[expected]), rtol=1e-5)


def test_a_low_temperature_favours_the_best_survivor():
    _, chances = Evolution(0.5, temperature=0.01).survivors(jnp.array([0.5, 0.9, 0.6, 0.7]))
    assert chances[0] > 0.99


def test_offspring_are_survivors_plus_noise_of_the_given_variance():
    heads = np.repeat(100.0 * np.arange(500)[:, None], 64, axis=1)
    children = np.asarray(jax.jit(Evolution().next_generation)(KEY, heads, np.arange(500) / 500))
    parents = np.round(children.mean(1) / 100).astype(int)
    assert parents.min() >= 400 and len(set(parents)) > 90
    noise = children - heads[parents]
    assert noise.var() == pytest.approx(0.2, rel=0.03) and abs(noise.mean()) < 0.01


def test_vote_and_mean_probability_can_disagree_and_ties_go_by_probability():
    logits = jnp.array([[0.1, 9.0, -9.0], [0.1, 0.1, 0.1], [0.1, -0.1, -0.1], [-9.0, -0.1, 0.1]])
    vote, by_probability = combine(logits)
    assert vote.tolist() == [True, True, False]
    assert by_probability.tolist() == [False, True, False]


@pytest.mark.parametrize("kind", [EvolvingHeads, FrozenTrunk])
def test_a_step_has_the_mean_cross_entropy_and_never_changes_the_heads(kind):
    source = load_sources(["color_mnist"], max_train=8, max_test=8).sources["color_mnist"]
    data, model = source.dataset(0), CNN(outputs=4, widths=(2,), readout_bias=False)
    learner, inputs = kind(model, k=5), Inputs(KEY, source.pool, data, Rules())

    @jax.jit
    def one_step(inputs):
        before = learner.init(inputs)
        images = inputs.data.images(inputs.pool, inputs.data.train)
        features = model.apply({"params": before.variables["params"]}, images)
        return before, features, *learner.step(before, (inputs.data.train, jnp.ones(8)), inputs)

    before, features, after, loss = one_step(inputs)
    p, y = expit(np.asarray(features @ before.variables["heads"].T)), data.train.label[:, None]
    assert loss == pytest.approx(-np.mean(y * np.log(p) + (1 - y) * np.log(1 - p)), rel=1e-5)
    np.testing.assert_array_equal(after.variables["heads"], before.variables["heads"])
    for layer, old in before.variables["params"].items():
        moved = (after.variables["params"][layer]["kernel"] != old["kernel"]).any()
        assert moved == (kind is EvolvingHeads)


def test_few_heads_folded_into_the_readout_give_the_same_logits_and_gradients():
    model, images = (
        CNN(outputs=8, widths=(2,), readout_bias=False),
        jax.random.uniform(KEY, (4, 6, 6, 3)),
    )
    learner, heads = EvolvingHeads(model, k=3), jax.random.normal(KEY, (3, 8))
    params, label = model.init(KEY, images)["params"], np.array([0, 1, 1, 0])
    batch = Batch(images, Split(label, label, label), jnp.ones(4))

    def logits(params):
        return heads @ model.apply({"params": params}, images).T

    @jax.jit
    def both(params):
        ours = jax.grad(lambda p: learner.loss({"params": p, "heads": heads}, batch, None)[0])
        plain = jax.grad(lambda p: optax.sigmoid_binary_cross_entropy(logits(p), label).mean())
        folded = learner.head_logits({"params": params, "heads": heads}, images)
        return (folded, ours(params)), (logits(params), plain(params))

    assert learner._folded({"params": params, "heads": heads})
    jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, atol=1e-5), *both(params))


def test_each_control_changes_only_what_it_names():
    learner = EvolvingHeads(CNN(outputs=1), k=50, evolution=Evolution(noise_variance=0.0))
    state = State({"heads": jnp.arange(50.0)[:, None]}, ())
    # Validation favours the last heads, and test data, which must play no part, the first.
    scores = np.arange(52)[:, None]
    metrics = {"val_correct": scores, "val_count": np.array([99]), "test_correct": scores[::-1]}

    @jax.jit
    def next_heads(rules):
        return learner.between(state, metrics, Inputs(KEY, None, None, rules), 1).variables["heads"]

    assert next_heads(Rules()).min() >= 40
    lucky = set(next_heads(Rules(random_survivors=True)).ravel().tolist())
    assert len(lucky) <= 10 and min(lucky) < 40
    np.testing.assert_array_equal(next_heads(Rules(replace_heads=False)), state.variables["heads"])
    assert learner.score(metrics) == pytest.approx(49 / 99)  # the best head, not a combination
