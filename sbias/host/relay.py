"""Dividing a cached computation among hosts that share a folder, and perhaps not their caches."""

import contextlib
import contextvars
import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sbias.host.store import Compute, Store

_FOLDER = contextvars.ContextVar[Path | None]("relay", default=None)
_COPIED = 8192  # arrays at a time


@contextlib.contextmanager
def through(folder: Path | None) -> Iterator[None]:
    token = _FOLDER.set(folder)
    try:
        yield
    finally:
        _FOLDER.reset(token)


def load(cache: Store, keys: np.ndarray, compute: Compute, title: str) -> np.ndarray:
    """`cache.load`. Within `through`, what the cache lacks comes by way of that folder."""
    if (folder := _FOLDER.get()) is None:
        return cache.load(keys, compute, title)
    common = dataclasses.replace(cache, folder=folder / cache.folder.name, is_divided=True)

    def among(positions: np.ndarray) -> tuple[np.ndarray, Compute, str]:
        return keys[positions], lambda chosen: compute(positions[chosen]), title

    def copied(positions: np.ndarray) -> Iterator[np.ndarray]:
        for start in range(0, len(positions), _COPIED):
            yield common.load(*among(positions[start : start + _COPIED]))

    # Before the cache's lock is taken, or hosts that do share it would work one after another.
    common.fill(*among(np.flatnonzero(cache.find(keys).slots < 0)))
    return cache.load(keys, copied, title)
