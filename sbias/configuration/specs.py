"""What `--config=NAME[:PRESET]` can name: a shipped config, a config file, or a user's study."""

import difflib
import importlib
import inspect
import runpy
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from ml_collections import ConfigDict

from sbias.defaults import PRESETS
from sbias.errors import UserError, require
from sbias.user_code import plugins

if TYPE_CHECKING:
    from sbias.core.study import Study

_PACKAGE = Path(__file__).parent.parent
# A wheel has the configs inside the package; a checkout has them beside it.
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
# The folder of each study that ships. It has a study.py, whose STUDY is the class.
PACKAGES = {
    name: f"sbias.{family}.{name}"
    for family, names in {
        "tools": "discover audit mitigate compare",
        "studies.thesis": "bias_demo depth distance simplicity lottery evo_heads",
        "studies.poster": "vit_heads cartpole cartpole_search",
        "studies.ours": "architecture few_labels irm_cmnist",
    }.items()
    for name in names.split()
}


def shipped_configs() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("[!_]*.py"))


def split_spec(spec: str) -> tuple[str, str]:
    """The name and the preset. The name of a study in a file is `path/to/file.py:Name`."""
    name, colon, last = spec.rpartition(":")
    if not colon or set(last) & set("/\\"):  # a Windows drive has a colon too
        return spec, "quick"
    if last not in PRESETS and name.endswith(".py") and Path(name).expanduser().is_file():
        defined = vars(plugins.load_file(name))  # a config file may have presets of its own
        if "get_config" not in defined or isinstance(defined.get(last), type):
            return spec, "quick"
    return name, last


def is_shipped(spec: str) -> bool:
    """Whether reading the spec runs only sbias's own code. Asking runs none."""
    name, _, preset = spec.partition(":")
    path = Path(name).expanduser()
    if preset not in ("", *PRESETS) or path.stem not in shipped_configs():
        return False
    # Beside an installed sbias, a checkout has the same files in another place.
    return _find(name).read_bytes() == (SHIPPED / f"{path.stem}.py").read_bytes()


def default_workdir(spec: str, preset: str) -> Path:
    name = split_spec(spec)[0]
    return Path("runs", f"{plugins.name_in(name) or Path(name).stem}-{preset}")


def read(spec: str) -> tuple[ConfigDict, Path | None]:
    """The config as its author wrote it, and its file if that is the user's."""
    name, preset = split_spec(spec)
    path = None if plugins.name_in(name) else _find(name)
    try:
        get_config = runpy.run_path(str(path)).get("get_config") if path else study(name).get_config
        if get_config is None:
            raise UserError(
                f"{path} is not a config: it has no get_config(preset). "
                f"If it defines a study, name that: {path}:Name."
            )
        config = get_config(preset)
    except UserError:
        raise
    except Exception as error:  # the user's own code
        raise UserError(f"The config {name} failed: {type(error).__name__}: {error}") from error
    require(
        isinstance(config, ConfigDict) and "experiment" in config and "runtime" in config,
        f"get_config in {name} must return a config that began as sbias.defaults.base_config.",
    )
    if path is None:
        config.experiment = name
    return config, path if path and path.resolve().parent != SHIPPED.resolve() else None


def study(name: str) -> type["Study"]:
    """The class that a config's `experiment` names."""
    from sbias.core.study import Study

    if not plugins.is_spec(name):
        require(
            name in PACKAGES,
            f"The config names an unknown study, {name!r}. Write path/to/file.py:Name.",
        )
        return importlib.import_module(f"{PACKAGES[name]}.study").STUDY
    found = plugins.load_object(name)
    require(
        isinstance(found, type) and issubclass(found, Study),
        f"{name} is not a study. Name a subclass of sbias.Study; see docs/own_studies.md.",
    )
    require(
        not inspect.isabstract(found),
        f"The study {name} must define {', '.join(sorted(found.__abstractmethods__))}.",
    )
    return found


def suggestion(word: str, known: Iterable[str]) -> str:
    known = list(known)
    close = [name for name in known if name.endswith(f".{word}")]
    close = close or difflib.get_close_matches(word, known, n=1)
    return f" Did you mean {close[0]}?" if close else ""


def _find(name: str) -> Path:
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if path.parent in (Path(), Path("configs")) and path.stem in shipped_configs():
        return SHIPPED / f"{path.stem}.py"
    raise UserError(
        f"Unknown config {name!r}.{suggestion(path.stem, shipped_configs())}\n"
        f"Give the path of a config file, or one of: {', '.join(shipped_configs())}."
    )
