import jax
import numpy as np
import pytest
from scipy import optimize, special

from sbias.methods.shared.refit import balancing_weights, fit_readout

fit = jax.jit(fit_readout, static_argnums=3)


def problem(seed):
    """Features as a network's: offset, one loud direction, and the class in quiet ones."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=120)
    features = rng.normal(size=(120, 200)) + 0.3 * rng.normal(size=(3, 200))[labels]
    features += 7 + 10 * rng.normal(size=(120, 1))
    features[:, 0] = 0
    weights = rng.random(120) * (np.arange(120) < 100)
    return features.astype(np.float32), labels, np.float32(weights / weights.sum())


def optimum(features, labels, weights, l2):
    """SciPy's probabilities for the documented objective."""
    centred = features.astype(float) - weights.astype(float) @ features
    x = np.c_[centred / np.sqrt((weights @ centred**2).mean()), np.ones(len(labels))]
    targets, penalised = np.eye(3)[labels], np.arange(x.shape[1])[:, None] < features.shape[1]

    def loss(flat):
        w = flat.reshape(-1, 3)
        logs = special.log_softmax(x @ w, 1)
        value = -weights @ (logs * targets).sum(1) + l2 / 2 * (penalised * w**2).sum()
        slope = x.T @ (weights[:, None] * (np.exp(logs) - targets)) + l2 * penalised * w
        return value, slope.ravel()

    options = {"ftol": 1e-14, "gtol": 1e-9}
    best = optimize.minimize(loss, np.zeros(3 * x.shape[1]), (), "L-BFGS-B", True, options=options)
    return special.softmax(x @ best.x.reshape(-1, 3), 1)


def probabilities(readout, features):
    return special.softmax(
        features @ np.asarray(readout["kernel"]) + np.asarray(readout["bias"]), 1
    )


@pytest.mark.parametrize("l2", [1e-3, 1e-2, 1.0, 100.0])
def test_the_readout_is_the_optimum_also_on_examples_without_weight(l2):
    features, labels, weights = problem(0)
    ours = probabilities(fit(features, labels, weights, 3, l2), features)
    np.testing.assert_allclose(ours, optimum(features, labels, weights, l2), atol=5e-3)


def test_constant_features_give_the_class_shares():
    features, labels, weights = problem(1)
    constant = np.full_like(features, 3.3)
    ours = probabilities(fit(constant, labels, weights, 3, 1e-2), constant)
    np.testing.assert_allclose(ours[0], np.bincount(labels, weights), atol=5e-3)


def test_groups_with_examples_weigh_the_same():
    groups = np.array([0, 0, 0, 3, 2, 2])
    totals = np.bincount(groups, balancing_weights(groups, 5), 5)
    np.testing.assert_allclose(totals, np.array([1, 0, 1, 1, 0]) / 3, 1e-6)
