"""One run over several processes, which `jax.distributed` brings together.

Runs share no gradients, so no array crosses the network. Each process trains its part of the jobs
on its own devices and saves to the shared workdir. They meet after every stage of the study.
"""

import contextlib
import itertools
import sys
import time
from collections.abc import Iterator
from typing import Any

import jax
from jax._src.distributed import global_state

from sbias.errors import UserError, first_line
from sbias.training.team import Part, Stopped, Team

_POLL_SECONDS = 0.05


def join(coordinator: str | None = None, process: Part | None = None) -> "Cluster":
    """Call before JAX starts. Without arguments it asks Slurm, Open MPI or Cloud TPU for them."""
    jax.config.update("jax_enable_preemption_service", False)  # it would take SIGTERM from us
    jax.config.update("jax_cpu_collectives_implementation", None)  # unused, and opens ports
    if coordinator and process:
        if process.number == 0:  # JAX crashes where it cannot listen, so this must come first
            print(
                f"Listening on {coordinator} alone. That must be an address of this machine which "
                "the other processes reach, with a free port.",
                file=sys.stderr,
            )
        jax.distributed.initialize(
            coordinator,
            process.of,
            process.number,
            cluster_detection_method="deactivate",
            coordinator_bind_address=coordinator,  # JAX's default is every interface
        )
    else:
        try:
            jax.distributed.initialize()
        except ValueError as error:
            raise UserError(
                f"--distributed found no Slurm, Open MPI or Cloud TPU job ({error})\n"
                "Elsewhere, give --coordinator=HOST:PORT and --process=I/N."
            ) from None
    jax.devices()  # the processes start their backends together, or time out
    return Cluster(Part(global_state.process_id, global_state.num_processes), global_state.client)


class Cluster(Team):
    """Talks through the coordinator's key-value store.

    JAX's public barrier is a collective operation, which would time out while a slower process
    trains on, and could not be left for a signal.
    """

    def __init__(self, part: Part, store: Any):
        super().__init__(part)
        self._store, self._meetings = store, itertools.count()

    def stop_reason(self) -> str:
        posted = (reason for _, reason in self._store.key_value_dir_get("sbias/stop/"))
        return super().stop_reason() or next(posted, "")

    def meet(self) -> bool:
        place = f"sbias/meeting-{next(self._meetings)}/"
        self._store.key_value_set(f"{place}{self.part.number}", "here")
        while len(self._store.key_value_dir_get(place)) < self.part.of:
            self.check()
            time.sleep(_POLL_SECONDS)
        return True

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """If this process stops or fails, the others save and stop too."""
        with super().working():
            try:
                yield
            except BaseException as error:
                cause = first_line(error).rstrip(".")
                if not (isinstance(error, Stopped) and cause.startswith("process ")):
                    number = self.part.number
                    self._store.key_value_set(f"sbias/stop/{number}", f"process {number}: {cause}")
                raise
