"""Region suspects: searched in a sample, then located in every image. Both steps resume."""

import dataclasses
import functools
import io
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import filelock
import numpy as np

from sbias.host import counting
from sbias.host.files import write_atomically
from sbias.host.overlap import overlapped
from sbias.host.store import Store, hashed, hashed_each
from sbias.models.pretrained import extraction
from sbias.regions import masks, overlays, patterns, search, space
from sbias.regions.patterns import Pattern
from sbias.regions.search import Region, Sample
from sbias.tools import gaps
from sbias.tools.discover import attributes, measures, thresholds
from sbias.tools.discover.seed_data import SeedData
from sbias.tools.discover.suspects import CLEARED, FOUND, REGION, UNSETTLED, Evidence, Suspect
from sbias.tools.discover.tokens import GRID, Tokens

EVERYWHERE = np.ones(GRID**2, bool)
_PER_CLASS, _FEWEST, _OVERLAID = 96, 4, 32  # images
_MOST_MARKS = 10
_PLACES = np.array(
    [
        ["top left", "top", "top right"],
        ["left", "centre", "right"],
        ["bottom left", "bottom", "bottom right"],
    ]
)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class RegionSuspect(Suspect):
    """Its value is 1 in the images that have the region."""

    pattern: Pattern
    scores: np.ndarray
    packed: np.ndarray  # each example's mask, as bits

    @property
    def region(self) -> Region:
        return self.pattern.parts[0]

    def mask(self, positions: np.ndarray | int) -> np.ndarray:
        bits = np.unpackbits(self.packed[positions], axis=-1)
        return bits.reshape(*bits.shape[:-1], GRID, GRID).astype(bool)

    @functools.cached_property
    def present(self) -> np.ndarray:
        """The positions of the images that have it, in random order."""
        return np.random.default_rng(0).permutation(np.flatnonzero(self.value))

    @functools.cached_property
    def map(self) -> np.ndarray:
        """How often it covers each patch."""
        return np.asarray(self.mask(self.present[:2000]).mean(0))

    @property
    def is_editable(self) -> bool:
        return bool(len(self.present) and self.map.mean() <= thresholds.LARGEST_EDIT)

    @property
    def place(self) -> str:
        """Such as "at the top left", or "" if it moves."""
        if not self.is_editable or self.map.max() < 0.7:
            return ""
        middle = np.argwhere(self.map >= 0.5).mean(0) + 0.5
        return f"at the {_PLACES[tuple((3 * middle // GRID).astype(int))]}"


def foreign(region: Region) -> Evidence:
    if region.foreign >= thresholds.FOREIGN:
        return Evidence(FOUND, "It looks like something laid over the image.")
    if region.pinned >= thresholds.PINNED:
        return Evidence(FOUND, "It has the same pixels at the same place by the edge.")
    if region.foreign >= thresholds.MAYBE_FOREIGN or region.overlay >= thresholds.FOREIGN:
        return Evidence(UNSETTLED, "It may be a mark, or a part of the subject.")
    return Evidence(CLEARED, "It looks like a part of the subject or its scene.")


def by_promise(regions: Sequence[Region], of_the_subject: int = 2) -> list[Region]:
    """Linked marks, then other marks, then linked parts of the subject; each only once."""

    def promise(region: Region) -> tuple[int, float]:
        link, verdict = abs(float(measures.cohens_h(*region.shares))), foreign(region).verdict
        is_linked = link >= 0.75 * thresholds.LINK  # the sample is small
        tiers = [
            verdict == FOUND and is_linked,
            verdict == UNSETTLED and is_linked,
            verdict == FOUND,
        ]
        strength = link if verdict == CLEARED else max(region.foreign, region.pinned)
        return [*tiers, True].index(True), -strength

    kept: list[Region] = []
    for region in sorted(regions, key=promise):
        if all(region.centre @ other.centre <= search.SAME_REGION for other in kept):
            kept.append(region)
    marks = [region for region in kept if promise(region)[0] < 3][:_MOST_MARKS]
    return marks + [region for region in kept if promise(region)[0] == 3][:of_the_subject]


