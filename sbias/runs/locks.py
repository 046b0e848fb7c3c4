"""Who may write to a workdir: one whole run, or the parts of one division of it.

The system frees a lock however its process ends.
"""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import filelock

from sbias.errors import UserError, require
from sbias.training.team import Part

_GATE_SECONDS = 600  # a whole job array may be queuing


@contextlib.contextmanager
def gate(workdir: Path) -> Iterator[None]:
    """Creates the folder, and admits one starting process at a time."""
    with _hold(workdir, workdir / ".locks" / "gate", _GATE_SECONDS):
        yield


@contextlib.contextmanager
def claim(workdir: Path, kind: str = "", part: Part | None = None) -> Iterator[bool]:
    """Locks the workdir, or one part of it. Yields whether another part is at work already."""
    own = _lock_of(workdir, kind, part) if part else workdir / ".lock"
    peers = {_lock_of(workdir, kind, Part(n, part.of)) for n in range(part.of)} if part else set()
    with _hold(workdir, own, 1):
        others = set(_all_locks(workdir)) - {own}
        require(not any(map(_is_held, others - peers)), _busy(workdir))
        yield any(map(_is_held, others & peers))


def is_in_use(workdir: Path) -> bool:
    return any(map(_is_held, _all_locks(workdir)))


def see_each_other(workdir: Path, kind: str, parts: int) -> bool:
    """Whether every part has locked this folder, and not a local folder with the same path."""
    os.utime(workdir / ".locks")  # makes an NFS client list the folder afresh
    return {_lock_of(workdir, kind, Part(n, parts)) for n in range(parts)} <= {*_all_locks(workdir)}


def _lock_of(workdir: Path, kind: str, part: Part) -> Path:
    return workdir / ".locks" / f"{kind}-{part.number}-of-{part.of}"


def _all_locks(workdir: Path) -> list[Path]:
    return [*workdir.glob(".lock"), *workdir.glob(".locks/*-of-*")]


def _busy(workdir: Path) -> str:
    return f"Another run is using the workdir {workdir}. Wait for it, or choose another --workdir."


def _is_held(path: Path) -> bool:
    try:
        # Waits a moment, in case the holder is only testing the lock too.
        with filelock.FileLock(path, timeout=0.1):
            return False
    except OSError as error:  # a read-only copy cannot be in use
        return isinstance(error, filelock.Timeout)


@contextlib.contextmanager
def _hold(workdir: Path, path: Path, seconds: float) -> Iterator[None]:
    lock = filelock.FileLock(path, timeout=seconds)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise UserError(_busy(workdir)) from None
    except OSError as error:
        cause = "it is a file" if workdir.is_file() else error.strerror
        raise UserError(
            f"Cannot write to the workdir {workdir} ({cause}). Choose another --workdir."
        ) from None
    try:
        yield
    finally:
        lock.release()
