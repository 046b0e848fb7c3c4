"""The config of a stored workdir, which may be older than some of today's fields."""

import copy
import sys
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from sbias import settings
from sbias.runs import earlier
from sbias.runs import workdir as workdirs


def stored_config(workdir: Path) -> ConfigDict:
    """The config that the workdir was run with. Newer fields say how it behaved then."""
    manifest = workdirs.require_manifest(workdir)
    fields = settings.flatten(manifest["settings"])
    fields = {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}
    config = ConfigDict()
    settings.fill(config, fields)
    settings.fill(config, settings.earlier_fields(config.experiment, config.preset))
    return config.lock()


def as_trained(config: ConfigDict, manifest: dict[str, Any]) -> ConfigDict:
    """A run of an earlier release must find the classes, splits and features that it had then."""
    config, data = copy.deepcopy(config).unlock(), manifest["settings"].get("data", {})
    config.model.legacy = "backbone_reading" not in manifest
    if data.get("path") and "copies" not in data:
        config.data.legacy = True
    return config


def continuing(config: ConfigDict, workdir: Path) -> ConfigDict:
    """`config`, with the defaults that the workdir began with in place of today's."""
    manifest = workdirs.read_manifest(workdir)
    if manifest is None or workdirs.edition(manifest, config.experiment) == earlier.EDITION:
        return config
    stored = settings.flatten(stored_config(workdir).to_dict())
    kept = {f: old for f, old in settings.changed_defaults(config).items() if stored[f] == old}
    if notable := settings.in_effect(config, kept):
        listed = ", ".join(f"{field}={value}" for field, value in notable.items())
        print(f"{workdir} keeps the defaults that it began with: {listed}.", file=sys.stderr)
    config = copy.deepcopy(config)
    config.update_from_flattened_dict(kept)
    return config
