"""What a new run records of itself in config.json."""

import importlib.metadata
import json
import platform
import subprocess
from pathlib import Path
from typing import Any

from sbias.runs.workdir import FORMAT
from sbias.version import __version__

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


def new_manifest(settings: dict[str, Any], data: dict[str, Any], command: str) -> dict[str, Any]:
    versions = {name: importlib.metadata.version(name) for name in _LIBRARIES}
    manifest = {
        "format": FORMAT,
        "finished": False,
        "command": command,
        "folder": str(Path.cwd()),  # where relative paths start
        "settings": settings,
        "data": data,
        "versions": {"sbias": __version__, "python": platform.python_version(), **versions},
        "commit": _commit(),
    }
    return json.loads(json.dumps(manifest))  # as it will be read back: tuples become lists


def _commit() -> str | None:
    root = Path(__file__).parents[2]
    try:
        if (root / ".git").exists():
            describe = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=40"]
            return subprocess.run(describe, capture_output=True, text=True).stdout.strip() or None
        origin = importlib.metadata.distribution("sbias").read_text("direct_url.json")
        return json.loads(origin or "{}").get("vcs_info", {}).get("commit_id")
    except (OSError, importlib.metadata.PackageNotFoundError):
        return None
