"""Finds the columns that say which images show one subject: a patient, a person, a lesion."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from sbias.data.own.files import is_image
from sbias.data.own.values import is_missing, key, mapped, number, words

FILE_ID = "id_in_file_name"  # a column that every table with files has
_PEOPLE = (
    "patient|pat|pt|u?subj(ect)?|sub|person|participant|volunteer|individual|identity|donor|mrn|pid"
)
_SUBJECTS = f"{_PEOPLE}|lesion|case|specimen|slide|speaker|writer|signer"
# With an id's ending these are subjects too. Alone, a study or a session may be a source.
_OCCASIONS = (
    "study|exam|accession|series|user|author|animal|sample|video|seq(uence)?|session|scan|visit"
    "|encounter|admission|plant"
)
# Where or how an image was taken. That may be the shortcut, so it is never taken for a subject.
_SETTINGS = re.compile(
    r"\b(site|cam|loc|hospital|clinic|cent(er|re)|institut|lab\b|scanner|device|sensor|machine"
    r"|station|trap|source|domain|environment|batch|plate|region|countr|city|place)"
)
_ID = "(u{0,2}ids?|idx|index|identifier|no|nb?r|num(ber)?|(bar)?code|name|key|hash|ref|pseudonym)"
_FILLERS = {"anon", "anonymous", "deid", "original", "source", "submitter", "instance", "x", "y"}
_NAMED_ID = re.compile(rf"(?i)(?<![a-z])({_PEOPLE})[ _-]?\d+")  # patient7/view1.jpg
_FIRST_ID = re.compile(r"([^\d/]*\d+)[^\d/]+\d+[^\d/]*")  # CNV-1016042-3.jpg
_NOBODY = ("unknown", "none", "missing", "-1", "-", "?")
_FEW, _SEVERAL, _MANY = 3, 8, 20  # values of an id, by how plainly its header calls it one
_REPEATED = 0.1  # the share of rows that must share their value, where no header says so
_ALIKE, _UNRELATED = 0.8, 0.2  # how far above chance, from 0 to 1, rows of one value agree in class


class Subjects(NamedTuple):
    titles: Sequence[str]
    is_guessed: bool = False  # so the run must check that no verdict depends on the guess


def file_id(path: str) -> str:
    """The part of a file's path that may be a subject's id."""
    if named := _NAMED_ID.search(path):
        return named[0]
    first = _FIRST_ID.fullmatch(re.split(r"[/\\]", path)[-1])
    return first[1] if first and not _is_setting(first[1]) else ""


def ids(cells: pd.Series) -> np.ndarray:
    """A row without a value is a subject of its own."""
    known = mapped(cells, lambda c: None if is_missing(c) or key(c) in _NOBODY else key(c))
    codes = pd.factorize(known)[0]
    return np.where(codes < 0, -1 - np.arange(len(codes)), codes)


def linked(links: Sequence[np.ndarray]) -> np.ndarray:
    """Ids in the order of appearance, equal for rows that any chain of equal `links` joins."""
    size = len(links[0])
    first = [np.unique(each, return_index=True, return_inverse=True)[1:] for each in links]
    ends = np.concatenate([index[inverse] for index, inverse in first])
    starts = np.arange(len(ends)) % size
    graph = sparse.coo_array((np.ones(len(ends)), (starts, ends)), (size, size))
    return pd.factorize(csgraph.connected_components(graph, directed=False)[1])[0].astype(np.int32)


def found(
    frame: pd.DataFrame, used: pd.Index, label: np.ndarray, attribute: np.ndarray
) -> Subjects | None:
    """By the headers of `frame`, or else by the values in its `used` rows."""
    groups = len(np.unique(label.astype(np.int64) * (attribute.max() + 1) + attribute))
    named, guessed = {}, {}
    for title in frame:
        distinct = frame[title].unique()
        if not _FEW <= len(distinct) < len(frame):
            continue
        sample = [cell for cell in distinct[:: -(-len(distinct) // 100)] if not is_missing(cell)]
        header = "".join(word for word in words(title) if word not in _FILLERS)
        if title == FILE_ID:
            header = "subject" if any(map(_NAMED_ID.fullmatch, sample)) else ""
        has_digits = 2 * sum(bool(re.search(r"\d", cell)) for cell in sample) > len(sample)
        is_named = _names(_SUBJECTS, title, header) and (has_digits or len(distinct) >= _SEVERAL)
        is_occasion = _names(_OCCASIONS, title, header) and len(distinct) >= _SEVERAL
        is_id = bool(re.search("u{0,2}id$", header))
        if is_named or (is_occasion and is_id):
            is_person = _names(_PEOPLE, title, header) and has_digits and len(distinct) >= _SEVERAL
            named[title] = is_person, len(distinct)
        # A category in words, a measure, or a mask or a background that images share, is no id.
        elif (
            (has_digits or is_id)
            and len(distinct) >= max(_SEVERAL, groups + 1)
            and not _is_setting(title)
            and not any(number(cell) % 1 > 0 or is_image(cell) for cell in sample)
        ):
            may_be = (is_id or is_occasion) and len(distinct) >= _MANY
            if _acts_as_id(ids(frame[title][used]), label, attribute, may_be):
                guessed[title] = title == FILE_ID, len(distinct)
    if named:
        first, *others = sorted(named, key=named.__getitem__, reverse=True)
        # A number that starts anew for each patient cuts across them, and would join them all.
        main = ids(frame[first])
        return Subjects([first, *(each for each in others if _nested(main, ids(frame[each])))])
    return Subjects([min(guessed, key=guessed.__getitem__)], is_guessed=True) if guessed else None


def _is_setting(name: str) -> bool:
    return bool(_SETTINGS.search(" ".join(words(name))))


def _names(kinds: str, title: str, header: str) -> bool:
    """Such as patient, PatientID or bcr_patient_barcode, but not has_lesion or patient_age."""
    ends = ["".join(words(title)[start:]) for start in range(1, len(words(title)))]
    whole = re.fullmatch(f"({kinds})s?{_ID}*|id({kinds})", header)
    return bool(whole or any(re.fullmatch(f"({kinds}){_ID}+", end) for end in ends))


def _acts_as_id(values: np.ndarray, label: np.ndarray, attribute: np.ndarray, may_be: bool) -> bool:
    """One that goes only partly with the class is no subject: it may be the shortcut."""
    if pd.Series(values).duplicated(keep=False).mean() < _REPEATED:
        return False
    by_class, by_attribute = (_agreement(values, each) for each in (label, attribute))
    return max(by_class, by_attribute) > _ALIKE or (may_be and by_class < _UNRELATED)


def _pairs(*columns: np.ndarray) -> float:
    """How many pairs of rows are equal in all of the columns."""
    counts = pd.DataFrame(dict(enumerate(columns))).value_counts().to_numpy(float)
    return float(counts @ (counts - 1))


def _agreement(subjects: np.ndarray, values: np.ndarray) -> float:
    """Cohen's kappa of `values`, between the pairs of rows that share a subject."""
    chance = _pairs(values) / (len(values) * (len(values) - 1))
    agreeing = _pairs(subjects, values) / _pairs(subjects)
    return (agreeing - chance) / (1 - chance) if chance < 1 else 0.0


def _nested(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether one id divides the other's subjects, as lesions do patients, where both are known."""
    one, other = (each[(one >= 0) & (other >= 0)] for each in (one, other))
    return _pairs(one, other) >= _ALIKE * min(_pairs(one), _pairs(other))
