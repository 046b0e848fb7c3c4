"""Names for slices and regions: the phrases by which an image-text model tells them apart."""

import importlib.resources
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from PIL import Image

from sbias.core.backbones import Backbone
from sbias.data.own.images.decoding import decode
from sbias.host import compute
from sbias.host.cache import cache_folder
from sbias.host.store import Store, hashed_each
from sbias.models.pretrained import extraction, image_text
from sbias.regions import edits, masks
from sbias.tools.discover.examples import Examples
from sbias.tools.discover.regions import RegionSuspect
from sbias.tools.discover.slices import Slice

Scorer = Callable[[Iterable[Image.Image]], np.ndarray]  # gives cosines, as (images, phrases)
_CROPS = 8
LEAST_FIT = 0.01  # in cosine; erasing moves unrelated phrases by about half of that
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


def scorer(name: str, phrases: Sequence[str]) -> Scorer:
    """By the image-text model `name`. Each image passes through it once."""
    reader, framing = image_text.load(name), Backbone(name).framing
    assert framing is not None
    texts = reader.texts([f"a photo of {phrase}." for phrase in phrases])
    about = "unit", reader.weights.digest, *compute.float32_kind()
    store = Store.of(cache_folder("features"), about, texts.shape[1:], np.dtype(np.float32))

    def similarities(pictures: Iterable[Image.Image]) -> np.ndarray:
        pixels = np.stack([decode(picture, framing) for picture in pictures])

        def embedded(positions: np.ndarray) -> Iterator[np.ndarray]:
            return (reader.images(pixels[part]) for part in extraction.batches(positions))

        keys = hashed_each(pixels)
        return np.asarray(store.load(keys, embedded, "Naming") @ texts.T)

    return similarities


def region_fit(
    region: RegionSuspect, picture: Callable[[int], Image.Image], similarities: Scorer
) -> np.ndarray:
    """How much each phrase's cosine with close crops falls if the region is erased from them."""
    shown, erased = [], []
    for position in region.present[:_CROPS]:
        image, mask = picture(position), region.mask(position)
        shown.append(edits.close_up(image, masks.box_of(mask)))
        erased.append(edits.close_up(edits.inpainted(image, mask), masks.box_of(mask)))
    return np.asarray((similarities(shown) - similarities(erased)).mean(0))


def best_phrases(fit: np.ndarray, phrases: Sequence[str]) -> list[str]:
    return [phrases[i] for i in np.argsort(-fit)[:3] if fit[i] >= LEAST_FIT]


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
