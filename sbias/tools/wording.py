"""How the tools' reports name things: by the user's own column names, where the data has them."""

import itertools

import numpy as np

from sbias.advice import some
from sbias.data.source import Source

_MOST_NAMED = 8


def attribute(source: Source) -> str:
    return f"“{source.attribute_title}”" if source.attribute_title else "the attribute"


def label(source: Source) -> str:
    return f"“{source.label_title}”" if source.label_title else "the class"


def classes(source: Source, chosen: np.ndarray) -> str:
    """Such as "the classes “cat”, “dog”", from a mask over the classes."""
    names = [f"“{name}”" for name in itertools.compress(source.class_names, chosen)]
    return f"the {'class' if len(names) == 1 else 'classes'} {some(names, _MOST_NAMED)}"


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, this leaves the rest of the text as it is."""
    return text[0].upper() + text[1:]


def predictions_note(column: str) -> str:
    return f"Evaluating the predictions in “{column}”."
