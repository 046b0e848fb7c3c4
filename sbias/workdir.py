"""A run's folder: who may write to it, and which commands may continue it."""

import contextlib
import importlib.metadata
import json
import platform
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

import sbias
from sbias.errors import UserError, require
from sbias.files import write_atomically
from sbias.settings import flatten

FORMAT = 1
OUTPUTS = ("results.json", "report.html", "metrics.csv", "figures")
# Where data lies does not matter, since its fingerprint is compared.
_FREE_FIELDS = (
    "runtime.",
    "data.dir",
    "data.photos",
    "data.path",
    "data.image_dir",
    "data.resident_mb",
)
_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


@contextlib.contextmanager
def claim(workdir: Path) -> Iterator[None]:
    """Creates the folder and locks it. The system frees the lock however the process ends."""
    lock = filelock.FileLock(workdir / ".lock", timeout=1)
    try:
        workdir.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise UserError(
            f"Another run is using the workdir {workdir}. Wait for it, or choose another --workdir."
        ) from None
    except OSError as error:
        cause = "it is a file" if workdir.is_file() else error.strerror
        raise UserError(
            f"Cannot write to the workdir {workdir} ({cause}). Choose another --workdir."
        ) from None
    try:
        yield
    finally:
        lock.release()


def is_in_use(workdir: Path) -> bool:
    try:
        with filelock.FileLock(workdir / ".lock", timeout=0):
            return False
    except OSError as error:  # a read-only copy cannot be in use
        return isinstance(error, filelock.Timeout)


def read_manifest(workdir: Path) -> dict[str, Any] | None:
    path = workdir / "config.json"
    if not path.is_file():
        return None
    try:
        manifest = json.loads(path.read_text(encoding="utf-8-sig"))
        version, _, _ = manifest["format"], manifest["settings"]["experiment"], manifest["data"]
        is_newer = version > FORMAT
    except (ValueError, KeyError, TypeError):
        raise UserError(
            f"{path} is damaged, or was not written by sbias. Choose another --workdir."
        ) from None
    require(not is_newer, f"{workdir} was written by a newer sbias (format {version}); upgrade.")
    return manifest


def write_manifest(workdir: Path, manifest: dict[str, Any]) -> None:
    write_atomically(workdir / "config.json", json.dumps(manifest, indent=2) + "\n")


def new_manifest(settings: dict[str, Any], data: dict[str, Any], command: str) -> dict[str, Any]:
    versions = {name: importlib.metadata.version(name) for name in _LIBRARIES}
    manifest = {
        "format": FORMAT,
        "finished": False,
        "command": command,
        "settings": settings,
        "data": data,
        "versions": {"sbias": sbias.__version__, "python": platform.python_version(), **versions},
        "commit": _commit(),
    }
    return json.loads(json.dumps(manifest))  # as it will be read back: tuples become lists


def check_continues(workdir: Path, asked: dict[str, Any], more_epochs: bool) -> bool:
    """Refuses a manifest that does not continue the stored run. True if nothing is left to do."""
    stored = read_manifest(workdir)
    if stored is None:
        found = [name for name in (*OUTPUTS, "checkpoints") if (workdir / name).exists()]
        require(
            not found,
            f"{workdir} has {', '.join(found)} but no config.json, so sbias would overwrite "
            "files that it does not know. Choose another --workdir.",
        )
        return False
    old, new = _identity(stored), _identity(asked)
    require(
        old["experiment"] == new["experiment"],
        f"{workdir} holds a run of another config: experiment is {old['experiment']} there and "
        f"{new['experiment']} here. Choose another --workdir.",
    )
    if not _has_work(workdir):
        return False  # a start that saved nothing must not block the corrected command
    # A run from before a data field existed goes on: its fingerprint vouches for the data.
    old = {field: value for field, value in new.items() if field.startswith("data.")} | old
    changed = [field for field in old | new if old.get(field) != new.get(field)]
    refused = [f for f in changed if not _extends(f, old.get(f), new.get(f), more_epochs)]
    require(
        not refused,
        f"{workdir} holds a run with other settings or data:\n"
        + "".join(
            f"  {field}: {old.get(field)} there, {new.get(field)} here\n" for field in refused
        )
        + f"Only more seeds{' or epochs' * more_epochs} extend this run. Choose another --workdir.",
    )
    outputs_exist = all((workdir / name).exists() for name in OUTPUTS)
    return not changed and bool(stored.get("finished")) and outputs_exist


def _has_work(workdir: Path) -> bool:
    return (workdir / "results.json").exists() or any(workdir.glob("checkpoints/*/*/round-*.npz"))


def _identity(manifest: dict[str, Any]) -> dict[str, Any]:
    fields = flatten(manifest["settings"])
    fields = {name: value for name, value in fields.items() if not name.startswith(_FREE_FIELDS)}
    return fields | {"data fingerprint": manifest["data"].get("fingerprint")}


def _extends(field: str, old: Any, new: Any, more_epochs: bool) -> bool:
    if field == "seeds":
        return set(old) <= set(new)
    return field == "train.epochs" and more_epochs and new > old


def _commit() -> str | None:
    root = Path(sbias.__file__).parent.parent
    try:
        if (root / ".git").exists():
            describe = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=40"]
            return subprocess.run(describe, capture_output=True, text=True).stdout.strip() or None
        origin = importlib.metadata.distribution("sbias").read_text("direct_url.json")
        return json.loads(origin or "{}").get("vcs_info", {}).get("commit_id")
    except (OSError, importlib.metadata.PackageNotFoundError):
        return None
