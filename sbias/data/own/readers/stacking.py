"""One table from a table for each split, or from the shards of one."""

import dataclasses
import itertools
import os
import re
from collections.abc import Mapping, Sequence

import pandas as pd

from sbias.data.own.options import Options
from sbias.data.own.table import Table
from sbias.data.own.values import TRAIN, split_in, title_key
from sbias.errors import require

_SHARD = re.compile(r"[-_]\d+-of-\d+(-[0-9a-f]+)?(?=\.\w+$)|[-_/](part[-_]?)?\d+(?=\.parquet$)")


def families(tables: Mapping[str, Table]) -> dict[str, dict[str, str]]:
    """Tables that are the parts of one, by a pattern of their names, each with its split if any.

    A training table's name, such as labels_train.csv, tells how the others are named.
    """
    stems = {name: os.path.splitext(_SHARD.sub("", name))[0] for name in tables}
    found: dict[str, dict[str, str]] = {}
    left = dict(stems)
    for name in sorted(stems, key=lambda name: -len(stems[name])):
        word = TRAIN.search(stems[name]) if name in left else None
        if not word or split_in(stems[name]) != 0:
            continue
        before, after = stems[name][: word.start()], stems[name][word.end() :]
        before, after = (TRAIN.sub("train", part) for part in (before, after))
        rest = r"\1".join(map(re.escape, after.split("train")))  # as in train/train_labels.csv
        form = re.compile(f"{re.escape(before)}(.+){rest}", re.IGNORECASE)
        splits = {}
        for other, stem in left.items():
            is_alike = tables[other].titles == tables[name].titles
            if (match := form.fullmatch(stem)) and (is_alike or split_in(match[1]) is not None):
                splits[other] = match[1]
        if len(splits) > 1 and name in splits:
            ending = os.path.splitext(name)[1]
            shards = "" if stems[name] + ending == name else "*"
            pattern = f"{before}*{after.replace('train', '*')}{shards}{ending}".replace("**", "*")
            found[pattern] = dict(sorted(splits.items(), key=lambda s: str(split_in(s[1]))))
            left = {other: stem for other, stem in left.items() if other not in splits}
    for stem, names in itertools.groupby(sorted(left, key=left.__getitem__), left.__getitem__):
        first, *others = names
        if others and os.path.splitext(first)[0] != stem:
            found[f"{stem}*{os.path.splitext(first)[1]}"] = dict.fromkeys([first, *others], "")
        else:
            found |= {name: {name: ""} for name in (first, *others)}
    return found


def stacked(tables: Sequence[Table], splits: Sequence[str], name: str, options: Options) -> Table:
    """One under the other. A table's own column of splits goes before the split in its name."""
    first = next((t for t, s in zip(tables, splits, strict=True) if split_in(s) == 0), tables[0])
    if len(tables) == 1:
        return first
    require(
        not options.features or first.title_of(options.features),
        f"data.features needs one table, whose rows its own follow, and {name} has several. Put "
        "them into one, with a column of splits.",
    )
    # Tables in a folder for each split share one file name.
    is_alike = len({os.path.basename(table.name) for table in tables}) < len(tables)
    frames, places, titles = [], [], {_bare(title): title for title in first.titles}
    for table, split in zip(tables, splits, strict=True):
        if split and not table.asked("split_column", Options()):
            table = table.having({"split": split})
        frames.append(table.frame.rename(columns=lambda title: titles.get(_bare(title), title)))
        places += [f"{place} in {split}" if is_alike and split else place for place in table.places]
    parts = [table.stored for table in tables if table.stored]
    require(len(parts) in (0, len(tables)), f"Only some tables of {name} hold their images.")
    return dataclasses.replace(
        first,
        name=name,
        form="a table per split" if any(splits) else first.form,
        frame=pd.concat(frames, ignore_index=True).fillna("").astype(object),
        places=places,
        folders=[folder for table in tables for folder in table.folders],
        stored=(lambda: (image for part in parts for image in part())) if parts else None,
        notes=[note for table in tables for note in table.notes],
    )


def _bare(title: str) -> str:
    """Equal for patient_id in one table and PatientID in another."""
    return title_key(title).replace("_", "")
