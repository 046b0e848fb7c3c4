"""A config with the user's overrides, complete and checked."""

import collections
import copy
import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from sbias import defaults
from sbias.configuration import limits, specs, values
from sbias.configuration.specs import shipped_configs
from sbias.defaults import PRESETS
from sbias.errors import require

PROGRAM = ("python", "-m", "sbias.main")
_CHOICES = {
    "precision": ("float32", "bfloat16"),
    "runtime.path": ("auto", "cpu", "accelerator"),
    "runtime.convolution": ("auto", "native", "product"),
}


def load_config(spec: str, overrides: Mapping[str, object] | None = None) -> ConfigDict:
    """`spec` is what `--config` takes. Overrides are Python values, or text as in a flag."""
    config, own_file = specs.read(os.fspath(spec))
    if own_file:
        _complete_copy(config, own_file)
    return with_overrides(config, overrides or {})


def checked(config: ConfigDict) -> ConfigDict:
    """Checks a config that a program built or changed, and fills in the fields that it lacks."""
    if "_overridden" not in vars(config) and config.experiment in shipped_configs():
        config = copy.deepcopy(config).unlock()
        fill(config, default_fields(config.experiment, config.preset))
    return with_overrides(config, {})


def with_overrides(config: ConfigDict, overrides: Mapping[str, object]) -> ConfigDict:
    """A locked copy in which all fields are checked."""
    fields, changes = flatten(config.to_dict()), flatten(overrides)
    known = default_fields(config.experiment, config.preset)
    if config.experiment not in shipped_configs():  # a user's study: check only our fields
        known = flatten(defaults.base_config("", "quick").to_dict())
    for field in changes:
        _check_name(field, fields)
    typed = {f: values.convert(f, v, known.get(f, fields[f])) for f, v in changes.items()}
    for field, example in known.items():
        if not values.fits(value := (fields | typed).get(field, example), example):
            typed[field] = values.convert(field, value, example)
    result = copy.deepcopy(config).lock()
    if imply := vars(config).get("_imply"):
        defaults.imply(result, imply)  # deepcopy keeps only the fields
        before, named = imply(fields), _overridden(config)
        implied = imply(fields | typed).items()
        typed = {f: v for f, v in implied if before.get(f) != v and f not in named} | typed
    with result.ignore_type():
        result.update_from_flattened_dict(typed)
    vars(result)["_overridden"] = _overridden(config).union(changes)  # an attribute, not a field
    _check_ranges(result)
    return result


def command(spec: str, overrides: Mapping[str, object]) -> str:
    """The command that is recorded with results. It leaves out fields that do not shape them."""
    return amended(shlex.join([*PROGRAM, f"--config={spec}"]), overrides)


def amended(recorded: str, overrides: Mapping[str, object]) -> str:
    """A recorded command with these fields set; "" for the run of a config object."""
    shaping = [flag(f, v) for f, v in overrides.items() if not f.startswith("runtime.")]
    replaced = tuple(flag(field, "") for field in overrides)
    kept = [word for word in shlex.split(recorded) if not word.startswith(replaced)]
    return shlex.join([*kept, *shaping]) if kept else ""


def flag(field: str, value: object) -> str:
    text = ",".join(map(str, value)) if isinstance(value, tuple) else value
    return f"--config.{field}={text}"


def is_deterministic(config: ConfigDict) -> bool:
    """False for a config that was written by hand and lacks the field."""
    return config.runtime.get("deterministic", False)


def shows_images(fields: Mapping[str, Any]) -> bool:
    """True for settings that lack the field, as stored or hand-written ones may."""
    return flatten(fields).get("report.images", True)


def _overridden(config: ConfigDict) -> frozenset[str]:
    """The fields that the user asked for by name, even if at their defaults."""
    return vars(config).get("_overridden", frozenset())


