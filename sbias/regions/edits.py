"""Pasting and erasing a region in whole images. Each edit comes with its control.

A control has the same shape and leaves the same traces, but holds no part of the region.
"""

import numpy as np
from PIL import Image, ImageChops, ImageFilter

from sbias.regions.masks import Box, control_shift, once_per_mask

_CELL = 8  # pixels of a patch, where outlines are drawn and holes are filled
_MARGIN = 2  # such pixels around a mask, for what reaches into the next patch


def pasted(
    image: Image.Image, donor: Image.Image, mask: np.ndarray
) -> tuple[Image.Image, Image.Image]:
    """The image with the donor's region; and with what lies beside that region in the donor.

    The region keeps its proportions, its size relative to the shorter side, and its place.
    """
    outline = _outline(mask).resize(donor.size, Image.Resampling.BILINEAR)
    box = outline.getbbox()
    assert box
    corner, size = np.array(box[:2]), np.subtract(box[2:], box[:2])
    room = np.subtract(donor.size, size)
    place = np.where(room > 0, corner / room.clip(1), 0.5)
    scaled = np.rint(size * min(image.size) / min(donor.size)).astype(int).clip(1, image.size)
    scaled = np.where(room > 0, scaled, image.size)  # what spans the donor spans the image
    target = np.rint(place * (image.size - scaled)).astype(int)
    rows, columns = np.multiply(control_shift(mask), donor.size[::-1]) // len(mask)

    def with_piece_of(source: Image.Image) -> Image.Image:
        edited = image.copy()
        piece, alpha = (each.crop(box).resize(scaled.tolist()) for each in (source, outline))
        edited.paste(piece, target.tolist(), alpha)
        return edited

    return with_piece_of(donor), with_piece_of(ImageChops.offset(donor, -columns, -rows))


def erased(image: Image.Image, mask: np.ndarray) -> tuple[Image.Image, Image.Image]:
    """The image with the region inpainted (Telea 2004); and with an area beside it inpainted."""
    beside = np.roll(mask, control_shift(mask), (0, 1))
    return inpainted(image, mask), inpainted(image, beside)


def inpainted(image: Image.Image, mask: np.ndarray) -> Image.Image:
    import cv2  # slow to import

    outline = _outline(mask)
    hole = (np.asarray(outline) > 0).astype(np.uint8)
    filled = cv2.inpaint(np.asarray(image.resize(outline.size)), hole, 2, cv2.INPAINT_TELEA)
    alpha = outline.resize(image.size, Image.Resampling.BILINEAR)
    return Image.composite(Image.fromarray(filled).resize(image.size), image, alpha)


def close_up(image: Image.Image, box: Box) -> Image.Image:
    """A square around the box, as far as the image allows."""
    corners = np.reshape(box, (2, 2)) * image.size
    size = np.minimum(1.2 * np.ptp(corners, axis=0).max(), image.size)
    start = np.clip(corners.mean(0) - size / 2, 0, image.size - size)
    return image.crop((*np.floor(start), *np.ceil(start + size)))


@once_per_mask
def _outline(mask: np.ndarray) -> Image.Image:
    """As an alpha channel with a soft edge, since a hard one would be a mark of its own."""
    hard = Image.fromarray(np.kron(mask, np.full((_CELL, _CELL), 255)).astype(np.uint8))
    widened = hard.filter(ImageFilter.BoxBlur(_MARGIN)).point([0] + 255 * [255])
    return widened.filter(ImageFilter.BoxBlur(1))
