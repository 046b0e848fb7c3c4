import jax
import numpy as np
import pytest

from sbias.data import irm_cmnist, mnist
from sbias.methods.irm import irm_penalty
from sbias.studies.ours.irm_cmnist.learner import InvariantMLP
from sbias.training.learner import Inputs


@pytest.fixture(scope="module")
def digits():
    return irm_cmnist.load(mnist.load_mnist(), 0, 0)


def flat(blocks):
    real = blocks.environment >= 0
    colour = np.broadcast_to(blocks.colour[:, None], real.shape)
    return blocks.row[real], blocks.label[real], blocks.environment[real], colour[real]


def test_environments_have_the_published_noise_and_share_no_digit(digits):
    train, test = map(flat, digits.draw(0).values())
    assert sorted([*train[0], *test[0]]) == list(range(len(digits.pool)))
    for (rows, label, environment, colour), noise in ((train, (0.2, 0.1)), (test, (0.9,))):
        assert (label != digits.low[rows]).mean() == pytest.approx(0.25, abs=0.03)
        for index, share in enumerate(noise):
            assert (colour != label)[environment == index].mean() == pytest.approx(share, abs=0.02)
    assert digits.low[test[0]].mean() == pytest.approx(0.5, abs=0.04)
    assert set(train[0][train[2] == 0]) != set(flat(digits.draw(1)["train"])[0][train[2] == 0])


def test_the_penalty_is_the_squared_slope_of_the_risk_in_a_logit_scale():
    random = np.random.RandomState(0)
    logits, labels, weights = random.randn(9, 3), random.randint(3, size=9), random.rand(9)

    def risk(scale):
        errors = np.log(np.exp(scale * logits).sum(1)) - scale * logits[np.arange(9), labels]
        return np.average(errors, weights=weights)

    slope = (risk(1 + 1e-6) - risk(1 - 1e-6)) / 2e-6
    assert irm_penalty(logits, labels, weights) == pytest.approx(slope**2, rel=1e-4)
    assert irm_penalty(logits, labels, 0 * weights) == 0


@pytest.mark.parametrize(("grey", "step", "weight"), [(False, 4, 1), (False, 5, 50), (True, 5, 50)])
def test_the_loss_equals_a_literal_one_on_two_channel_images(digits, grey, step, weight):
    learner = InvariantMLP(8, 1e-3, 0.01, 10, 50.0, 5, grey)
    data = digits._replace(train=700).draw(3)
    inputs = Inputs(jax.random.key(0), jax.numpy.asarray(digits.pool), data, None)
    params = jax.tree.map(lambda p: np.asarray(p) + 0.05, learner.init(inputs).params)

    rows, label, environment, colour = flat(data["train"])
    x = np.eye(2)[colour][:, :, None] * digits.pool[rows][:, None] / 255
    x = x.sum(1) if grey else x.reshape(len(x), -1)
    for index, layer in enumerate(params.values()):
        x = (np.maximum(x, 0) if index else x) @ layer["kernel"] + layer["bias"]

    def risks(scale):
        errors = np.logaddexp(0, scale * x[:, 0]) - label * scale * x[:, 0]
        return np.array([errors[environment == index].mean() for index in (0, 1)])

    penalty = (((risks(1 + 1e-6) - risks(1 - 1e-6)) / 2e-6) ** 2).mean()
    l2 = sum((leaf**2).sum() for leaf in jax.tree.leaves(params))
    expected = (risks(1).mean() + 0.01 * l2 + weight * penalty) / weight
    assert jax.jit(learner.loss)(params, step, inputs) == pytest.approx(expected, rel=1e-4)
