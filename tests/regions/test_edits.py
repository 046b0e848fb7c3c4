"""Masks, and edits of whole images with their controls."""

import numpy as np
import pytest
from PIL import Image

from sbias.regions import edits, masks

BOXES = [(0.75, 0.875, 1, 1), (0, 0.25, 1, 0.375), (0.375, 0.375, 0.625, 0.625), (0, 0, 0.125, 1)]


def marked(size, box, ground):
    image = Image.new("RGB", size, ground)
    image.paste("red", np.rint(np.multiply(box, size * 2)).astype(int).tolist())
    return image


def red(image):
    pixels = np.asarray(image, int)
    return pixels[..., 0] - pixels[..., 1] > 100


@pytest.mark.parametrize("box", BOXES)
def test_a_paste_carries_the_mark_and_its_control_only_the_donors_ground(box):
    donor, image = marked((96, 64), box, "green"), Image.new("RGB", (192, 128), "blue")
    edited, control = edits.pasted(image, donor, masks.of_box(box, 16))
    assert (red(edited) != red(marked(image.size, box, "blue"))).mean() < 0.02
    changed = [(np.asarray(each) != np.asarray(image)).any(-1) for each in (edited, control)]
    assert not red(control).any() and (changed[0] == changed[1]).mean() > 0.995
    assert image.getcolors() == [(192 * 128, (0, 0, 255))]


def test_a_pasted_mark_keeps_its_proportions_in_an_image_of_another_shape():
    donor, mask = marked((64, 64), BOXES[2], "green"), masks.of_box(BOXES[2], 16)
    rows, columns = np.nonzero(red(edits.pasted(Image.new("RGB", (400, 128)), donor, mask)[0]))
    assert np.ptp(rows) == np.ptp(columns) == pytest.approx(32, abs=2)


@pytest.mark.parametrize("box", BOXES)
def test_erasing_removes_the_mark_and_its_control_leaves_it(box):
    image = marked((300, 200), box, "green")
    erased, control = edits.erased(image, masks.of_box(box, 16))
    assert erased.size == image.size and not red(erased).any()
    assert red(control)[red(image)].all()


def test_the_controls_place_is_clear_of_the_region_whenever_any_is():
    random = np.random.default_rng(0)
    for _ in range(30):
        corner = random.uniform(0, 0.7, 2)
        mask = masks.of_box((*corner, *corner + random.uniform(0.02, 0.25, 2)), 16)
        moved = np.argwhere(mask) + masks.control_shift(mask)
        assert moved.min() >= 0 and moved.max() < 16
        assert np.abs(moved[:, None] - np.argwhere(mask)).max(-1).min() == 2


def test_a_box_is_that_of_the_largest_part_and_a_fixed_mask_is_completed():
    whole = masks.of_box((0.25, 0.5, 0.75, 0.625), 16)
    assert masks.box_of(whole | masks.of_box((0, 0, 0.05, 0.05), 16)) == (0.25, 0.5, 0.75, 0.625)
    half, elsewhere = masks.of_box((0.25, 0.5, 0.5, 0.625), 16), masks.of_box((0, 0, 0.1, 0.1), 16)
    packed = np.packbits(np.reshape([whole, whole, half, elsewhere], (4, -1)), axis=1)
    row = masks.of_box((0, 0.5, 1, 0.625), 16)
    usual = masks.usual_place(packed, elsewhere.ravel())
    np.testing.assert_array_equal(masks.completed(packed, usual), packed[[0, 0, 0, 3]])
    assert (
        masks.completed(packed, masks.usual_place(packed, row.ravel()))[:3] == np.packbits(row)
    ).all()
