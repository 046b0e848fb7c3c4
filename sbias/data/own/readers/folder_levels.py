"""What the folders on the way to an image may mean, and a `data.pattern` for each meaning."""

import collections
import itertools
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sbias.advice import Ways, flags, some
from sbias.data.own import patterns
from sbias.data.own.files import IMAGES
from sbias.data.own.values import SPLIT_WORDS, split_in

_PART = re.compile(r"(?i)(.*[_ -])?(part|batch|images|fold|shard|chunk)([_ -]?\d+|[_ -][a-z])")
_HELD_OUT = re.compile(r"(?i)pred\w*|eval\w*|hold.?out|unlabell?ed|extra|inference|submission")
_ALSO_CLASSES = ("train", "valid", "dev")  # as beside bus, invalid or ops
_MANY = 10  # folders on a level, from which they may be subjects

Folder = tuple[str, ...]


class Way(NamedTuple):
    """The folders above an image. Its levels are those that may be a class or an attribute."""

    form: tuple[str | None, ...]  # a pattern for each folder, and None for a level
    split: str
    levels: tuple[str, ...]


def understood(names: Sequence[str]) -> list[Way]:
    folders = [tuple(name.split("/")[:-1]) for name in names]
    inside = collections.defaultdict(set)
    for folder in set(folders):
        for depth, name in enumerate(folder):
            inside[folder[:depth]].add(name)
    has_splits = {parent for parent in inside if _are_splits(parent, inside)}

    def way(folder: Folder) -> Way:
        form: list[str | None] = []
        split, levels = "", list[str]()
        for depth, name in enumerate(folder):
            parent, is_repeat = folder[:depth], depth > 0 and name == folder[depth - 1]
            wraps = is_repeat or IMAGES.fullmatch(name) or not (split or levels)
            if parent in has_splits and not split:
                split = name
                form.append("{split}")
            elif wraps and len(inside[parent]) == 1:  # as an unpacked archive's folder does
                form.append("*" if is_repeat else patterns.literal(name))
            else:
                levels.append(name)
                form.append(None)
        return Way(tuple(form), split, tuple(levels))

    ways = {folder: way(folder) for folder in set(folders)}
    return [ways[folder] for folder in folders]


def _are_splits(parent: Folder, inside: Mapping[Folder, set[str]]) -> bool:
    names = inside[parent]
    exact = [name for name in names if name.lower() in SPLIT_WORDS and not name.isdigit()]
    if len(exact) > 1 or any(name.lower() not in _ALSO_CLASSES for name in exact):
        return True
    # Above classes, where the others are not, or beside little but other splits.
    above = {name for name in names if len(inside.get((*parent, name), ())) > 1}
    named = [name for name in names if split_in(name) is not None]
    others = [name for name in names if name not in named and not _HELD_OUT.fullmatch(name)]
    several = len(set(map(split_in, named))) > 1 and len(others) <= len(named)
    return bool(named) and (not others or several or above == set(exact) != set())


def is_ambiguous(ways: Sequence[Way]) -> bool:
    """Whether the outer folders may be other than the classes.

    They are the classes where the inner ones are each class's own, and numbered like subjects.
    """
    outer = {way.levels[0] for way in ways}
    above = collections.defaultdict(set)
    for levels in {way.levels for way in ways}:
        for name in levels[1:]:
            above[name].add(levels[0])
    if outer and all(map(_PART.fullmatch, outer)):
        return True
    if len(above) < 2 or 2 * sum(len(way.levels) > 1 for way in ways) <= len(ways):
        return False
    recur = any(len(each) > 1 for each in above.values())
    are_words = len(above) > len(outer) and not any(re.search(r"\d", name) for name in above)
    return recur or are_words or len(outer) == 1


def readings(ways: Sequence[Way]) -> Ways:
    """Each way to find classes in these paths, with its flags."""
    depths = collections.Counter(len(way.levels) for way in ways if way.levels)
    depth = max(depths, key=depths.__getitem__, default=0)
    deep = (way.levels for way in ways if len(way.levels) >= depth)
    levels = {i: sorted(set(level)) for i, level in enumerate(zip(*deep, strict=False))}
    levels = {index: level for index, level in levels.items() if len(level) > 1}
    found = []
    for label, classes in levels.items():
        for other, role in itertools.product(levels, ("attribute", "subject")):
            if other != label and (role == "attribute" or len(levels[other]) >= _MANY):
                roles = [{label: "{label}", other: f"{{{role}}}"}.get(i, "*") for i in range(depth)]
                meaning = f"class {some(classes, 3)}; {role} {some(levels[other], 3)}"
                found.append((meaning, _typed(ways, roles)))
        found.append((f"class {some(classes, 3)}", _typed(ways, ["*"] * label + ["{label}"])))
    return found or _beside_splits(ways)


def _typed(ways: Sequence[Way], roles: Sequence[str]) -> str:
    """Where val/images is as deep as train/cat, it must match first, and so get no class."""
    lengths = {len(way.form) for way in ways if len(way.levels) >= len(roles)}
    if loose := pattern([w for w in ways if not w.levels and len(w.form) in lengths], []):
        return flags(pattern=f"{loose}|{pattern(ways, roles)}", skip_blanks="true")
    return flags(pattern=pattern(ways, roles))


def _beside_splits(ways: Sequence[Way]) -> Ways:
    """As in cat/, dog/ and test/."""
    splits = sorted({way.split for way in ways if split_in(way.split) is not None})
    classes = sorted({way.split for way in ways} - {"", *splits})
    form = pattern([way for way in ways if way.split], []).replace("{split}", "{label}")
    way = f"class {some(classes, 3)}", flags(pattern=form, keep=f"label!={'|'.join(splits)}")
    return [way] if len(classes) > 1 else []


def pattern(ways: Sequence[Way], roles: Sequence[str]) -> str:
    """For all ways with a level for each of the `roles`."""
    forms = set()
    for form in {way.form for way in ways if len(way.levels) >= len(roles)}:
        given = iter(roles)
        forms.add("/".join([*(part or next(given, "*") for part in form), "*"]))
    return "|".join(sorted(forms))
