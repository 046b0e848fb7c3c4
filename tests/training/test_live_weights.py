import dataclasses

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest

from sbias.data.catalog import load_sources
from sbias.models.kernels.convolution import Conv
from sbias.training import live_weights
from sbias.training.classifier import Classifier
from sbias.training.learner import Inputs
from sbias.training.optimizer import Optimizer
from sbias.training.schedule import Schedule

SOURCE = load_sources(["color_mnist"], max_train=8, max_test=8).sources["color_mnist"]


class OnOnePixel(nn.Module):
    @nn.compact
    def __call__(self, images, train=False):
        return Conv(2, how="patches", name="conv")(images.mean((1, 2)).T[:, None, None])[:, 0, 0].T


@dataclasses.dataclass(frozen=True)
class Penalised(Classifier):
    def loss(self, variables, batch, inputs):
        loss, updated = super().loss(variables, batch, inputs)
        return loss + optax.tree.norm(variables["params"], squared=True), updated


@pytest.mark.parametrize(
    ("learner", "is_skipped"),
    [
        (Classifier(OnOnePixel()), True),
        (Classifier(OnOnePixel(), Optimizer("sgd"), rate_schedule=Schedule("cosine", 0, 9)), True),
        (Classifier(OnOnePixel(), Optimizer("adamw", weight_decay=0.1)), False),
        (Penalised(OnOnePixel()), False),
    ],
)
def test_weights_are_skipped_only_if_the_full_update_leaves_them(learner, is_skipped, monkeypatch):
    inputs = Inputs(jax.random.key(0), SOURCE.pool, SOURCE.dataset(0), None)

    def two_steps(state):
        for _ in range(2):
            state, _ = learner.step(state, (inputs.data.train, np.ones(8)), inputs)
        return state

    start = learner.init(inputs)
    full = jax.jit(two_steps)(start)
    monkeypatch.setattr(live_weights, "_CACHED", 0)
    program = jax.jit(lambda state: two_steps(state)).lower(start)
    assert ("dynamic_update_slice" in program.as_text()) == is_skipped
    jax.tree.map(
        lambda *pair: np.testing.assert_allclose(*pair, rtol=1e-5), program.compile()(start), full
    )
    before, after = (each.variables["params"]["conv"]["kernel"] for each in (start, full))
    assert (before != after).any((2, 3)).sum() == (1 if is_skipped else 9)
