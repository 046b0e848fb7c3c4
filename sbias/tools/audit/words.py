"""What the audit calls things: the user's own words, where the data has them."""

import itertools

import numpy as np

from sbias.data.source import Source

_MOST_NAMED = 8


def attribute(source: Source) -> str:
    return f"“{source.attribute_title}”" if source.attribute_title else "the attribute"


def label(source: Source) -> str:
    return f"“{source.label_title}”" if source.label_title else "the class"


def classes(source: Source, chosen: np.ndarray) -> str:
    """Such as "the classes “cat”, “dog”"."""
    names = [f"“{name}”" for name in itertools.compress(source.class_names, chosen)]
    text = f"the {'class' if len(names) == 1 else 'classes'} {', '.join(names[:_MOST_NAMED])}"
    return f"{text} and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else text


def sentence(text: str) -> str:
    """With a capital, which leaves a quoted name as it is."""
    return text[0].upper() + text[1:]
