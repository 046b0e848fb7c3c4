"""Clusters of near copies among images. docs/copies.md has the method and its measured errors."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from sbias.data.own.images.content import LUMA
from sbias.data.streamed import StreamedPool

NEIGHBOURS = 64  # the last one stands for distinct images, so no cluster grows beyond this
SIDE, FREQUENCIES = 32, 7  # along each axis of the grey thumbnail, and of its key
NEAR, FLOOR = 0.25, 0.01  # distances between keys: the most for a copy, and rounding's share
OF_LAST, OF_NEXT = 0.15, 0.5  # a copy is nearer than this share of the last or a next neighbour
IF_PLAIN = 2 / 3  # shrinks both shares, since simple figures such as digits are alike by chance
SHARED, SHARED_IF_TINY = 0.65, 0.98  # the least correlation of fine detail
LOCAL, TONE = 0.35, 0.35  # the most mismatch in one place, and the most change of colour
CELL, PROBES = 256, 8  # keys in a cell of the index, and the cells that one search reads
_BATCH = 256


def near_copies(pool: np.ndarray | StreamedPool) -> np.ndarray:
    """An id for each uint8 image of (N, H, W, 3): the first row of its cluster of near copies."""
    ids = np.arange(len(pool))
    if len(pool) < 2:
        return ids
    pairs = _candidates(pool)
    members: dict[int, list[int]] = {}
    for start in range(0, len(pairs), _BATCH):
        batch = pairs[start : start + _BATCH]
        batch = batch[ids[batch[:, 0]] != ids[batch[:, 1]]]
        if not len(batch):
            continue
        for pair in batch[_are_copies(pool[batch[:, 0]], pool[batch[:, 1]])]:
            low, high = sorted(ids[pair].tolist())
            joined = members.get(low, [low]) + members.get(high, [high])
            if low != high and len(joined) <= NEIGHBOURS:
                members.pop(high, None)
                members[low], ids[joined] = joined, low
    return ids


def _candidates(pool: np.ndarray | StreamedPool) -> np.ndarray:
    """Pairs of rows that are much nearer to each other than to other images, the nearest first."""
    starts = range(0, len(pool), _BATCH)
    greys = (_grey(pool[at : at + _BATCH]) for at in starts)
    keys, plain = zip(*((_keys(grey), _is_plain(grey)) for grey in greys), strict=True)
    reaches, found = [], []
    for at, flat, (squares, rows) in zip(starts, plain, _neighbours(keys), strict=True):
        # Among few images, the missing neighbours are infinitely far.
        apart = np.sqrt(np.minimum(squares, 1) + FLOOR**2)
        limits = OF_NEXT * apart[:, 2:]  # the image itself comes first
        at_jump = np.where(apart[:, 1:-1] < limits, limits, 0).max(1)
        reach = np.maximum(at_jump, OF_LAST * apart[:, -1]) * np.where(flat, IF_PLAIN, 1)
        reaches.append(reach.clip(max=NEAR))
        row, rank = np.nonzero(apart < reaches[-1][:, None])
        pairs = np.sort(np.stack([at + row, rows[row, rank]], 1))
        distinct = pairs[:, 0] != pairs[:, 1]
        found.append((pairs[distinct].astype(np.int32), apart[row, rank][distinct]))
    pairs, apart = (np.concatenate(parts) for parts in zip(*found, strict=True))
    # The search is approximate, so a pair may come from either of its images, or from both.
    _, kept = np.unique(pairs.view(np.int64), return_index=True)
    kept = kept[apart[kept] < np.concatenate(reaches)[pairs[kept]].min(1)]
    return pairs[kept[np.argsort(apart[kept], kind="stable")]]


def _neighbours(batches: Sequence[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each batch of keys, the squared distances and the rows of their nearest keys."""
    import faiss

    keys = np.concatenate(batches)
    centres = faiss.IndexHNSWFlat(keys.shape[1], 16)
    index = faiss.IndexIVFFlat(centres, keys.shape[1], math.ceil(len(keys) / CELL))
    index.cp.niter, index.cp.min_points_per_centroid, index.cp.max_points_per_centroid = 4, 1, 32
    # The cap keeps the time linear even if all keys fall in one cell.
    index.nprobe, index.max_codes = PROBES, 4 * PROBES * CELL
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)  # several threads may build another index each time
    try:
        index.train(keys)
        index.add(keys)
        yield from (index.search(batch, NEIGHBOURS + 1) for batch in batches)
    finally:
        faiss.omp_set_num_threads(threads)


