"""The registry of built-in data sets. A new one is a file with an `Entry`, and a line here."""

import dataclasses
import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from sbias.data import digit_sets, photo_set, planting
from sbias.data.drawing import Drawing
from sbias.data.entries import Catalog, Choices, Entry
from sbias.data.source import OWN, Source
from sbias.errors import UserError, require

__all__ = ["DATASETS", "Catalog", "Source", "load_planted", "load_sources"]

DATASETS = {
    "color_mnist": digit_sets.COLOR,
    "shape_mnist": digit_sets.SHAPE,
    "texture_mnist": digit_sets.TEXTURE,
    "two_bin_mnist": digit_sets.TWO_BIN,
    "jittered_shape_mnist": digit_sets.JITTERED_SHAPE,
    "jittered_texture_mnist": digit_sets.JITTERED_TEXTURE,
    "cats_and_dogs": photo_set.CATS_AND_DOGS,
}


def load_sources(
    names: Sequence[str], directory: str = "", photos: str = "", **fields: Any
) -> Catalog:
    """Loads the data sets in `names`. `fields` are those of `Choices`.

    One whose files are missing is left out with a note, unless nothing else was asked for.
    """
    known = f"Choose from {', '.join(DATASETS)}."
    names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    require(names, f"No data set was asked for. {known}")
    for name in names:
        require(name in DATASETS, f"There is no data set {name!r}. {known}")
    choices = Choices(names, directory, photos, **fields)

    # Families load in the registry's order, on which the fingerprint depends.
    families: dict[Any, dict[str, Entry]] = {entry.load: {} for entry in DATASETS.values()}
    for name in names:
        families[DATASETS[name].load][name] = DATASETS[name]
    parts = [load(entries, choices) for load, entries in families.items() if entries]
    sources = {name: source for part in parts for name, source in part.sources.items()}
    notes = [note for part in parts for note in part.notes]
    require(sources, " ".join(notes))
    return Catalog(
        sources={name: sources[name] for name in names if name in sources},
        notes=notes + _cap_notes(choices),
        source="; ".join(part.source for part in parts if part.sources),
        fingerprint=hashlib.sha256("".join(p.fingerprint for p in parts).encode()).hexdigest(),
    )


def load_planted(
    names: Sequence[str],
    bias: planting.Bias | Drawing,
    directory: str = "",
    side_multiple: int = 1,
    **fields: Any,
) -> Catalog:
    """The first set of digits in `names`, as the source "own", with `bias` in place of its own.

    Each seed has the same examples and attributes as without `bias`. The digits are padded with
    black until their sides are multiples of `side_multiple`.
    """
    digits = [name for name, entry in DATASETS.items() if entry.load is digit_sets.load]
    name = next((name for name in names if name in digits), None)
    if name is None:
        raise UserError(
            f"data.plant draws on your own data, or on the digits of {', '.join(digits)}, and not "
            f"on {', '.join(names)}. Choose one of those, or give the images in data.path."
        )
    choices = Choices([name], directory, **fields)
    found = digit_sets.load({OWN: DATASETS[name]._replace(title="MNIST")}, choices)
    plain = found.sources[OWN]
    lacking = (-side % side_multiple for side in plain.pool.shape[1:3])
    pool = np.pad(plain.pool, [(0, 0), *((n // 2, n - n // 2) for n in lacking), (0, 0)])
    plant = planting.plant(bias, len(plain.class_names), pool)
    source = dataclasses.replace(
        plain,
        title=f"{plain.title} with a planted {plant.title}",
        pool=pool,
        attribute_names=plant.names,
        group_names=tuple(
            f"{label} {plant.preposition} {attribute}"
            for label in plain.class_names
            for attribute in plant.names
        ),
        draw=lambda seed, correlation, alpha: plant.into(
            plain.draw(seed, correlation, alpha), alpha
        ),
        has_own_look=isinstance(bias, Drawing),
    )
    note = f"The only data set is {source.title}: the examples of {name}, without their usual bias."
    notes = [note, *found.notes, *_cap_notes(choices)]
    return dataclasses.replace(found, sources={OWN: source}, notes=notes)


def _cap_notes(choices: Choices) -> list[str]:
    caps = {"training": choices.max_train, "test": choices.max_test}
    capped = [f"{count:,} {split}" for split, count in caps.items() if count]
    return [f"Each data set is capped at {' and '.join(capped)} examples."] if capped else []
