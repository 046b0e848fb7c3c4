"""A Python function from a list of PIL images to their scores."""

import inspect
import traceback
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from sbias.classifiers.scores import Scorer
from sbias.errors import UserError, first_line

WRAP = (
    "To run any other model, wrap it in a function from a list of PIL images to their scores, as "
    "docs/your_model.md shows."
)


def scorer(function: object, name: str) -> Scorer:
    title = f"your function `{name}`"
    if not callable(function) or inspect.isclass(function):
        raise UserError(f"model.path names {name}, which is not a function. {WRAP}")

    def run(images: list[Image.Image]) -> object:
        try:
            output = function(images)
            return list(output) if isinstance(output, Iterator) else output
        except Exception as error:  # the user's own code
            frames = traceback.extract_tb(error.__traceback__)[1:]
            where = "".join(f" in line {f.lineno} of {Path(f.filename).name}" for f in frames[:1])
            raise UserError(
                f"Your function `{name}` failed{where}: {type(error).__name__}: "
                f"{first_line(error)}\nIt gets a list of RGB PIL images, each at its own size. It "
                "must apply your transform to them, and return scores as (images, classes)."
            ) from error

    return Scorer(title, run)
