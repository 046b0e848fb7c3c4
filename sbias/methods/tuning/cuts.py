"""Grouped, stratified splits in two. A unit (a subject, or a cluster of copies) stays whole.

`units` has an id for each example, and is None where all examples are independent.
"""

import collections

import numpy as np

from sbias.data import splits

_ORDER = 7  # a random stream that no data set uses


def by_set(sets: np.ndarray, seed: int) -> np.ndarray:
    """Positions in the order of `sets`, shuffled within each. Every nth is a stratified sample."""
    order = splits.shuffled(np.arange(len(sets)), seed, _ORDER)
    return order[np.argsort(sets[order], kind="stable")]


def one_in(
    n: int, sets: np.ndarray, units: np.ndarray | None, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The positions of about one in `n` examples of each set, and those of the others."""
    order, taken = by_set(sets, seed), np.zeros(len(sets), bool)
    taken[order[::n]] = True
    taken = whole_units(taken, sets, units, seed)[order]
    return order[taken], order[~taken]


def whole_units(
    taken: np.ndarray, sets: np.ndarray, units: np.ndarray | None, seed: int
) -> np.ndarray:
    """A cut like the mask `taken`, with about as many of each set, that divides no unit.

    Units of several examples are placed first. Single examples then make up each set's count, and
    change sides only for that. Seeds swap units with the same counts, so that the parts have one
    size for all seeds, and share a compiled program.
    """
    if units is None:
        return taken
    _, unit, sizes = np.unique(units, return_inverse=True, return_counts=True)
    is_single = sizes[unit] == 1
    if is_single.all():
        return taken
    order, totals = by_set(sets, seed), np.bincount(sets)
    shared = order[~is_single[order]]
    cut = np.isin(unit, _take_units(unit[shared], sets[shared], totals, taken.mean()))

    singles = order[is_single[order]]
    singles = singles[np.lexsort((~taken[singles], sets[singles]))]
    lacking = np.bincount(sets, taken) - np.bincount(sets, cut)
    rank = np.arange(len(singles)) - np.searchsorted(sets[singles], sets[singles])
    cut[singles] = rank < lacking[sets[singles]]
    if len(sizes) > 1 and len(np.unique(cut)) == 1:  # a few uneven units all fell on one side
        cut ^= unit == sizes.argmin()
    return cut


def _take_units(unit: np.ndarray, sets: np.ndarray, totals: np.ndarray, share: float) -> list[int]:
    """Largest first, each unit goes where it leaves its sets nearest to `share`.

    Errors are relative to the sets' `totals`, so the rare sets decide.
    """
    counts: dict[int, collections.Counter[int]] = collections.defaultdict(collections.Counter)
    for each, its_set in zip(unit.tolist(), sets.tolist(), strict=True):
        counts[each][its_set] += 1
    excess, whole_excess, taken = [0.0] * len(totals), 0.0, []
    weights = (1 / totals.clip(1) ** 2.0).tolist()
    for each, count in sorted(
        counts.items(), key=lambda item: (-item[1].total(), *item[1].items())
    ):
        # Half of the squared error that taking the unit adds, compared with leaving it.
        cost = sum(weights[s] * n * (excess[s] + (0.5 - share) * n) for s, n in count.items())
        takes = (cost, whole_excess) <= (0, 0)
        for its_set, n in count.items():
            excess[its_set] += (takes - share) * n
        whole_excess += (takes - share) * count.total()
        if takes:
            taken.append(each)
    return taken


def first_of_unit(sets: np.ndarray, units: np.ndarray | None) -> np.ndarray:
    """True for one example of each unit in each set: a sample whose size can be trusted."""
    if units is None:
        return np.ones(len(sets), bool)
    first = np.zeros(len(sets), bool)
    first[np.unique(units.astype(np.int64) * (sets.max() + 1) + sets, return_index=True)[1]] = True
    return first


def count_units(sets: np.ndarray, units: np.ndarray | None, num_sets: int) -> np.ndarray:
    return np.bincount(sets[first_of_unit(sets, units)], minlength=num_sets)


def units_of(rows: np.ndarray, of_row: np.ndarray | None) -> np.ndarray | None:
    """From `Source.units` to the units of the examples in these rows of the pool."""
    return None if of_row is None else of_row[rows]