@dataclasses.dataclass(frozen=True, eq=False)
class Finder:
    """`folder` keeps its work, and must be for this data and this search alone."""

    data: SeedData
    tokens: Tokens
    folder: Path
    within: np.ndarray = dataclasses.field(default_factory=EVERYWHERE.copy)

    @functools.cached_property
    def sampled(self) -> np.ndarray:
        """The positions of the images that are searched: some of each class, in random order."""
        examples, random = self.data.examples, np.random.default_rng(self.data.seed)
        order = random.permutation(np.flatnonzero(examples.training & (examples.half == 0)))
        firsts = [order[examples.label[order] == c][:_PER_CLASS] for c in range(examples.classes)]
        return random.permutation(np.concatenate(firsts))

    def frames(self, positions: np.ndarray) -> np.ndarray:
        return self.data.frames(positions, self.tokens.side)

    @functools.cached_property
    def space(self) -> space.Space:
        def fitted() -> dict[str, np.ndarray]:
            frames = self.frames(self.sampled[:_PER_CLASS])
            # Drawn by the image's content, so that another run on these images finds them cached.
            keys = hashed_each(frames)
            frames, count = frames[keys.argsort()], _OVERLAID if self.tokens.knows_overlays else 0
            overlaid = frames[:count].copy()
            for frame, key in zip(overlaid, np.sort(keys).tolist(), strict=False):
                frame[:] = overlays.overlaid(frame, np.random.default_rng(key))
            is_changed = space.changed_patches(frames[:count], overlaid, GRID**2)
            return space.fit(self.tokens(frames), self.tokens(overlaid), is_changed)._asdict()

        return space.Space(**self.kept("space", fitted))

    def of_classes(self) -> list[Region]:
        """What each class suggests, against as many images of the other classes."""
        labels = self.data.examples.label[self.sampled]

        def sample(label: int) -> Sample:
            own, others = self.sampled[labels == label], self.sampled[labels != label][:_PER_CLASS]
            frames = self.frames(np.concatenate([own, others]))
            return Sample(frames, self.tokens(frames), np.arange(len(frames)) < len(own))

        sizes = np.bincount(labels)
        classes = np.flatnonzero((sizes >= _FEWEST) & (len(labels) - sizes >= _FEWEST)).tolist()
        return [
            region
            for label in counting.counted(classes, "Searching classes for regions", len(classes))
            for region in self.search(f"class-{label}", functools.partial(sample, label))
        ]

    def search(self, name: str, sample: Callable[[], Sample]) -> list[Region]:
        def searched() -> dict[str, np.ndarray]:
            found = search.regions(self.space, sample(), self.within)
            return {f: np.array([getattr(region, f) for region in found]) for f in Region._fields}

        fields = self.kept(name, searched)
        return [Region(*values) for values in zip(*map(fields.get, Region._fields), strict=True)]

    def suspects(self, regions: Sequence[Region]) -> list[RegionSuspect]:
        """Marks that are in the same images become one suspect, which covers them all."""
        if not regions:
            return []
        regions = sorted(regions, key=lambda region: foreign(region).verdict == CLEARED)
        scores, packed = self._located(regions)
        has = scores > np.array([region.threshold for region in regions])
        is_mark = [foreign(region).verdict != CLEARED for region in regions]
        parts: dict[int, list[int]] = {}  # by the first
        for index in np.flatnonzero(has.any(0) & ~has.all(0)).tolist():
            alike = np.array([np.corrcoef(has[:, k], has[:, index])[0, 1] for k in parts])
            if is_mark[index] and alike.max(initial=0) >= thresholds.SAME_MARK:
                list(parts.values())[alike.argmax()].append(index)
            elif is_mark[index] or abs(alike).max(initial=0) < thresholds.SAME_MARK:
                parts[index] = [index]
        found = []
        for number, (first, members) in enumerate(parts.items(), 1):
            own, present = [regions[index] for index in members], has[:, first]
            whole = patterns.joined(own, scores[:, members], packed[:, members])
            usual = masks.usual_place(whole[present], self._fixed_with(own[0], present))
            pattern = Pattern(self.space, own, self.within, usual)
            found.append(
                self.suspect(number, pattern, scores[:, first], masks.completed(whole, usual))
            )
        return found

    def _located(self, regions: Sequence[Region]) -> tuple[np.ndarray, np.ndarray]:
        centres = np.stack([region.centre for region in regions])
        kind = np.dtype([("score", np.float32), ("mask", np.uint8, GRID**2 // 8)])

        each_located = functools.partial(patterns.each_located, self.space, regions, self.within)

        def in_tokens(tokens: np.ndarray) -> np.ndarray:
            found = np.zeros((len(tokens), len(regions)), kind)
            found["score"], found["mask"] = each_located(tokens)
            return found

        def locate(positions: np.ndarray) -> Iterator[np.ndarray]:
            frames = overlapped(self.frames, extraction.batches(positions))
            return overlapped(in_tokens, map(self.tokens, frames))

        store = Store.of(self.folder, hashed(centres.tobytes()), (len(regions),), kind)
        store = dataclasses.replace(store, is_divided=True)
        positions = np.arange(len(self.data.examples.row), dtype=np.uint64)
        # Each host starts with the tokens that it holds, or another would compute them again.
        held = self.data.with_tokens
        store.fill(positions[held], lambda chosen: locate(held[chosen]), "Locating regions")
        found = store.load(positions, locate, "Locating regions")
        return found["score"], found["mask"]

    def suspect(
        self, number: int, pattern: Pattern, scores: np.ndarray, packed: np.ndarray
    ) -> RegionSuspect:
        examples, region = self.data.examples, pattern.parts[0]
        value = (scores > region.threshold).astype(int)
        tested = ~np.isin(examples.subject, examples.subject[self.sampled])
        table = examples.counts(value, 2, examples.training & ~tested)
        signs = gaps.alignment(table)
        alignment = attributes.misleading(examples, value, table, ~tested)[examples.label, value]
        return RegionSuspect(
            f"region-{number}",
            REGION,
            f"region {number}",
            value,
            ["absent", "present"],
            np.stack([signs, signs]),
            tested,
            foreign(region),
            alignment * tested,
            conflict=(1 - alignment) / 2,
            guess=attributes.likeliest_class(table)[value],
            pattern=pattern,
            scores=scores,
            packed=packed,
        )

    def _fixed_with(self, region: Region, has: np.ndarray) -> np.ndarray:
        if region.pinned < thresholds.PINNED:
            return ~EVERYWHERE
        some = np.concatenate([np.flatnonzero(side)[:_OVERLAID] for side in (has, ~has)])
        return search.fixed_pixels(self.frames(some), has[some], GRID**2) >= thresholds.PINNED / 2

    def kept(self, name: str, make: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
        if not (file := self.folder / f"{name}.npz").exists():
            # One process searches for all. Another CPU might find slightly different regions.
            with filelock.FileLock(file.with_suffix(".lock")):
                if not file.exists():
                    np.savez(content := io.BytesIO(), allow_pickle=False, **make())
                    write_atomically(file, content.getvalue())
        with np.load(file) as arrays:
            return dict(arrays)
