"""Comparing a loaded model with what its run measured while it trained."""

import numpy as np

from sbias.core.curves import choose
from sbias.methods.evolution import HEADS, EvolvingHeads


def held_out(run):
    """The run's test images and their labels."""
    data, pool = run.job.data, run.job.pool
    if not isinstance(data, dict):
        return np.asarray(data.images(pool, data.test)), data.test.label
    blocks = data["test"]
    used = blocks.environment >= 0
    colours = np.broadcast_to(blocks.colour[:, None], used.shape)[used]
    images = np.zeros((used.sum(), 28, 28, 3), np.uint8)
    images[np.arange(len(images)), ::2, ::2, colours] = pool[blocks.row[used]].reshape(-1, 14, 14)
    return images, blocks.label[used]


def check_accuracy(model, run, selection="last", head=0):
    images, labels = held_out(run)
    correct, record, data = model.predict(images) == labels, run.record, run.job.data
    if isinstance(data, dict):
        np.testing.assert_allclose(correct.mean(), record.curves["test_accuracy"][-1], atol=1e-6)
        return
    if isinstance(run.job.learner, EvolvingHeads):
        head = choose(record, selection, HEADS).predictor
    examined = record.chosen if selection == "val" else record.last
    epoch = record.chosen_round if selection == "val" else -1
    recorded = examined.get("test_correct", record.curves["test_correct"][epoch])[head]
    assert np.bincount(data.group(data.test), correct, len(recorded)).tolist() == recorded.tolist()
