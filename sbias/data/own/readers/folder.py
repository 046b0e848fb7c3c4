"""A folder as `data.path`: its tables if it has any, and else its class folders."""

import collections
import dataclasses
import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from sbias.advice import Ways, choices, counted, flags, some
from sbias.data.own import expressions, files
from sbias.data.own.joins import joined
from sbias.data.own.options import Options
from sbias.data.own.readers import class_folders, tables
from sbias.data.own.readers.stacking import families, stacked
from sbias.data.own.table import Table
from sbias.data.own.values import mapped, split_in, words
from sbias.errors import UserError

_NO_DATA = re.compile(r"(?i)^~\$|sample.?submission")  # Excel's lock, and a contest's blank form
_LOOSE = (".txt", ".json")  # which are often no table: a licence, or a caption for each image
_DEEPEST, _MOST_LOOSE = 3, 20  # of the tables that are looked at; the second in one folder
_FIELDS = ("label", "attribute", "subject", "environment", "prediction", "split_column")


class _Folder:
    def __init__(self, root: Path, options: Options):
        self.root, self.options = root, options
        self.files, self.unreadable = files.below(root)
        self.images = list(filter(files.is_image, self.files))
        found = [name for name in self.files if name.lower().endswith(tables.SUFFIXES)]
        loose = collections.Counter(Path(name).parent for name in found if _is_loose(name))
        many = {parent for parent, count in loose.items() if count > _MOST_LOOSE}
        found = [name for name in found if not (_is_loose(name) and Path(name).parent in many)]
        self.tables = [name for name in found if not _NO_DATA.search(Path(name).name)]

    @functools.cached_property
    def names(self) -> files.Names:
        return files.Names(self.images)

    @functools.cached_property
    def ways_without_tables(self) -> Ways:
        return [(f"no table; {said}", typed) for said, typed in class_folders.ways(self.images)]

    def count_in(self, folder: Path) -> int:
        start = "".join(f"{part}/" for part in folder.relative_to(self.root).parts)
        return sum(name.startswith(start) for name in self.images)


def table(root: Path, options: Options) -> Table:
    folder, found = _Folder(root, options), dict[str, Table]()
    for depth in () if options.pattern else range(_DEEPEST + 1):
        names = [name for name in folder.tables if name.count("/") == depth]
        # A table saved in a second format is the same table.
        stems = {name.removesuffix(".csv") for name in names if name.endswith(".csv")}
        names = [n for n in names if n.endswith(".csv") or n.rpartition(".")[0] not in stems]
        found = _read(folder, [name for name in names if not _is_loose(name)])
        if found := found or _read(folder, list(filter(_is_loose, names))):
            break
    # A table's own images are counted later. Anything else that is closed may hold examples.
    notes = []
    if closed := [n for n in folder.unreadable if not (found and files.is_image(n))]:
        problem = f"{some(closed)} cannot be read: a link leads nowhere, or a folder is closed"
        files.check_skipped(f"In {root}, {problem} to you. Repair that, or", options)
        notes.append(f"{counted(closed, 'files or folders')} are left out: they cannot be read.")
    if not found:
        return class_folders.table(root, folder.files, options).noting(*notes)
    whole = {
        name: stacked([found[each] for each in parts], [*parts.values()], str(root / name), options)
        for name, parts in families(found).items()
    }
    chosen = _only_reading(folder, list(whole.values()))
    if chosen is None:
        held = "; ".join(f"{name} ({some(each.titles, 12)})" for name, each in whole.items())
        loose = class_folders.unlabelled(folder.images) if folder.ways_without_tables else ""
        raise UserError(
            f"{root} holds {held}.{loose} Say where the labels are, in data.path and data.label:"
            + choices([*_ways(folder, whole), *folder.ways_without_tables])
        )
    if not chosen.stored and (unlisted := len(folder.images) - len(chosen.frame)) > 0:
        notes.append(f"The folder has {unlisted:,} more images than its table has rows.")
    # The images of a table in annotations/ lie beside that folder, not in it.
    start = {each: each if folder.count_in(each) else root for each in set(chosen.folders)}
    lists = [n for n in folder.tables if _is_loose(n) and split_in(Path(n).stem) is not None]
    splits = {} if options.join else families(_read(folder, lists))
    return dataclasses.replace(
        chosen.noting(*notes),
        folders=[start[each] for each in chosen.folders],
        title=root.resolve().name if len(found) > 1 else chosen.title,
        split_lists=[name for name, parts in splits.items() if len(parts) > 1],
    )


