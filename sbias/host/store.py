"""Arrays of one shape on disk, one for each key, that survive a kill and other writers.

The file `values` holds the arrays end to end. The file `index` has an entry for each, written
after it, so an array without a sound entry counts as absent. Both only grow.
"""

import collections
import contextlib
import dataclasses
import hashlib
import math
import os
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import filelock
import numpy as np

from sbias.host import counting

# Work is saved as soon as it reaches one of these.
SAVE_ARRAYS, _SAVE_BYTES, _SAVE_SECONDS = 256, 1 << 25, 10.0
BLOCK, _MOST_BLOCKS = 256, 1024  # a divided store's blocks have at least so many keys, on average
_ENTRY_BYTES = 24  # three uint64: the key, the array's hash, and a check on both

# From ascending positions in a list of keys to their arrays, in batches.
Batch = np.ndarray | Sequence[np.ndarray]
Compute = Callable[[np.ndarray], Iterable[Batch]]


class Found(NamedTuple):
    slots: np.ndarray  # each key's position in `values`, or -1
    hashes: np.ndarray


def hashed(content: bytes | memoryview) -> int:
    """64 bits, for a key or to tell contents apart."""
    return int.from_bytes(hashlib.sha256(content).digest()[:8])


def hashed_each(arrays: Iterable[np.ndarray]) -> np.ndarray:
    """A uint64 key for each array's content."""
    return np.fromiter((hashed(array.tobytes()) for array in arrays), np.uint64)


