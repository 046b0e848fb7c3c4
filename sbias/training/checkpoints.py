"""One run's folder of checkpoints.

`round-N/` is an Orbax checkpoint of the `Carry` after N rounds, as nested dicts of NumPy arrays,
so it opens on any machine. `round-N.npz` holds the measurements up to there; it is written last,
and marks the pair as whole.
"""

import dataclasses
import io
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import serialization

from sbias.errors import UserError
from sbias.files import write_atomically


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


_PARTS = ("curves", "last", "chosen")


def newest_round(folder: Path) -> int:
    """The last round saved whole, or 0."""
    names = (re.fullmatch(r"round-(\d+)\.npz", path.name) for path in folder.glob("round-*.npz"))
    return max((int(name[1]) for name in names if name), default=0)


def save(folder: Path, carry: Any, record: Record) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    name = f"round-{record.rounds}"
    _keep_only(folder, f"round-{newest_round(folder)}")  # clears what a kill left half-written
    tree = jax.tree.map(np.asarray, serialization.to_state_dict(carry))
    _orbax().save(folder.resolve() / name, tree)
    arrays: dict[str, Any] = {
        f"{part}/{key}": value for part in _PARTS for key, value in getattr(record, part).items()
    }
    file = io.BytesIO()
    np.savez(file, chosen_round=record.chosen_round, diverged_round=record.diverged_round, **arrays)
    write_atomically(folder / f"{name}.npz", file.getvalue())
    _keep_only(folder, name)


def load_record(folder: Path) -> Record:
    return _read_newest(folder, ".npz", _read_record)


def _read_record(path: Path) -> Record:
    with path.open("rb") as file, np.load(file) as arrays:
        curves, last, chosen = (
            {key.partition("/")[2]: arrays[key] for key in arrays if key.startswith(f"{part}/")}
            for part in _PARTS
        )
        return Record(
            curves, last, chosen, int(arrays["chosen_round"]), int(arrays["diverged_round"])
        )


def load_tree(folder: Path, like: Any = None) -> Any:
    """The newest checkpoint: as nested dicts, or in the structure of the `Carry` given."""
    tree = _read_newest(folder.resolve(), "", _orbax().load)
    return tree if like is None else serialization.from_state_dict(like, tree)


def _keep_only(folder: Path, name: str) -> None:
    for path in folder.glob("round-*"):
        if path.name not in (name, f"{name}.npz"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def _read_newest(folder: Path, suffix: str, read: Callable[[Path], Any]) -> Any:
    newest = newest_round(folder)
    path = folder / f"round-{newest}{suffix}"
    try:
        return read(path)
    except Exception as error:  # Orbax and TensorStore raise many kinds
        if newest_round(folder) > newest:  # a live run has just replaced it
            return _read_newest(folder, suffix, read)
        cause = str(error).strip().partition("\n")[0][:160]
        raise UserError(
            f"The checkpoint {path} is damaged ({cause}).\n"
            f"Delete the folder {folder} to train that one run again."
        ) from error


def _orbax() -> Any:
    # Its import takes seconds, which errors, dry runs and finished runs need not wait for.
    from orbax.checkpoint import v1

    return v1
