"""Clusters of near copies among images. docs/copies.md has the method and its measured errors."""

import numpy as np

from sbias.data.streamed import StreamedPool

NEIGHBOURS = 64  # the farthest stands for distinct images, so a cluster holds at most this many
SIDE, FREQUENCIES = 32, 12
NEAR, RELATIVE = 0.35, 0.4
SHARED, LOCAL = 0.7, 0.3
_BATCH = 512
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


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
        for pair in batch[_match(_grey(pool[batch[:, 0]]), _grey(pool[batch[:, 1]]))]:
            low, high = sorted(ids[pair].tolist())
            joined = members.get(low, [low]) + members.get(high, [high])
            if low != high and len(joined) <= NEIGHBOURS:
                members.pop(high, None)
                members[low], ids[joined] = joined, low
    return ids


def _candidates(pool: np.ndarray | StreamedPool) -> np.ndarray:
    """Pairs of rows that are much nearer to each other than to other images, the nearest first."""
    import faiss

    starts = range(0, len(pool), _BATCH)
    keys = np.concatenate([_key(_grey(pool[at : at + _BATCH])) for at in starts])
    index = faiss.IndexHNSWFlat(keys.shape[1], 16)
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)  # threads would build another graph each time
    try:
        index.add(keys)
    finally:
        faiss.omp_set_num_threads(threads)
    index.hnsw.efSearch = NEIGHBOURS
    squares, rows = index.search(keys, NEIGHBOURS + 1)
    reach = np.minimum(RELATIVE**2 * squares[:, -1], NEAR**2)
    first, rank = np.nonzero((squares < reach[:, None]) & (rows > np.arange(len(keys))[:, None]))
    second, square = rows[first, rank], squares[first, rank]
    pairs = np.stack([first, second], 1)[np.argsort(square, kind="stable")]
    return pairs[np.sort(square) < reach[pairs[:, 1]]]


def _grey(images: np.ndarray) -> np.ndarray:
    height, width = images.shape[1:3]
    side = min(SIDE, max(height, width))
    rows, columns = (
        np.eye(n, dtype=np.float32).repeat(side, 0).reshape(side, n, n).mean(1)
        for n in (height, width)
    )
    return rows @ (images @ _LUMA) @ columns.T


def _key(grey: np.ndarray) -> np.ndarray:
    side = grey.shape[1]
    steps = np.arange(min(FREQUENCIES, side))
    basis = np.cos(np.pi * steps[:, None] * (np.arange(side) + 0.5) / side).astype(np.float32)
    waves = basis @ grey @ basis.T * np.hypot(steps, steps[:, None]).astype(np.float32)
    waves = np.where((steps | steps[:, None]) % 2, abs(waves), waves)
    turned = waves.swapaxes(1, 2)
    key = np.where(steps > steps[:, None], np.maximum(waves, turned), np.minimum(waves, turned))
    key = key.reshape(len(grey), -1)
    return key / (np.linalg.norm(key, axis=1, keepdims=True) + 1)


def _blur(images: np.ndarray, sigma: float) -> np.ndarray:
    steps = np.arange(images.shape[-1], dtype=np.float32)
    kernel = np.exp(-0.5 * ((steps - steps[:, None]) / sigma) ** 2)
    kernel /= kernel.sum(1, keepdims=True)
    return kernel @ images @ kernel.T


def _match(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    a, b = (x - _blur(x, 1.5) for x in (first, second))
    views = np.stack([np.rot90(x, turns, (1, 2)) for x in (b, b[:, ::-1]) for turns in range(4)])
    b = views[np.einsum("nij,vnij->vn", a, views).argmax(0), np.arange(len(a))]
    a, b = (x / np.sqrt((x * x).mean((1, 2), keepdims=True) + 0.01) for x in (a, b))
    local = (_blur((a - b) ** 2, 1.5) / (_blur(a * a + b * b, 1.5) + 1)).max((1, 2))
    a, b = (x / np.sqrt(_blur(x * x, 1.0) + 0.003) for x in (a, b))
    shared = (a * b).sum((1, 2)) / np.sqrt((a * a).sum((1, 2)) * (b * b).sum((1, 2)) + 1)
    return (shared > SHARED) & (local < LOCAL)
