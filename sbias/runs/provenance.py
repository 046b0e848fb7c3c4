"""A new run's manifest (config.json): its settings, data, code and library versions."""

import dataclasses
import importlib.metadata
import json
import platform
import subprocess
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from sbias import settings
from sbias.core.study import Study
from sbias.runs.migrate import EDITION
from sbias.runs.workdir import FORMAT, is_free
from sbias.user_code import plugins
from sbias.version import __version__

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


def new_manifest(config: ConfigDict, study: Study, command: str) -> dict[str, Any]:
    data = {key: value for key, value in dataclasses.asdict(study.data).items() if value}
    data.pop("notes", None)
    versions = {name: importlib.metadata.version(name) for name in _LIBRARIES}
    manifest = {
        "format": FORMAT,
        "finished": False,
        "command": command,
        "folder": str(Path.cwd()),  # where relative paths start
        "settings": config.to_dict(),
        "data": data,
        "versions": {"sbias": __version__, "python": platform.python_version(), **versions},
        "commit": _commit(),
        "edition": EDITION,
    }
    if plugins.is_spec(config.experiment):
        manifest["study_code"] = plugins.source_digest(config.experiment)
    if model := study.task.model:
        manifest["model"] = {"title": model.title, "outputs": model.signature}
    if digest := study.suspects_digest:
        manifest["suspects"] = digest
    if model := study.task.baseline:
        manifest["baseline"] = {"title": model.title, "outputs": model.signature}
    manifest |= {key: value for key, value in code_record(study).items() if value}
    return json.loads(json.dumps(manifest))  # as it will be read back: tuples become lists


def code_record(study: Study) -> dict[str, Any]:
    """Digests of code that affects a model. Older workdirs' fingerprints do not cover these."""
    fields = settings.flatten(study.config.to_dict())
    values = [value for field, value in fields.items() if not is_free(field)]
    return {
        "own_modules": plugins.import_digests(values),
        "backbone_reading": study.task.backbone_reading,
    }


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