@dataclasses.dataclass(frozen=True)
class Store:
    folder: Path
    shape: tuple[int, ...]
    dtype: np.dtype
    # Whether processes that want the same keys each compute some. If not, one computes them all.
    is_divided: bool = False

    @classmethod
    def of(cls, parent: Path, about: object, shape: tuple[int, ...], dtype: np.dtype) -> "Store":
        """The repr of `about` must cover all that an array depends on, apart from its key."""
        name = hashlib.sha256(ascii((about, shape, dtype.str)).encode()).hexdigest()[:32]
        return cls(parent / name, shape, dtype)

    @property
    def values(self) -> Path:
        return self.folder / "values"

    @property
    def array_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def find(self, keys: np.ndarray) -> Found:
        """Where the arrays of these uint64 keys are. It reads none of them."""
        count = self._count()
        content = (self.folder / "index").read_bytes()[: count * _ENTRY_BYTES] if count else b""
        stored, hashes, checks = np.frombuffer(content, "<u8").reshape(-1, 3).T
        # A first sieve by the lowest bits, so that a batch's few keys cost no sort of the index.
        slots = np.flatnonzero(np.isin(stored.astype("u2"), keys.astype("u2"), kind="table"))
        slots = slots[checks[slots] == _checks(stored[slots], hashes[slots], slots)]
        if not len(slots):
            return Found(np.full(len(keys), -1), np.zeros(len(keys), np.uint64))
        slots = slots[np.argsort(stored[slots], kind="stable")]
        # The last of a key's arrays, which has replaced any damaged one.
        slots = slots[np.searchsorted(stored[slots], keys, "right") - 1]
        return Found(np.where(stored[slots] == keys, slots, -1), hashes[slots])

    def fill(self, keys: np.ndarray, compute: Compute, title: str) -> Found:
        """Computes the arrays that are absent, and leaves all on disk."""
        self._complete(keys, compute, title, lambda: self.find(keys).slots < 0)
        return self.find(keys)

    def load(self, keys: np.ndarray, compute: Compute, title: str) -> np.ndarray:
        """The arrays, after computing those that are absent or damaged."""
        arrays = np.zeros((len(keys), *self.shape), self.dtype)
        lacking = np.ones(len(keys), bool)

        def read() -> np.ndarray:
            slots, hashes = self.find(keys)
            if len(wanted := np.flatnonzero(lacking & (slots >= 0))):
                with self.values.open("rb", buffering=0) as file:
                    for position in wanted:
                        target = arrays[position : position + 1].reshape(-1).view(np.uint8).data
                        file.seek(int(slots[position]) * self.array_bytes)
                        file.readinto(target)
                        lacking[position] = hashed(target) != hashes[position]
            return lacking

        self._complete(keys, compute, title, read)
        if read().any():
            raise OSError(f"{self.folder} does not keep what is written to it")
        return arrays

    def _complete(
        self, keys: np.ndarray, compute: Compute, title: str, lacking: Callable[[], np.ndarray]
    ) -> None:
        if not (left := int(lacking().sum())):
            return
        self.folder.mkdir(parents=True, exist_ok=True)

        def progress(left: int) -> Generator[int]:
            with contextlib.closing(self._claimed(keys, title)) as blocks:
                for block in blocks:
                    absent = lacking()
                    wanted = np.flatnonzero(absent & block)
                    todo = np.sort(wanted[np.unique(keys[wanted], return_index=True)[1]])
                    own = len(todo) + int((absent & ~block).sum())
                    if left > own:  # repeated keys, and the work of other processes
                        yield left - own
                    left = own - len(todo)
                    if len(todo):
                        yield from self._saved_as_they_come(keys[todo], compute(todo))

        # Closed at once on an error, which saves the work so far and frees the lock.
        with contextlib.closing(progress(left)) as steps:
            for _ in counting.counted(steps, title, len(keys), len(keys) - left, int):
                pass

    def _claimed(self, keys: np.ndarray, title: str) -> Generator[np.ndarray]:
        """Each block of the keys as a mask, while no other process works on it.

        Blocks that are taken come last. By then they are done, unless their process died.
        """
        count, name = 1, f"{hashed(keys.tobytes()):016x}"
        if self.is_divided:
            # A power of two, so that processes that want nearly the same keys agree on it.
            count = min(1 << (len(keys) // (2 * BLOCK)).bit_length(), _MOST_BLOCKS)
            name = f"of-{count}"
        waiting = collections.deque((block, 0.0) for block in range(count))
        while waiting:
            block, patience = waiting.popleft()
            try:
                lock = filelock.FileLock(self.folder / f"{block}-{name}.lock").acquire(patience)
            except filelock.Timeout:
                if patience:
                    counting.say(f"{title}: waiting for another run, which is doing the same.")
                waiting.append((block, -1 if patience else counting.QUIET_SECONDS))
                continue
            with lock:
                yield keys % count == block

    def _saved_as_they_come(self, keys: np.ndarray, batches: Iterable[Batch]) -> Iterator[int]:
        """Yields the size of each batch."""
        most = min(SAVE_ARRAYS, _SAVE_BYTES // self.array_bytes)
        unsaved: dict[int, bytes] = {}
        waiting, saved_at = iter(keys.tolist()), time.monotonic()
        try:
            for batch in batches:
                for array in batch:
                    unsaved[next(waiting)] = (
                        np.asarray(array, self.dtype).reshape(self.shape).tobytes()
                    )
                if len(unsaved) >= most or time.monotonic() - saved_at >= _SAVE_SECONDS:
                    self._append(unsaved)
                    unsaved, saved_at = {}, time.monotonic()
                yield len(batch)
        finally:
            self._append(unsaved)

    def _append(self, arrays: dict[int, bytes]) -> None:
        keys = np.array(list(arrays), np.uint64)
        hashes = np.array(list(map(hashed, arrays.values())), np.uint64)
        with filelock.FileLock(self.folder / "append.lock"):
            count = self._count()
            slots = count + np.arange(len(keys))
            entries = np.stack([keys, hashes, _checks(keys, hashes, slots)], 1).astype("<u8")
            with self.values.open("ab") as values, (self.folder / "index").open("ab") as index:
                # Drops what a killed writer left half done.
                index.truncate(count * _ENTRY_BYTES)
                values.truncate(count * self.array_bytes)
                values.writelines(arrays.values())
                values.flush()
                os.fsync(values.fileno())
                index.write(entries.tobytes())

    def _count(self) -> int:
        """How many arrays both files hold."""
        try:
            entries = (self.folder / "index").stat().st_size // _ENTRY_BYTES
            return min(entries, self.values.stat().st_size // self.array_bytes)
        except FileNotFoundError:
            return 0


def _checks(keys: np.ndarray, hashes: np.ndarray, slots: np.ndarray) -> np.ndarray:
    return keys + hashes + (slots + 1).astype(np.uint64)
