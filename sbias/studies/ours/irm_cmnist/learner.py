"""Full-batch training of an MLP with the IRM penalty, by the protocol of Arjovsky et al. (2019)."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from sbias.data.irm_cmnist import TRAIN_COLOUR_NOISE, Blocks
from sbias.errors import require
from sbias.methods.irm import irm_penalty
from sbias.models.kernels.convolution import project
from sbias.training.branching import either
from sbias.training.learner import Inputs, Learner, Metrics, stream
from sbias.training.optimizer import Optimizer

STEPS_PER_ROUND = 25
Params = dict[str, dict[str, jax.Array]]


class State(NamedTuple):
    params: Params
    opt_state: optax.OptState
    step: jax.Array


@dataclasses.dataclass(frozen=True)
class InvariantMLP(Learner):
    width: int
    learning_rate: float
    l2: float
    steps: int
    penalty_weight: float  # from `switch_step` on, and 1 before; 0: never a penalty
    switch_step: int
    grey: bool  # the two colour channels are summed

    def __post_init__(self) -> None:
        self._optimizer()
        for name in ("width", "steps"):
            require(getattr(self, name) >= 1, f"An arm's {name} must be at least 1.")
        for name in ("l2", "penalty_weight", "switch_step"):
            require(getattr(self, name) >= 0, f"An arm's {name} cannot be negative.")

    @property
    def rounds(self) -> int:
        return -(-self.steps // STEPS_PER_ROUND)

    def init(self, inputs: Inputs) -> State:
        sizes = (inputs.pool.shape[1] * (1 if self.grey else 2), self.width, self.width, 1)
        keys = jax.random.split(stream(inputs.key, "weights"), 3)
        params = {
            f"layer{index + 1}": {
                "kernel": jax.nn.initializers.xavier_uniform()(key, sizes[index : index + 2]),
                "bias": jnp.zeros(sizes[index + 1]),
            }
            for index, key in enumerate(keys)
        }
        return State(params, self._optimizer().init(params), jnp.int32(0))

    def logits(self, params: Params, pool: jax.Array, examples: Blocks) -> jax.Array:
        """(blocks, size). An empty channel adds nothing, so its half of the first layer is idle."""
        first, second, last = (params[f"layer{index}"] for index in (1, 2, 3))
        by_channel = first["kernel"].reshape(-1, pool.shape[1], self.width)

        def block(examples: Blocks) -> jax.Array:
            x = pool[examples.row].T / jnp.float32(255)
            x = project(by_channel[0 if self.grey else examples.colour], x)
            x = project(second["kernel"], jax.nn.relu(x + first["bias"][:, None]))
            return last["kernel"][:, 0] @ jax.nn.relu(x + second["bias"][:, None]) + last["bias"]

        return jax.lax.map(block, examples)

    def loss(self, params: Params, step: jax.Array, inputs: Inputs) -> jax.Array:
        train = inputs.data["train"]
        logits, labels = self.logits(params, inputs.pool, train).ravel(), train.label.ravel()
        errors = optax.sigmoid_binary_cross_entropy(logits, labels)
        environments = jnp.arange(len(TRAIN_COLOUR_NOISE))[:, None]
        members = (train.environment.ravel() == environments).astype(jnp.float32)
        loss = (members @ errors / members.sum(1)).mean()
        loss += self.l2 * optax.tree.norm(params, squared=True)
        if not self.penalty_weight:
            return loss
        two_classes = jnp.stack([jnp.zeros_like(logits), logits], -1)
        penalty = jax.vmap(irm_penalty, (None, None, 0))(two_classes, labels, members).mean()
        weight = jnp.where(step >= self.switch_step, self.penalty_weight, 1.0)
        return (loss + weight * penalty) / jnp.maximum(weight, 1.0)

    def plan(self, inputs: Inputs, round_index: jax.Array) -> jax.Array:
        return round_index * STEPS_PER_ROUND + jnp.arange(STEPS_PER_ROUND) < self.steps

    def step(self, state: State, item: jax.Array, inputs: Inputs) -> tuple[State, jax.Array]:
        def update() -> tuple[State, jax.Array]:
            loss, gradients = jax.value_and_grad(self.loss)(state.params, state.step, inputs)
            updates, opt_state = self._optimizer().update(gradients, state.opt_state)
            params: Any = optax.apply_updates(state.params, updates)
            return State(params, opt_state, state.step + 1), loss

        # The last round may be short.
        return either(item, update, lambda: (state, jnp.float32(0)))

    def evaluate(self, state: State, inputs: Inputs) -> Metrics:
        metrics = {"step": state.step}
        for split, examples in inputs.data.items():
            right = (self.logits(state.params, inputs.pool, examples) > 0) == examples.label
            metrics[f"{split}_accuracy"] = right.mean(where=examples.environment >= 0)
        return metrics

    def score(self, metrics: Metrics) -> jax.Array:
        return metrics["step"]  # the protocol has no validation data, and reports the last step

    def snapshot(self, state: State) -> Params:
        return state.params

    def examine(self, snapshot: Params, inputs: Inputs) -> Metrics:
        return {"weight_norm": optax.tree.norm(snapshot)}

    def _optimizer(self) -> optax.GradientTransformation:
        return Optimizer("adam", self.learning_rate).build()
