"""What one trial of a method is given, beside the data."""

from typing import Any

import jax
import numpy as np
from flax import struct

from sbias.data.dataset import Split


@struct.dataclass
class Sets:
    """A division of the examples, such as into environments."""

    of_row: Any  # int32, for each row of the pool
    count: int = struct.field(pytree_node=False)

    @classmethod
    def of(cls, rows: int, count: int, *parts: tuple[Split, np.ndarray]) -> "Sets":
        """From pairs of examples and their sets, in a pool of so many `rows`."""
        of_row = np.zeros(rows, np.int32)
        for examples, sets in parts:
            of_row[examples.row] = sets
        return cls(of_row, count)

    def __call__(self, examples: Split) -> jax.Array:
        return jax.numpy.asarray(self.of_row)[examples.row]


@jax.tree_util.register_pytree_node_class
class Knobs(dict[str, Any]):
    """A trial's hyperparameters by name, as traced float32, and the method's other inputs."""

    @property
    def unbiased(self) -> Split:
        """The validation examples of a method that `trains_on_validation`. They never select."""
        return self["unbiased"]

    @property
    def unlabelled(self) -> Split:
        return self["unlabelled"]

    @property
    def environments(self) -> Sets:
        return self["environments"]

    def tree_flatten(self) -> tuple[list[Any], tuple[str, ...]]:
        names = tuple(sorted(self))
        return [self[name] for name in names], names

    @classmethod
    def tree_unflatten(cls, names: tuple[str, ...], values: list[Any]) -> "Knobs":
        return cls(zip(names, values, strict=True))
