"""One run's folder, which keeps its newest two checkpoints.

`round-N/` is an Orbax checkpoint of the `Carry` after N rounds, as nested dicts of NumPy arrays,
so it opens on any machine. `round-N.npz` holds the measurements up to there and a checksum of each
of Orbax's files; it is written last, and marks the pair as whole.
"""

import dataclasses
import io
import os
import re
import shutil
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import serialization

from sbias.errors import UserError, first_line
from sbias.host.files import write_atomically
from sbias.training import orbax_io

SETTLED = "settled"  # a curve that, once true, ends a run before its last round


@dataclasses.dataclass(frozen=True)
class Record:
    """What a run has measured."""

    curves: dict[str, np.ndarray]  # metric -> (rounds + 1, ...), from before training; and "loss"
    last: dict[str, np.ndarray]  # `examine` of the last state; empty until the run has finished
    chosen: dict[str, np.ndarray]  # the same for the state chosen on validation data
    chosen_round: int
    diverged_round: int  # 0 if the run never diverged

    @property
    def rounds(self) -> int:
        return len(self.curves["loss"]) - 1

    @property
    def settled(self) -> bool:
        return bool(self.last and SETTLED in self.curves and self.curves[SETTLED][-1])


_PARTS = ("curves", "last", "chosen")
# These say nothing about the files.
_NOT_DAMAGE = (PermissionError, MemoryError, ImportError, ChildProcessError)


def newest_round(folder: Path) -> int:
    """The last round saved whole, or 0."""
    names = (re.fullmatch(r"round-(\d+)\.npz", path.name) for path in folder.glob("round-*.npz"))
    return max((int(name[1]) for name in names if name), default=0)


def newest_sound_round(folder: Path, warn: Callable[[str], None]) -> int:
    """`newest_round`, after setting aside the checkpoints that are damaged."""
    while newest := newest_round(folder):
        path = folder / f"round-{newest}"
        try:
            _verify(path)
            break
        except _NOT_DAMAGE:
            raise
        except Exception as error:  # NumPy, Orbax and TensorStore raise many kinds
            _set_aside(path)
            before = newest_round(folder)
            remedy = f"Falling back to round {before}" if before else "Training that run again"
            warn(
                f"The checkpoint {path} is damaged ({_cause(error)}). {remedy}; "
                f"the files are kept as damaged-{path.name}."
            )
    return newest


def save(folder: Path, carry: Any, record: Record) -> None:
    path = folder / f"round-{record.rounds}"
    before = f"round-{newest_round(folder)}"
    tree = jax.tree.map(np.asarray, serialization.to_state_dict(carry))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _keep_only(folder, before)  # also clears what a kill left half-written
        orbax_io.save(path, tree)
    except Exception as error:
        _keep_only(folder, before)
        raise UserError(
            f"Cannot write the checkpoint {path} ({_cause(error)}).\nCheck the free space and the "
            "folder's permissions. Earlier checkpoints are intact, and the same command resumes."
        ) from error
    files = sorted(file for file in path.rglob("*") if file.is_file())
    arrays: dict[str, Any] = {
        f"{part}/{key}": value for part in _PARTS for key, value in getattr(record, part).items()
    }
    arrays["files"] = [file.relative_to(path).as_posix() for file in files]
    arrays["checksums"] = [_checksum(file) for file in files]
    file = io.BytesIO()
    np.savez(file, chosen_round=record.chosen_round, diverged_round=record.diverged_round, **arrays)
    write_atomically(path.with_suffix(".npz"), file.getvalue())


def load_record(folder: Path) -> Record:
    return _read_newest(folder, ".npz", _read_record)


def load_tree(folder: Path, like: Any = None) -> Any:
    """The newest checkpoint: as nested dicts, or in the structure of the `Carry` given."""
    tree = _read_newest(folder, "", orbax_io.load)
    return tree if like is None else serialization.from_state_dict(like, tree)


def _read_record(path: Path) -> Record:
    with path.open("rb") as file, np.load(file) as arrays:
        curves, last, chosen = (
            {key.partition("/")[2]: arrays[key] for key in arrays if key.startswith(f"{part}/")}
            for part in _PARTS
        )
        return Record(
            curves, last, chosen, int(arrays["chosen_round"]), int(arrays["diverged_round"])
        )


def _verify(path: Path) -> None:
    with path.with_suffix(".npz").open("rb") as file, np.load(file) as archive:
        arrays = dict(archive)  # reading checks the archive's own checksums
    if "checksums" in arrays:
        for name, expected in zip(arrays["files"], arrays["checksums"], strict=True):
            if _checksum(path / name) != expected:
                raise ValueError(f"{name} has changed")
    elif not any(key.startswith("last/") for key in arrays):
        orbax_io.load(path)  # checksums are optional in format 1, and this state will be needed


def _checksum(path: Path) -> int:
    total = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            total = zlib.crc32(block, total)
    return total


def _set_aside(path: Path) -> None:
    for part in (path.with_suffix(".npz"), path):
        if part.exists():
            target = part.with_name(f"damaged-{part.name}")
            _remove(target)
            part.rename(target)


def _keep_only(folder: Path, name: str) -> None:
    # Records go first, so that a kill in between leaves none without its checkpoint.
    for path in sorted(folder.glob("round-*"), key=Path.is_dir):
        if path.name not in (name, f"{name}.npz"):
            _remove(path)


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(missing_ok=True)


def _read_newest(folder: Path, suffix: str, read: Callable[[Path], Any]) -> Any:
    newest = newest_round(folder)
    path = folder / f"round-{newest}{suffix}"
    try:
        return read(path)
    except _NOT_DAMAGE:
        raise
    except Exception as error:
        if newest_round(folder) > newest:  # a live run has just replaced it
            return _read_newest(folder, suffix, read)
        raise UserError(
            f"The checkpoint {path} is damaged ({_cause(error)}).\nDelete round-{newest}.npz from "
            "that folder, and the run's command with --rebuild trains what is lost."
        ) from error


def _cause(error: BaseException) -> str:
    # TensorStore puts it at the end of a long message.
    if code := re.search(r"os_error_code='(\d+)'", str(error)):
        return os.strerror(int(code[1]))
    return getattr(error, "strerror", None) or first_line(error)