def _is_loose(name: str) -> bool:
    return name.lower().endswith(_LOOSE)


def _read(folder: _Folder, names: Sequence[str]) -> dict[str, Table]:
    """Those of the files that are tables of images."""
    found = {}
    for name in names:
        try:
            sheets = tables.read(folder.root / name, folder.options)
        except UserError as error:
            if _is_loose(name):
                continue
            raise UserError(
                f"{error}\nTo go without that file, name another table in data.path, or read "
                "the folders with data.pattern."
            ) from None
        for sheet, each in sheets.items():
            if listing := _with_files(each, folder):
                found[f"{name}#{sheet}" if len(sheets) > 1 else name] = listing
    return found


def _with_files(table: Table, folder: _Folder) -> Table | None:
    """With its column of files known; None if it is no table of images."""
    options, head, is_loose = folder.options, table.frame.head(20), _is_loose(table.name)
    if head.empty or (head.shape[1] < 2 and split_in(Path(table.name).stem) is None):
        return None
    if column := table.title_of(table.asked("file_column", options)):
        return table if not is_loose or any(map(folder.names.matches, head[column])) else None
    for title in table.titles:
        # Bare numbers would match by chance, unless the header calls them ids.
        is_id = not head[title].str.isdigit().all() or "id" in (title.lower()[-2:], *words(title))
        found = mapped(head[title], lambda cell: bool(folder.names.matches(cell)), bool)
        if is_id and head[title].nunique() > len(head) / 2 and found.mean() > 0.5:
            return table.using(file_column=title)
    is_metadata = Path(table.name).stem.lower() == "metadata"  # whose faults must not be hidden
    needs_no_files = (options.features or options.prediction) and not is_loose
    return table if is_metadata or needs_no_files else None


def _only_reading(folder: _Folder, found: Sequence[Table]) -> Table | None:
    """The one table with labels, joined with the others if each has a column that was asked for."""
    options = folder.options
    main = [each for each in found if expressions.has(each, "label", options)]
    if not main and len(found) == 1 and (options.label or options.join):
        main = list(found)  # its label is joined, or is refused by name
    if len(main) != 1 or not (main[0].stored or options.label or _covers(main[0], folder)):
        return None
    chosen = main[0]
    for other in () if options.join else (each for each in found if each is not main[0]):
        lacking = (f for f in _FIELDS if not expressions.has(chosen, f, options))
        if not any(expressions.has(other, field, options) for field in lacking):
            return None
        chosen = joined(chosen, other, "", options)
    return chosen


def _covers(table: Table, folder: _Folder) -> bool:
    """Whether the folders cannot be meant, as they can beside a mere list or for other images."""
    is_guessed = "file_column" in table.usual and folder.ways_without_tables
    inside = sum(map(folder.count_in, set(table.folders)))
    is_held_out = len(set(table.folders)) == 1 and split_in(table.folders[0].name) in (1, 2)
    is_part = inside and len(folder.images) > inside * (1 if is_held_out else 2)
    return not (table.name.lower().endswith(".txt") or is_guessed or is_part)


def _ways(folder: _Folder, found: Mapping[str, Table]) -> Iterator[tuple[str, str]]:
    root, options = folder.root, folder.options
    pattern = class_folders.outer_classes(folder.images)
    for name, table in found.items():
        fields: dict[str, object] = {"path": root / name}
        if table.has_headers and "file_column" in table.usual and not table.stored:
            fields["file_column"] = table.usual["file_column"]
        if folder.images and not any(map(folder.count_in, set(table.folders))):
            fields["image_dir"] = root
        if pattern and split_in(name) in (1, 2) and table.title_of("label"):
            both = flags(pattern=pattern, join=root / name, skip_blanks="true")
            yield f"classes from the folders, and the other images' from {name}", both
        elif expressions.has(table, "label", options):
            yield f"{name} alone", flags(**fields)
            for other in (n for n in found if not expressions.has(found[n], "label", options)):
                yield f"{name} with the columns of {other}", flags(**fields, join=root / other)
        else:
            fields = fields if len(found) > 1 else {}
            for meaning, label in expressions.label_candidates(table):
                yield f"{name}, with {meaning}", flags(**fields, label=label)
            if pattern and not options.label:
                both = flags(pattern=pattern, join=root / name)
                yield f"classes from the folders, with the columns of {name}", both
