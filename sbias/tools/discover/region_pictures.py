"""Pictures of a region: outlined in images, close up, as a map, and before and after an edit."""

from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from sbias.data.source import Source
from sbias.regions import edits, masks
from sbias.reporting import figures
from sbias.reporting.page import Picture
from sbias.tools.discover import reliance
from sbias.tools.discover.examples import Examples
from sbias.tools.discover.regions import RegionSuspect
from sbias.tools.discover.reliance import Editor, Trials
from sbias.tools.discover.verdicts import PASTE

Pictures = Callable[[int], Image.Image]  # by position among the examples
OUTLINED, _CROPS, _MOST_CLASSES = 5, 8, 12
_SIDE = 320  # pixels of a thumbnail


def outlined(region: RegionSuspect, picture: Pictures, title: str) -> Picture:
    images = [_with_outline(picture(each), region.mask(each)) for each in region.present[:OUTLINED]]
    caption = f"{region.id} is outlined. The images are a random choice of those that have it."
    return Picture(f"{region.id}_outlined", title, caption, row(images))


def crops(region: RegionSuspect, picture: Pictures, words: Sequence[str]) -> Picture:
    chosen = np.roll(region.present, -OUTLINED)[:_CROPS]
    images = [edits.close_up(picture(each), masks.box_of(region.mask(each))) for each in chosen]
    images = [ImageOps.autocontrast(image, 1, preserve_tone=True) for image in images]
    guess = f" An image-text model guesses: {', '.join(words)}." if words else ""
    return Picture(
        f"{region.id}_crops", "Close up", f"With the contrast raised.{guess}", row(images)
    )


def spread(source: Source, region: RegionSuspect, examples: Examples) -> Picture:
    figure, axes = figures.new_figure(1, 2, 7.5, 2.8)
    place, bars = axes[0]
    drawn = place.imshow(100 * region.map, "Blues", vmin=0, extent=(0, 1, 1, 0), gid=figures.MATRIX)
    place.set(title="Its place in the frame", xticks=[], yticks=[])
    place.spines[:].set_visible(True)
    figure.colorbar(drawn, label="% of its images")
    counts = examples.counts(region.value, 2, examples.training)
    shares = 100 * counts[:, 1] / counts.sum(1).clip(1)
    order = np.argsort(-shares, kind="stable")[:_MOST_CLASSES][::-1]
    bars.bar_label(bars.barh(range(len(order)), shares[order], 0.6), fmt="%.0f%%", padding=3)
    bars.set_yticks(range(len(order)), [source.class_names[label][:30] for label in order])
    bars.set(title="Its share of each class", xlim=(0, 115), xticks=[])
    bars.grid(False)
    return Picture(f"{region.id}_spread", "Place and classes", "", figure)


def edited(
    source: Source, region: RegionSuspect, editor: Editor, trials: Trials, label: int, relies: bool
) -> Picture:
    counted, moved = reliance.moves(editor.examples, trials, label)
    follows = (moved > 0) & ((trials.predictions == label) == (True, False)).all(1)
    # One that follows would misrepresent a model that seldom does.
    trial, is_paste = int(np.argmax(2 * counted + (follows == relies))), trials.how == PASTE
    image, names = trials.images[trial], source.predicted_names
    edit, control = editor.versions(trials.how, region, image, trials.donors[trial])
    with_region, without = trials.predictions[trial]
    versions = {
        f"Original, a “{names[editor.examples.label[image]]}”": editor.examples.prediction[image],
        "Region pasted" if is_paste else "Region erased": with_region if is_paste else without,
        "Control edit": without if is_paste else with_region,
    }
    titles = [f"{name}\nPredicted: {names[predicted]}" for name, predicted in versions.items()]
    control_is = (
        "pastes the same shape from beside the region"
        if is_paste
        else "erases an area beside the region"
    )
    caption = (
        f"The control {control_is}. The prediction followed the region in "
        f"{(moved[counted] > 0).sum()} of {counted.sum()} images, and went the other way in "
        f"{(moved[counted] < 0).sum()}." + (" This is one that followed." if follows[trial] else "")
    )
    figure = row([editor.picture(image), edit, control], titles, 6.6)
    return Picture(f"{region.id}_{trials.how}", f"Before and after: {trials.how}", caption, figure)


def _with_outline(image: Image.Image, mask: np.ndarray) -> Image.Image:
    image, (left, top, right, bottom) = _thumbnail(image), masks.box_of(mask)
    width, height = image.size
    box = left * width, top * height, right * width - 1, bottom * height - 1
    for colour, thickness in (("black", 5), ("#00e5ff", 3)):  # to show on any background
        ImageDraw.Draw(image).rectangle(box, outline=colour, width=thickness)
    return image


def _thumbnail(image: Image.Image) -> Image.Image:
    scale = _SIDE / max(image.size)
    return image.resize((max(round(scale * image.width), 1), max(round(scale * image.height), 1)))


def row(
    images: Sequence[Image.Image], titles: Sequence[str] = (), width: float = 9.0
) -> "figures.Figure":
    slots = max(len(images), 1 if titles else OUTLINED)
    tallest = max(min(image.height / image.width, 1) for image in images)
    figure, axes = figures.new_figure(
        1, slots, width, tallest * width / slots + 0.45 * bool(titles)
    )
    for ax in axes.flat:
        ax.set_axis_off()
    for ax, image in zip(axes.flat, images, strict=False):
        ax.imshow(np.asarray(_thumbnail(image)))
    for ax, title in zip(axes.flat, titles, strict=False):
        ax.set_title(title)
    return figure