def default_fields(experiment: str, preset: str) -> dict[str, Any]:
    """A shipped study's fields. For a user's study, all those that `sbias.defaults` offers."""
    preset = preset if preset in PRESETS else "quick"
    if experiment in shipped_configs():
        return flatten(specs.read(f"{specs.SHIPPED / experiment}.py:{preset}")[0].to_dict())
    config = defaults.thesis_config(experiment, preset, defaults.train_config(1, "adam", 1e-3))
    config.model = defaults.backbone_config()
    return flatten(config.to_dict())


def fill(config: ConfigDict, fields: Mapping[str, Any]) -> None:
    """Adds those of the dotted fields that the config lacks."""
    for field, value in fields.items():
        *groups, name = field.split(".")
        group = config
        for each in groups:
            if each not in group:
                group[each] = ConfigDict()
            group = group[each]
        if name not in group:
            group[name] = value


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings by dotted name."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        is_group = isinstance(value, Mapping)
        flat |= flatten(value, f"{prefix}{key}.") if is_group else {f"{prefix}{key}": value}
    return flat


def _complete_copy(config: ConfigDict, path: Path) -> None:
    """A copy of a shipped config may lack newer fields, but may not misspell or mistype one."""
    if config.experiment not in shipped_configs():
        return
    fields, given = default_fields(config.experiment, config.preset), flatten(config.to_dict())
    expected = dict(fields)
    if given.keys() - fields.keys():  # another shipped config of that study may have more fields
        for other in (specs.read(f"{specs.SHIPPED / name}.py")[0] for name in shipped_configs()):
            if other.experiment == config.experiment:
                expected = flatten(other.to_dict()) | expected
    for field, value in given.items():
        _check_not_removed(field)
        require(
            field in expected,
            f"{path} sets an unknown field {field!r}.{specs.suggestion(field, expected)}",
        )
        require(
            values.fits(value, expected[field]),
            f"{path} sets {field} to {value!r}, but it takes a value like {expected[field]!r}.",
        )
    fill(config.unlock(), fields)


def _check_not_removed(field: str) -> None:
    require(
        field != "tuning.edition",
        "The field tuning.edition was removed, together with the first release's versions of the "
        "methods. Leave it out. Runs that used them still open, but cannot be continued.",
    )


def _check_name(field: str, fields: Mapping[str, object]) -> None:
    if field not in fields:
        _check_not_removed(field)
    require(
        field not in ("experiment", "preset"),
        f"Choose the {field} with --config=NAME:PRESET, where PRESET is {' or '.join(PRESETS)}.",
    )
    require(
        field in fields,
        f"Unknown field {field!r}.{specs.suggestion(field, fields)}\n"
        "Add --dry_run to the command, without that field, to list this config's fields.",
    )


def _check_ranges(config: ConfigDict) -> None:
    fields, seeds = flatten(config.to_dict()), config.seeds
    ours = fields if config.experiment in shipped_configs() else default_fields("", "quick")
    for field, value in fields.items():
        if field in ours:
            _check_not_removed(field)
            limits.check(field, value)
        require(
            field not in ("data.legacy", "model.legacy"),
            f"{field} is reserved for opening stored models. Leave it out of the config.",
        )
        if choices := _CHOICES.get(field):
            require(value in choices, f"Unknown {field} {value!r}; choose {' or '.join(choices)}.")
        elif field.startswith(("runtime.", "data.max_")) or field == "data.levels":
            require(value >= 0, f"{field} cannot be negative; got {value}.")
    require(seeds, "seeds is empty; give at least one, such as --config.seeds=0,1,2,3,4.")
    wrong = [seed for seed in seeds if not 0 <= seed < 2**32]
    require(not wrong, f"seeds must be whole numbers from 0 to 2**32 - 1; got {wrong[:10]}.")
    repeated = sorted(seed for seed, count in collections.Counter(seeds).items() if count > 1)
    require(not repeated, f"seeds has repeated ids {repeated[:10]}; give each seed once.")
    for field in ("train.epochs", "looks"):
        count = fields.get(field, 1) if field in ours else 1
        require(count >= 1, f"{field} must be at least 1; got {count}.")
