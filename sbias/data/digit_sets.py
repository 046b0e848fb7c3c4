"""The thesis's four sets of digits and our two whose bias moves, which share one image array."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from sbias.data import backgrounds, biased_digits, folders, mnist
from sbias.data.backgrounds import Backgrounds
from sbias.data.biased_digits import Selection, two_bins, two_digits
from sbias.data.digest import digest
from sbias.data.entries import Catalog, Choices, Entry


class Recipe(NamedTuple):
    select: Callable[[mnist.Digits, int, int], Selection]
    paint: Callable[[Sequence[int], Choices], Backgrounds]  # for images of that height and width


def load(entries: Mapping[str, Entry], choices: Choices) -> Catalog:
    beside_photos = len(entries) < len(choices.names) and not choices.photos
    digits = mnist.load_mnist(choices.directory, beside_photos)
    selected = {
        name: entry.recipe.select(digits, choices.max_train, choices.max_test)
        for name, entry in entries.items()
    }
    if choices.test_on_unused:
        selected = {
            name: biased_digits.testing_on_unused(selection, choices.max_test)
            for name, selection in selected.items()
        }
    pool = biased_digits.pool_of(digits, list(selected.values()))
    sources = {}
    for name, entry in entries.items():
        title = entry.title if digits.is_mnist else entry.title.replace("MNIST", "images")
        painted = entry.recipe.paint(digits.train_images.shape[1:], choices)
        sources[name] = biased_digits.source(name, title, pool, selected[name], painted)

    notes = []
    if not digits.is_mnist:
        notes = [f"The data is not MNIST but {digits.source}, so published figures do not apply."]
    if digits.is_extract and folders.data_folder(choices.directory)[1]:
        notes.append("The data folder does not hold full MNIST.")
    if choices.test_on_unused:
        notes += [_unused_note(sources[name].title, selected[name]) for name in sources]
    selectors = {entry.recipe.select for entry in entries.values()}
    if digits.is_extract and two_digits in selectors:
        notes.append("The extract holds every two and six, so the two-digit sets lose nothing.")
    if digits.is_extract and two_bins in selectors:
        notes.append(
            "Two-bin MNIST is smaller than the thesis's 30,000 training and 10,000 test images: "
            f"it draws on {mnist.EXTRACT_TRAIN:,} and {mnist.EXTRACT_TEST} of every digit. "
            "Run `python -m sbias.prepare mnist` for the full size."
        )
    return Catalog(sources, notes, digits.source, digest(pool.pixels, pool.labels, pool.is_test))


def _unused_note(title: str, selection: Selection) -> str:
    if added := sum(selection.unused_in_test):
        return f"{title} is also tested on {added:,} training images that a seed leaves out."
    return f"data.test_on_unused adds nothing to {title}: max_test is reached, or all are used."


def _colors(shape: Sequence[int], choices: Choices) -> Backgrounds:
    return backgrounds.colors(shape, choices.colors)


def _symbols(shape: Sequence[int], choices: Choices) -> Backgrounds:
    return backgrounds.symbols(shape, choices.symbol_size, choices.symbol_brightness)


def _textures(shape: Sequence[int], choices: Choices) -> Backgrounds:
    return backgrounds.textures(shape, choices.texture_brightness)


def _jittered_symbols(shape: Sequence[int], choices: Choices) -> Backgrounds:
    return backgrounds.jittered_symbols(shape, choices.symbol_size, choices.symbol_brightness)


def _jittered_textures(shape: Sequence[int], choices: Choices) -> Backgrounds:
    return backgrounds.jittered_textures(shape, choices.texture_brightness)


COLOR = Entry("Color MNIST", load, Recipe(two_digits, _colors))
SHAPE = Entry("Shape MNIST", load, Recipe(two_digits, _symbols))
TEXTURE = Entry("Texture MNIST", load, Recipe(two_digits, _textures))
TWO_BIN = Entry("Two-bin MNIST", load, Recipe(two_bins, _colors))
JITTERED_SHAPE = Entry("Jittered Shape MNIST", load, Recipe(two_bins, _jittered_symbols))
JITTERED_TEXTURE = Entry("Jittered Texture MNIST", load, Recipe(two_bins, _jittered_textures))