def _grey(images: np.ndarray) -> np.ndarray:
    """Square thumbnails, by averaging over areas."""
    height, width = images.shape[1:3]
    side = min(SIDE, max(height, width))
    rows, columns = (
        np.eye(n, dtype=np.float32).repeat(side, 0).reshape(side, n, n).mean(1)
        for n in (height, width)
    )
    return rows @ (images @ LUMA) @ columns.T


def _is_plain(grey: np.ndarray) -> np.ndarray:
    """Whether one flat ground fills most of each thumbnail."""
    return (abs(grey - np.median(grey, (1, 2), keepdims=True)) < 2).mean((1, 2)) > 0.5


def _keys(grey: np.ndarray) -> np.ndarray:
    """Low cosine frequencies, in a form that flips, turns, brightness and contrast leave alone."""
    side = grey.shape[1]
    steps = np.arange(1, min(FREQUENCIES + 1, side))  # 0 would hold the mean and black bars
    basis = np.cos(np.pi * steps[:, None] * (np.arange(side) + 0.5) / side).astype(np.float32)
    # The weights stop the broadest shading from drowning the rest.
    waves = basis @ grey @ basis.T * np.hypot(steps, steps[:, None]).astype(np.float32)
    # A flip changes the sign of odd frequencies, and a quarter turn also swaps the axes.
    waves = np.where((steps | steps[:, None]) % 2, abs(waves), waves)
    turned = waves.swapaxes(1, 2)
    keys = np.where(steps > steps[:, None], np.maximum(waves, turned), np.minimum(waves, turned))
    keys = keys.reshape(len(grey), -1)
    return keys / (np.linalg.norm(keys, axis=1, keepdims=True) + 1)


def _are_copies(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    a, b = _grey(first), _grey(second)
    tones = np.stack([_tone(first, a), _tone(second, b)])
    alike = (np.ptp(tones, axis=0) < TONE * tones.max(0) + 8).all(1)
    a, b = a - _blur(a, 1.5), b - _blur(b, 1.5)
    views = np.stack([np.rot90(x, turns, (1, 2)) for x in (b, b[:, ::-1]) for turns in range(4)])
    b = views[np.einsum("nij,vnij->vn", a, views).argmax(0), np.arange(len(a))]
    # Either may have lost its finest detail by shrinking.
    return alike & (_agree(a, b) | _agree(_blur(a, 1.2), b) | _agree(a, _blur(b, 1.2)))


def _tone(images: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """The mean colour and the contrast, which tell one shape in two colours from a copy."""
    return np.column_stack([images.mean(1).mean(1), grey.std((1, 2))])


def _agree(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Whether each pair of aligned thumbnails shows the same fine detail."""
    # Faint texture gets the weight of strong edges, which distinct images of one template share.
    u, v = (x / np.sqrt(_blur(x * x, 1.0) + 0.003) for x in (_scaled(a), _scaled(b)))
    shared = (u * v).sum((1, 2)) / np.sqrt((u * u).sum((1, 2)) * (v * v).sum((1, 2)) + 1)
    # Two subjects on one background differ in one place. The edges of black bars would hide that.
    u, v = (_scaled(x - x.mean(1, keepdims=True) - x.mean(2, keepdims=True)) for x in (a, b))
    local = (_blur((u - v) ** 2, 1.5) / (_blur(u * u + v * v, 1.5) + 1)).max((1, 2))
    # In a tiny image, every pixel is beside an edge of the template.
    return (shared > (SHARED if a.shape[1] >= 16 else SHARED_IF_TINY)) & (local < LOCAL)


def _scaled(detail: np.ndarray) -> np.ndarray:
    return detail / np.sqrt((detail * detail).mean((1, 2), keepdims=True) + 0.01)


def _blur(images: np.ndarray, sigma: float) -> np.ndarray:
    steps = np.arange(images.shape[-1], dtype=np.float32)
    # The cap keeps out subnormal numbers, which are slow to multiply.
    kernel = np.exp(-0.5 * np.minimum(((steps - steps[:, None]) / sigma) ** 2, 40))
    kernel /= kernel.sum(1, keepdims=True)
    return kernel @ images @ kernel.T
