"""Finds the column that says which images show one subject: a patient, a person, a lesion."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from sbias.data.own.files import is_image
from sbias.data.own.values import is_missing, key, mapped, number, words

FILE_ID = "id_in_file_name"  # a column that every table with files has
_PEOPLE = "patient|pat|subject|subj|sub|person|participant|individual|identity|donor|mrn|pid"
# Each of these belongs to one person, and a table may number them anew for each.
_THEIRS = (
    "lesion|case|study|exam|accession|series|user|speaker|author|writer|animal|specimen|sample"
    "|slide|video|sequence|seq|session|scan|visit|encounter|admission|plant"
)
# Where or how an image was taken. That may be the shortcut, so it is never taken for a subject.
_SETTINGS = re.compile(
    r"site|cam|loc|hospital|clinic|cent(er|re)|institut|lab\b|scanner|device|sensor|machine|station"
    r"|trap|source|domain|environment|batch|plate|region|countr|city|place"
)
_ID = "(instance)?(id|ids|uid|uuid|no|nr|num|number|code|name|key|hash)"
_NAMED_ID = re.compile(rf"(?i)(?<![a-z])({_PEOPLE})[ _-]?\d+")  # patient7/view1.jpg
_FIRST_ID = re.compile(r"([^\d/]*\d+)[^\d/]+\d+[^\d/]*")  # CNV-1016042-3.jpg
_FEW, _MANY = 3, 8  # values of a column whose header names people, and of any other
_REPEATED = 0.1  # the share of rows that must share their value, where no header says so
_ALIKE = 0.8  # how far above chance, from 0 to 1, the rows of one value must agree in their class


class Subjects(NamedTuple):
    ids: np.ndarray  # from 0; a row without a value has one of its own
    titles: Sequence[str]
    is_guessed: bool = False  # from the values alone


def file_id(path: str) -> str:
    """The part of a file's path that may be a subject's id."""
    if named := _NAMED_ID.search(path):
        return named[0]
    first = _FIRST_ID.fullmatch(re.split(r"[/\\]", path)[-1])
    return first[1] if first else ""


def of_columns(frame: pd.DataFrame) -> np.ndarray:
    """Each row's id in the first column that has one. Renaming the values changes nothing."""
    ids = -1 - np.arange(len(frame))
    for position, title in reversed(list(enumerate(frame))):
        own = _ids(frame[title])
        ids = np.where(own < 0, ids, own * frame.shape[1] + position)
    return pd.factorize(ids)[0].astype(np.int32)


def _ids(cells: pd.Series) -> np.ndarray:
    """-1 for a blank."""
    return np.asarray(pd.factorize(mapped(cells, lambda c: None if is_missing(c) else key(c)))[0])


def found(frame: pd.DataFrame, label: np.ndarray, attribute: np.ndarray) -> Subjects | None:
    """Among the columns that are not in use: by their headers, or else by their values."""
    groups = len(np.unique(label.astype(np.int64) * (attribute.max() + 1) + attribute))
    named, guessed = [], []
    for title in frame:
        distinct = frame[title].unique()
        sample = [cell for cell in distinct[:: -(-len(distinct) // 100)] if not is_missing(cell)]
        # A category in words, a measure, or a mask or a background that images share, is no id.
        if not _FEW <= len(distinct) < len(frame) or any(
            number(cell) % 1 > 0 or is_image(cell) for cell in sample
        ):
            continue
        ids, header = _ids(frame[title]), "".join(words(title))
        sizes, has_digits = np.bincount(ids[ids >= 0]), all(re.search(r"\d", c) for c in sample)
        is_many = len(sizes) >= _MANY
        if title == FILE_ID:
            header = "subject" if any(map(_NAMED_ID.fullmatch, sample)) else ""
        if sizes.max(initial=0) < 2:
            continue
        if _names(_PEOPLE, title, header) and (has_digits or is_many):
            named.append((0, len(sizes), title))
        elif _names(_THEIRS, title, header) and has_digits and is_many:
            named.append((1, len(sizes), title))
        elif (
            (has_digits or (re.search(f"{_ID}$", header) and not header.endswith("name")))
            and not _SETTINGS.search(header)
            and len(sizes) >= max(_MANY, groups + 1)
            and sizes[sizes > 1].sum() >= _REPEATED * len(frame)
            and max(_agreement(ids, label), _agreement(ids, attribute)) > _ALIKE
        ):
            guessed.append((title == FILE_ID, len(sizes), title))
    if named:  # people first, and a finer column only where theirs is blank
        titles = [title for *_, title in sorted(named)]
        needed = (frame[titles].map(is_missing).cummin(axis=1).any()).sum() + 1
        return Subjects(of_columns(frame[titles]), titles[:needed])
    titles = [title for *_, title in sorted(guessed)[:1]]
    return Subjects(of_columns(frame[titles]), titles, is_guessed=True) if titles else None


def _names(kinds: str, title: str, header: str) -> bool:
    """Such as patient, PatientID or anon_patient_id, but not has_lesion or patient_age."""
    ends = ["".join(words(title)[start:]) for start in range(1, len(words(title)))]
    whole = re.fullmatch(f"({kinds})({_ID})?|id({kinds})", header)
    return bool(whole or any(re.fullmatch(f"({kinds}){_ID}", end) for end in ends))


def _agreement(ids: np.ndarray, values: np.ndarray) -> float:
    """Cohen's kappa of `values`, between the pairs of rows that share an id."""

    def pairs(keys: np.ndarray) -> float:
        counts = np.unique(keys, return_counts=True)[1].astype(float)
        return float(counts @ (counts - 1))

    ids, values = ids[ids >= 0].astype(np.int64), values[ids >= 0]
    agreeing = pairs(ids * (values.max() + 1) + values) / pairs(ids)
    chance = pairs(values) / (len(values) * (len(values) - 1))
    return (agreeing - chance) / (1 - chance) if chance < 1 else 0.0
