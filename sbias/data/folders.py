"""Where data is looked for."""

import os
from collections.abc import Iterator
from pathlib import Path

from sbias.errors import require

# Names of our own, so that TFDS's TFRecord data sets can live in the same folder.
PREPARED_MNIST = "sbias_mnist"
PREPARED_PHOTOGRAPHS = "sbias_cats_vs_dogs"
PREPARED_VERSION = "1.0.0"


def data_folder(directory: str) -> tuple[Path, bool]:
    """The folder that `directory` stands for, and whether the user named it."""
    named = directory or os.environ.get("SBIAS_DATA_DIR", "")
    usual = os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets"
    return Path(os.path.expanduser(named or usual)), bool(named)


def require_readable(path: Path, setting: str) -> None:
    require(os.path.exists(path), f"{path} does not exist. Correct {setting}, or leave it unset.")
    require(os.access(path, os.R_OK), f"{path} may not be read. Change its permissions.")


def prepared_folder(folder: Path, name: str) -> Path | None:
    """What `sbias.prepare` made: `folder` may be the TFDS root or lie anywhere on the way down."""
    for candidate in (folder / name / PREPARED_VERSION, folder / PREPARED_VERSION, folder):
        if candidate.absolute().parent.name == name and os.path.isfile(
            candidate / "dataset_info.json"
        ):
            return candidate
    return None


def is_clutter(name: str) -> bool:
    """Whether an operating system or an archiver left this file or folder behind."""
    return name.startswith(".") or name.lower() in ("__macosx", "thumbs.db", "desktop.ini")


def walk(root: Path, depth: int) -> Iterator[tuple[Path, list[str]]]:
    """Each folder at most `depth` below `root` with its file names, the shallowest first."""
    level = [root]
    for _ in range(depth + 1):
        below = []
        for folder in level:
            try:
                with os.scandir(folder) as scan:
                    entries = sorted(
                        (e.name, os.path.isdir(e)) for e in scan if not is_clutter(e.name)
                    )
            except OSError:
                continue
            below += [folder / name for name, is_folder in entries if is_folder]
            yield folder, [name for name, is_folder in entries if not is_folder]
        level = below
