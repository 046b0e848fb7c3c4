"""Running a one-run function for a chunk of runs: `vmap` within a device, sharded across them."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from sbias.host import compute
from sbias.training.branching import TOGETHER
from sbias.training.learner import Inputs, Learner

_RUNS, _SHARED = PartitionSpec("runs"), PartitionSpec()
_LOW_EFFORT = {"xla_backend_optimization_level": 1}


@dataclasses.dataclass(frozen=True)
class Layout:
    """A chunk holds `devices` × `width` runs, and bounds the memory of a sweep."""

    devices: int
    width: int
    # A device that is only described, in place of this process's own. Programs compile for it.
    target: jax.Device | None = None

    @classmethod
    def for_runs(cls, runs: int, devices: int = 0, width: int = 0) -> "Layout":
        """The layout that wastes least on padding, within the given limits (0: automatic)."""
        devices = min(devices or jax.local_device_count(), jax.local_device_count())
        # One run at a time keeps a CPU core's working set in its cache.
        width = width or (1 if compute.for_cpu() else 8)
        chunks = -(-runs // (devices * width))
        per_chunk = -(-runs // chunks)
        width = -(-per_chunk // devices)
        return cls(-(-per_chunk // width), width)

    @property
    def size(self) -> int:
        return self.devices * self.width

    @property
    def mesh(self) -> Mesh:
        devices = [self.target] if self.target else jax.local_devices()[: self.devices]
        return Mesh(np.array(devices), ("runs",))

    def share(self, tree: Any) -> Any:
        return jax.device_put(tree, NamedSharding(self.mesh, _SHARED))

    def stack(self, trees: Sequence[Any]) -> Any:
        """One tree per run, placed on the devices. Spare slots repeat the last run."""
        padded = [*trees, *[trees[-1]] * (self.size - len(trees))]
        stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *padded)
        return jax.device_put(stacked, NamedSharding(self.mesh, _RUNS))


def pick(tree: Any, slot: int | slice) -> Any:
    """One run's part of a stacked tree."""
    return jax.tree.map(lambda leaf: leaf[slot], tree)


@functools.lru_cache(maxsize=128)  # a search compiles more programs than a process can map
def over_runs(
    function: Callable[..., Any],
    learner: Learner,
    layout: Layout,
    consumes: bool = False,
    brief: bool = False,
) -> Any:
    """Compiles `function(learner, inputs, *args)` as `(pool, (seed, data, knobs), *args)`.

    Everything but `pool` gains a leading axis of runs. With `consumes`, the first of `args`
    gives its memory to the result. A `brief` function is not worth the CPU compiler's full effort.
    """

    def one_run(pool: Any, own: Any, *args: Any) -> Any:
        seed, data, knobs = own
        return function(learner, Inputs(jax.random.key(seed), pool, data, knobs), *args)

    def one_device(pool: Any, *stacked: Any) -> Any:
        if layout.width > 1:
            return jax.vmap(functools.partial(one_run, pool), axis_name=TOGETHER)(*stacked)
        # Even a batch axis of one sends CPU matrix products down a slower path.
        return jax.tree.map(lambda leaf: leaf[None], one_run(pool, *pick(stacked, 0)))

    def all_devices(pool: Any, *stacked: Any) -> Any:
        # With check_vma, gradients of parameters that start equal would be summed across runs.
        return jax.shard_map(
            one_device,
            mesh=layout.mesh,
            in_specs=(_SHARED, *[_RUNS] * len(stacked)),
            out_specs=_RUNS,
            check_vma=False,
        )(pool, *stacked)

    on_cpu = layout.mesh.devices[0].platform == "cpu"
    return jax.jit(
        all_devices,
        donate_argnums=(2,) if consumes else (),
        out_shardings=NamedSharding(layout.mesh, _RUNS),
        compiler_options=_LOW_EFFORT if brief and on_cpu else None,
    )
