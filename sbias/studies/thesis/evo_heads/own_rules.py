"""The selection rules that a user names among the arms, and their checks before training."""

import jax
import numpy as np

from sbias.user_code.functions import OwnFunction

_CONTRACT = (
    "It must be a pure function (key, heads, accuracies) -> heads, where both sets of heads have "
    "the shape (k, features), and accuracies has (k,). See docs/own_functions.md."
)


def load(spec: str) -> OwnFunction:
    return OwnFunction.load(spec, "selection rule", _CONTRACT)


def check(rule: OwnFunction, k: int, features: int) -> None:
    """Tries it on random heads."""
    random = np.random.default_rng(0)
    heads = random.standard_normal((1, k, features), np.float32)
    accuracies = random.uniform(0.4, 0.9, (1, k)).astype(np.float32)
    rule.compiled((k, features))(jax.random.key(0)[None], heads, accuracies)
