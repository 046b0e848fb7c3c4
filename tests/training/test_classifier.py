import flax.linen as nn
import jax
import numpy as np
from scipy.special import softmax

from sbias.data.catalog import load_sources
from sbias.models.cnn import CNN
from sbias.training import batches
from sbias.training.classifier import Classifier
from sbias.training.jobs import Job
from sbias.training.learner import stream
from sbias.training.optimizer import Optimizer
from sbias.training.sweep import Sweep

SOURCE = load_sources(["color_mnist"], max_train=50, max_test=70).sources["color_mnist"]


class Linear(nn.Module):
    @nn.compact
    def __call__(self, images, train=False):
        flat = images.reshape(len(images), -1)
        return flat @ self.param("w", nn.initializers.zeros, (flat.shape[1], 2))


def test_training_and_counting_equal_a_numpy_version(tmp_path):
    data = SOURCE.dataset(7, correlation=0.8, alpha=0.3)
    learner = Classifier(Linear(), Optimizer("sgd", 0.01, 0.9, weight_decay=0.1), batch_size=16)
    (outcome,) = Sweep(tmp_path).run([Job({}, 7, learner, 2, SOURCE.pool, data)])

    def flat(examples):
        return data.images(SOURCE.pool, examples).reshape(examples.size, -1)

    w, velocity = np.zeros((2, 28 * 28 * 3, 2))
    plan = batches.shuffled(stream(jax.random.key(7), "order"), 50, 16, 0, steps=8)
    for positions, weights in zip(*map(np.asarray, plan), strict=True):
        batch = data.train.take(positions[weights == 1])  # each epoch ends with a batch of two
        errors = softmax(flat(batch) @ w, 1) - np.eye(2)[batch.label]
        velocity = 0.9 * velocity + flat(batch).T @ errors / batch.size + 0.1 * w
        w = w - 0.01 * velocity
    trained = outcome.checkpoint()["state"]["variables"]["params"]["w"]
    np.testing.assert_allclose(trained, w, atol=1e-6)

    for split in ("train", "val", "test"):
        examples = getattr(data, split)
        right, group = (flat(examples) @ w).argmax(1) == examples.label, data.group(examples)
        for measured in (outcome.record.last, {k: v[-1] for k, v in outcome.record.curves.items()}):
            assert list(measured[f"{split}_correct"][0]) == list(np.bincount(group, right, 4))
            assert list(measured[f"{split}_count"]) == list(np.bincount(group, minlength=4))
    swapped = data.test._replace(attribute=1 - data.test.attribute)
    flips = ((flat(data.test) @ w).argmax(1) != (flat(swapped) @ w).argmax(1)).sum()
    assert outcome.record.last["test_flips"] == [flips] and 0 < flips < 70


def test_a_cnn_seed_alone_equals_that_seed_among_others(tmp_path):
    """Biases that start at zero, and batch statistics, must not mix across devices or `vmap`."""
    learner = Classifier(CNN(widths=(3,), batch_norm=True), Optimizer("sgd", 0.05), batch_size=16)
    jobs = [Job({}, seed, learner, 2, SOURCE.pool, SOURCE.dataset(seed)) for seed in range(4)]
    crowd = [run.checkpoint()["state"] for run in Sweep(tmp_path / "crowd", 2, 2).run(jobs)]
    alone = Sweep(tmp_path / "alone", 1, 1).run(jobs[2:3])[0].checkpoint()["state"]
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-5), crowd[2], alone)
    means = [state["variables"]["batch_stats"]["norm1"]["mean"] for state in crowd]
    assert np.abs(means[2] - means[3]).max() > 1e-3
