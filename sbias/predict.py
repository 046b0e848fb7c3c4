"""Classifies images, and prints CSV: file, class, and a probability for each class.

  python -m sbias.predict MODEL IMAGE_OR_FOLDER... [--arm=NAME] [--seed=N] [--KEY=VALUE ...]
                          [--trust_code]

MODEL is a folder that model.save wrote, or the workdir of a run. The flags choose
among a workdir's models, by the keys of its cells. Folders are searched to any depth.
Python code in the model, or code that the workdir names, runs only with --trust_code.
"""

import contextlib
import csv
import io
import itertools
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sbias.data.folders import is_clutter
from sbias.data.own.images.content import NO_IMAGES, SUFFIXES
from sbias.errors import UserError, require
from sbias.host.files import local_path
from sbias.host.text import as_text
from sbias.runs.exits import exit_codes, until_reader_leaves

if TYPE_CHECKING:
    from sbias.trained import Model

_USAGE = "Usage: python -m sbias.predict MODEL IMAGE_OR_FOLDER... [--arm=NAME] [--seed=N]"

Complain = Callable[[str], None]


def image_files(path: Path, complain: Complain, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """A file itself, or the images in a folder: depth first, in the order of their names."""
    if not path.is_dir():
        yield path
        return
    if path.resolve() in above:  # a link back up
        return
    try:
        names = sorted(os.listdir(path))
    except OSError as error:
        complain(f"Cannot read the folder {path}: {error.strerror}.")
        return
    for entry in (path / name for name in names if not is_clutter(name)):
        if os.path.isdir(entry):
            yield from image_files(entry, complain, (*above, path.resolve()))
        elif entry.suffix.lower() not in NO_IMAGES:
            yield entry


def rows(model: "Model", files: Iterator[Path], complain: Complain) -> Iterator[list[list[object]]]:
    """The rows of each batch of files."""
    from sbias.export.program import BATCH_SIZE

    while batch := list(itertools.islice(files, BATCH_SIZE)):
        names, images = [], []
        for file in batch:
            try:
                images.append(model.read(file))
                names.append(str(file))
            except UserError as error:
                complain(str(error))
        if images:
            yield [
                [as_text(name), as_text(model.class_names[label]), *(f"{p:.7g}" for p in scores)]
                for name, label, scores in zip(names, *model.classify(images), strict=True)
            ]


def parse(arguments: Sequence[str]) -> tuple[list[Path], dict[str, Any]]:
    """The paths, and the keywords of `load_model`, of which only the workdir knows the cell's."""
    paths, choice, remaining = list[str](), dict[str, Any](), iter(arguments)
    for argument in remaining:
        if argument == "--":
            paths += remaining
        elif argument == "--trust_code":
            choice["trust_code"] = True
        elif argument.startswith("--"):
            key, equals, text = argument[2:].partition("=")
            choice[key] = text if equals else next(remaining, "")
            with contextlib.suppress(ValueError):
                choice[key] = json.loads(choice[key])
        else:
            paths.append(argument)
    require(len(paths) >= 2 and "workdir" not in choice, _USAGE)
    require(isinstance(choice.get("trust_code", False), bool), "--trust_code takes no value.")
    return list(map(local_path, paths)), choice


def _predict(arguments: Sequence[str]) -> None:
    (location, *paths), choice = parse(arguments)
    for path in (location, *paths):
        require(path.exists(), f"{path} does not exist. Correct the path.")

    from sbias.trained import load_model  # JAX takes seconds to import

    model, failures = load_model(location, **choice), 0
    require(
        len(model.image_shape) == 3,
        f"{location} was trained on embeddings, and reads no images. Use predict_proba in Python.",
    )

    def complain(message: str) -> None:
        nonlocal failures
        failures += 1
        print(message, file=sys.stderr)

    files = (file for path in paths for file in image_files(path, complain))
    first = list(itertools.islice(files, 1))
    require(first, f"There are no images ({', '.join(SUFFIXES)}) in {', '.join(map(str, paths))}.")
    if isinstance(sys.stdout, io.TextIOWrapper):  # any file name, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape", newline="")
    writer = csv.writer(sys.stdout)
    writer.writerow(["file", "class", *map(as_text, model.class_names)])
    for batch in rows(model, itertools.chain(first, files), complain):
        writer.writerows(batch)
        sys.stdout.flush()
    require(not failures, f"{failures:,} could not be read, as listed above.")


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    if {"-h", "--help"} & set(arguments):
        print(__doc__)
        return
    with exit_codes(), until_reader_leaves():
        _predict(arguments)


if __name__ == "__main__":
    main()
