"""The search for regions, on made-up tokens in which we know what every patch is."""

import numpy as np
import pytest
from scipy import optimize, stats

from sbias.regions import masks, overlays, search, space
from sbias.tools.discover import regions

N, GRID, WIDTH = 96, 8, 48
OVERLAY, STAMP, EAR = np.eye(WIDTH, dtype=np.float32)[:3]
IS_OWN, EVERYWHERE = np.arange(N) < N // 2, np.ones(GRID**2, bool)


def world(stamped, fixed=False, drawn=False):
    """Own images have an ear. A stamp looks like an overlay, and with `drawn` the subject does."""
    random = np.random.default_rng(0)
    tokens = random.normal(size=(N, GRID**2, WIDTH)).astype(np.float32)
    places = np.full(N, 27) if fixed else random.integers(8, GRID**2, N)
    tokens[np.flatnonzero(IS_OWN), random.integers(8, size=N // 2)] += 12 * EAR
    if drawn:
        tokens[:, 27] += 12 * OVERLAY
    tokens[stamped, places[stamped]] += 12 * STAMP + 12 * OVERLAY * (not drawn)
    is_changed = random.random((32, GRID**2)) < 0.1
    overlaid = tokens[::3] + is_changed[..., None] * (10 * OVERLAY)
    fitted = space.fit(np.concatenate([tokens[::3], tokens[1::3]]), overlaid, is_changed)
    frames = random.integers(256, size=(N, 16, 16, 3), dtype=np.uint8)
    found = search.regions(fitted, search.Sample(frames, tokens, IS_OWN), EVERYWHERE)
    return regions.by_promise(found), fitted, tokens, places


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("shares", [(1.0, 0.0), (0.5, 0.02), (0.8, 0.2)])
def test_a_stamp_comes_first_and_is_located_and_an_ear_is_the_subject(shares, fixed):
    stamped = np.arange(N) % (N // 2) < np.where(IS_OWN, *shares) * N / 2
    (stamp, *others), fitted, tokens, places = world(stamped, fixed)
    assert regions.foreign(stamp).verdict == "found"
    assert others[0].shares == (1, 0) and regions.foreign(others[0]).verdict == "cleared"
    limits = np.array([stamp.threshold])
    scores, where = masks.located(fitted, tokens, stamp.centre[None], limits, EVERYWHERE)
    np.testing.assert_array_equal(scores[:, 0] > stamp.threshold, stamped)
    assert where.reshape(N, -1)[stamped, places[stamped]].all() and where[stamped].mean() < 0.05


def test_a_subject_that_is_itself_drawn_is_asked_about():
    (digit, *_), *_ = world(IS_OWN, fixed=True, drawn=True)
    assert digit.shares == (1, 0) and regions.foreign(digit).verdict == "not settled"


@pytest.mark.parametrize(("corner", "verdict"), [(0, "found"), (12, "cleared")])
def test_equal_pixels_are_foreign_by_the_edge_and_not_in_the_middle(corner, verdict):
    frames = np.random.default_rng(0).integers(200, size=(N, 32, 32, 3), dtype=np.uint8)
    frames[IS_OWN, corner : corner + 4, corner : corner + 4] = 255
    tokens = space.pixel_patches(frames, GRID**2) / np.float32(255)
    fitted = space.fit(tokens, tokens[:0], np.zeros((0, GRID**2), bool))
    found = search.regions(fitted, search.Sample(frames, tokens, IS_OWN), EVERYWHERE)
    first = regions.by_promise(found)[0]
    assert first.shares == (1, 0) and regions.foreign(first).verdict == verdict


def test_the_threshold_lies_where_the_two_groups_are_equally_likely():
    groups = stats.norm(0.1, 0.05), stats.norm(0.55, 0.15)
    scores = np.concatenate([each.ppf(np.linspace(0.001, 0.999, 2000)) for each in groups])
    crossing = optimize.brentq(lambda x: groups[0].pdf(x) - groups[1].pdf(x), 0.1, 0.55)
    assert search.thresholds(scores[:, None])[0] == pytest.approx(crossing, abs=0.03)


def test_overlays_change_some_patches_and_depend_on_the_seed_alone():
    frame = np.full((64, 64, 3), 120, np.uint8)
    drawn = np.stack(
        [overlays.overlaid(frame, np.random.default_rng(seed % 8)) for seed in range(9)]
    )
    changed = space.changed_patches(np.stack([frame] * 9), drawn, 256)
    assert (frame == 120).all() and (drawn[0] == drawn[8]).all() and 0.02 < changed.mean() < 0.3
