"""Optimiser settings, as a value that can key a compiled program."""

import dataclasses
import math

import optax

from sbias.errors import require


@dataclasses.dataclass(frozen=True)
class Optimizer:
    name: str = "adam"  # or "sgd"
    learning_rate: float = 1e-3
    momentum: float = 0.9  # SGD only
    weight_decay: float = 0.0  # an L2 term added to the gradient

    def __post_init__(self) -> None:
        require(self.name in ("adam", "sgd"), f"Unknown optimizer {self.name!r}; use adam or sgd.")
        require(
            0 < self.learning_rate < math.inf,
            f"A learning_rate must be above 0; got {self.learning_rate}.",
        )
        require(0 <= self.momentum < 1, f"momentum must be in [0, 1); got {self.momentum}.")
        require(self.weight_decay >= 0, f"weight_decay must be 0 or more; got {self.weight_decay}.")

    def build(self) -> optax.GradientTransformation:
        if self.name == "adam":
            update = optax.adam(self.learning_rate)
        else:
            update = optax.sgd(self.learning_rate, self.momentum)
        if self.weight_decay:
            return optax.chain(optax.add_decayed_weights(self.weight_decay), update)
        return update
