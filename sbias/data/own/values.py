"""What the text in a cell means: a blank, a number, a category or a split."""

import base64
import functools
import re
import unicodedata
from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

SPLITS = ("train", "val", "test")
_WORDS = ("0 train training", "1 val valid validation validate dev", "2 test testing")
SPLIT_WORDS = {word: split for split, words in enumerate(_WORDS) for word in words.split()}
TRAIN = re.compile(r"(?i)train(ing|_?val(?![a-z]))?")  # validation is then cut from it
BITS = {"1": 1, "true": 1, "0": 0, "false": 0, "": 0}
PACKED = ("<f4", "<f8")
_STRAY = 0.05  # the share of a value's rows, up to which another spelling of it is a slip
_MISSING = re.compile(r"|na|<na>|#?n/a|nan|null|-?inf(inity)?|#[a-z/0]+[!?]")  # also Excel's errors
# Three zeros are left alone, since 1.000 is a thousand in many countries.
_WHOLE_NUMBER = re.compile(r"([+-]?\d{1,18})(?:[.,](?:0{1,2}|0{4,}))?")
_EXPONENT_FORM = re.compile(r"[+-]?\d([.,]\d+)?[eE][+-]0?\d")  # as numpy.savetxt writes
_UNSEEN = re.compile("[\ufeff\0]|\x1b\\[[0-9;]*m")  # the last are a terminal's colours
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?")


def text_of(value: object) -> str:
    """A typed cell as a text table would hold it."""
    if isinstance(value, list | tuple | np.ndarray):
        return "|".join(map(text_of, value))
    if isinstance(value, float):
        return "" if np.isnan(value) else str(value).removesuffix(".0")
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None else str(value).strip()


def packed(numbers: np.ndarray) -> str:
    """A list of numbers as a cell. Digits would make a column of embeddings large and slow."""
    kind = "<f4" if numbers.dtype == np.float32 else "<f8"
    return kind + base64.b64encode(numbers.astype(kind).tobytes()).decode()


def vector(text: str) -> np.ndarray:
    """The list in a cell, packed or as Python, NumPy or JSON writes it. Empty if there is none."""
    try:
        if text.startswith(PACKED):
            return np.frombuffer(base64.b64decode(text[3:]), text[:3])
        return np.array(re.findall(r"[^][()|;,\s]+", text), float)
    except ValueError:
        return np.zeros(0)


def trimmed(text: str) -> str:
    """Without the differences that nobody can see."""
    return " ".join(_UNSEEN.sub("", unicodedata.normalize("NFC", text)).split())


def tidy(text: str) -> str:
    """With whole numbers spelled one way."""
    text = trimmed(text)
    if _EXPONENT_FORM.fullmatch(text):
        text = str(float(text.replace(",", ".")))
    whole = _WHOLE_NUMBER.fullmatch(text.replace("−", "-"))
    return str(int(whole[1])) if whole else text


def is_missing(text: str) -> bool:
    return bool(_MISSING.fullmatch(tidy(text).casefold()))


def key(text: str) -> str:
    """Equal for two spellings that may be one value."""
    return tidy(unicodedata.normalize("NFKC", text).strip().removesuffix(".")).casefold()


@functools.lru_cache(1 << 16)
def title_key(title: str) -> str:
    """Equal for two spellings of one column's header."""
    return re.sub(r"[\s_-]+", "_", tidy(title).casefold().strip("#\"' "))


def number(text: str) -> float:
    """NaN for anything but a number. A comma is a decimal point."""
    text = key(text).replace("−", "-")
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else np.nan


def parts(text: str) -> list[str]:
    """The values in a cell such as `a|b`, `a; b` or `['a', 'b']`."""
    return [part for each in re.split(r"[|;,]", text) if (part := each.strip("[]'\" "))]


def words(name: str) -> list[str]:
    """Of a name such as `seg_train`, `TrainSet` or `test1`, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def split_in(name: str) -> int | None:
    """The one split that a name mentions."""
    said = words(TRAIN.sub(lambda train: train[0][:5], name))
    found = {SPLIT_WORDS.get(word.removesuffix("set"), -1) for word in said} - {-1}
    return found.pop() if len(found) == 1 else None


def mapped(cells: pd.Series, function: Callable[[str], object], dtype: type = object) -> pd.Series:
    """`function` of every cell, computed once for each value."""
    codes, distinct = pd.factorize(cells)
    results: np.ndarray = np.array([function(value) for value in distinct], dtype)
    return pd.Series(results[codes], cells.index, dtype, cells.name)


def spelled(cells: pd.Series, stray: float = _STRAY) -> pd.Series:
    """With each rare spelling of a value as its commonest. Common ones, as A and a, stay apart."""
    cells = mapped(cells, trimmed)
    counts = cells.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    alike = counts.index.to_series().groupby(list(map(key, counts.index)))
    is_stray = counts <= (stray * counts.groupby(alike.ngroup()).transform("sum")).clip(1)
    return mapped(cells, alike.transform("first")[is_stray].to_dict().get).fillna(cells)


def looked_up(cells: pd.Series, known: Mapping[str, int]) -> pd.Series:
    """What `known` has for each cell as it is spelled, else for its one other spelling, else -1."""
    loose: dict[str, int] = {}
    for text, value in known.items():
        loose[key(text)] = value if loose.get(key(text), value) == value else -1
    return mapped(cells, lambda cell: known.get(trimmed(cell), loose.get(key(cell), -1)), np.int32)
