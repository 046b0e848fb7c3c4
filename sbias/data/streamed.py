"""An image array that stays on disk, for images that do not fit a device's memory."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import jax
import numpy as np

from sbias.errors import require
from sbias.host.store import hashed_each


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class StreamedPool:
    """A file of raw uint8 images. As a pytree it has no leaves, so nothing goes to a device."""

    path: Path
    shape: tuple[int, ...]  # (N, H, W, C)
    # For each row, its position in the file and the hash of its pixels. Bytes, to be hashable.
    table: bytes = dataclasses.field(repr=False)

    @classmethod
    def of(
        cls, path: Path, shape: tuple[int, ...], slots: np.ndarray, hashes: np.ndarray
    ) -> "StreamedPool":
        return cls(
            path, (len(slots), *shape), np.stack([slots.astype(np.uint64), hashes]).tobytes()
        )

    @property
    def slots(self) -> np.ndarray:
        return np.frombuffer(self.table, np.uint64)[: len(self)]

    @property
    def hashes(self) -> np.ndarray:
        return np.frombuffer(self.table, np.uint64)[len(self) :]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> np.ndarray:
        """Indexing on the host: the first index picks rows, and the others apply within them."""
        first, *within = index if isinstance(index, tuple) else (index,)
        rows = np.asarray(range(len(self))[first] if isinstance(first, slice) else first, np.int64)
        return self._read(rows)[(*[slice(None)] * rows.ndim, *within)]

    def fetch(self, rows: Any) -> Any:
        """The images of `rows`, also from inside a compiled program."""
        if not isinstance(rows, jax.core.Tracer):
            return self[np.asarray(rows)]
        result = jax.ShapeDtypeStruct((*rows.shape, *self.shape[1:]), np.uint8)
        return jax.pure_callback(self._read, result, rows, vmap_method="expand_dims")

    def _read(self, rows: Any) -> np.ndarray:
        rows, size = np.asarray(rows), math.prod(self.shape[1:])
        images = np.empty((rows.size, size), np.uint8)
        # Read and not mapped: mapped pages would count as this process's memory.
        with self.path.open("rb", buffering=0) as file:
            for slot, image in zip(self.slots[rows.ravel()].tolist(), images, strict=True):
                file.seek(slot * size)
                require(file.readinto(image) == size, f"{self.path} was cut short. Run again.")
        return images.reshape(*rows.shape, *self.shape[1:])


def hashes_of(pool: np.ndarray | StreamedPool, rows: np.ndarray) -> np.ndarray:
    """Of these rows' pixels."""
    if isinstance(pool, StreamedPool):
        return np.asarray(pool.hashes[rows])
    return hashed_each(pool[row] for row in rows)
