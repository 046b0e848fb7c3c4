"""A tiny problem and a linear model, on which NumPy can follow any method."""

import flax.linen as nn
import jax
import numpy as np
from scipy import special

from sbias.data.dataset import Dataset, Split
from sbias.methods.registry import METHODS
from sbias.methods.tunable import Problem
from sbias.methods.tuning.knobs import Knobs
from sbias.methods.tuning.supplies import Supplies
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


def set_up(method, task=None, steps=4, environments=None, **knobs):
    task, method = task or problem(), METHODS[method] if isinstance(method, str) else method
    learner = method.learner.build(
        Flatten(),
        task,
        optimizer=Optimizer("sgd", RATE, 0),
        batch_size=BATCH,
        steps_per_round=steps,
    )
    data, given = method.supply(
        Supplies(
            task.data, POOL, 0, environments=environments, other_version=np.arange(len(POOL)) ^ 1
        )
    )
    knobs = Knobs(given | method.settings[0] | knobs)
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


# The methods that train on any backbone, without their controls.
ON_PIXELS = {
    name: method
    for name, method in METHODS.items()
    if not (method.control_of or method.obstacle(problem(BIASED[:2])))
}
