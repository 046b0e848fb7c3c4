"""Names for a slice: the phrases by which an image-text model tells its two values apart."""

import importlib.resources
import re
from collections.abc import Callable, Sequence

import numpy as np

from sbias.core.backbones import Backbone
from sbias.data.own.images.decoding import decode
from sbias.models.pretrained import image_text
from sbias.tools.discover.examples import Examples
from sbias.tools.discover.slices import Slice

_PER_GROUP, _WORDS = 40, 5
_LEAST_EFFECT = 0.5  # in standard deviations within a group


def vocabulary(added: Sequence[str], class_names: Sequence[str]) -> list[str]:
    """The built-in phrases and the added ones, without those that name a class."""
    text = (importlib.resources.files(__package__) / "vocabulary.txt").read_text(encoding="utf-8")
    phrases = [line for line in text.splitlines() if not line.startswith("#")]
    classes = {_stem(name) for name in class_names}
    return [phrase for phrase in dict.fromkeys([*phrases, *added]) if _stem(phrase) not in classes]


def _stem(phrase: str) -> str:
    return re.sub(r"^(an?|the) |s$", "", phrase.casefold())


def scorer(
    name: str, phrases: Sequence[str], images: Callable[[np.ndarray], np.ndarray]
) -> Callable[[np.ndarray], np.ndarray]:
    """The `similarities` of `describe`, by the image-text model `name`."""
    reader, framing = image_text.load(name), Backbone(name).framing
    assert framing is not None
    texts = reader.texts([f"a photo of {phrase}." for phrase in phrases])

    def similarities(positions: np.ndarray) -> np.ndarray:
        pixels = np.rint(255 * images(positions)).astype(np.uint8)
        return reader.images(np.stack([decode(image, framing) for image in pixels])) @ texts.T

    return similarities


def describe(
    suspect: Slice,
    examples: Examples,
    similarities: Callable[[np.ndarray], np.ndarray],
    phrases: Sequence[str],
) -> list[list[str]]:
    """The phrases for each of the slice's two values, the most distinctive first.

    `similarities` gives (images, phrases) for positions in `examples`. The values are compared
    within each class, so that nothing about the class itself can set them apart.
    """
    effects = []
    for label in suspect.pair:
        groups = [np.flatnonzero((examples.label == label) & (suspect.value == z)) for z in (0, 1)]
        if min(map(len, groups)) > 1:
            picks = (np.random.RandomState(0).permutation(group)[:_PER_GROUP] for group in groups)
            low, high = map(similarities, picks)
            spread = np.sqrt((low.var(0) + high.var(0)) / 2) + 1e-9
            effects.append((high.mean(0) - low.mean(0)) / spread)
    effect = np.mean(effects, 0) if effects else np.zeros(len(phrases))
    return [
        [phrases[i] for i in np.argsort(-side)[:_WORDS] if side[i] >= _LEAST_EFFECT]
        for side in (-effect, effect)
    ]
