"""Which class each prediction means: by its name, or by the order that the model numbers in."""

import collections
import os
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize

from sbias.advice import choices, flags, some
from sbias.data.own import expressions
from sbias.data.own.categories import Coded
from sbias.data.own.expressions import Values
from sbias.data.own.options import Options
from sbias.data.own.predictions import Written
from sbias.data.own.table import Table
from sbias.data.own.values import BITS, key, looked_up, mapped, number, spelled, title_key, trimmed
from sbias.errors import UserError, require

_NUMBERED = re.compile(r"(?i)^(label|class)[ _]?(?=\d+$)")  # as in LABEL_0
_SCORE_OF = re.compile(
    r"^((p|pr|prob|proba|probability|pred|score|logit|conf|is|y)_)+|_(prob|score)$"
)
_CLEARLY = 2.5  # standard errors by which another reading must fit better


class Classes(NamedTuple):
    known: Mapping[str, int]  # the class for each spelling and name, the usual spelling first
    order: Sequence[str]  # also with those that no row in use has
    origin: str  # of the order: "stated", "stored" in the file, or "sorted"
    grades: Mapping[str, int]  # the class for each number, where classes are cut from numbers


class ScoreOrder(NamedTuple):
    classes: np.ndarray  # of each score; -1 for a class that the data lacks
    names: Sequence[str]
    is_certain: bool  # whether the user or the model stated it


class _Reading(NamedTuple):
    found: np.ndarray  # -1 for a class that the data lacks
    order: Sequence[str]
    start: int | None  # the number of the first class; None where predictions are names


def classes(whole: Table, label: Values, coded: Sequence[Coded], options: Options) -> Classes:
    """`coded` is the label before and after data.names, and `whole` the table before data.keep."""
    ids, known = coded[0].ids, dict[str, int]()
    spellings = collections.Counter(zip(map(trimmed, label.cells), ids.tolist(), strict=True))
    usual = sorted(spellings, key=lambda each: (each[1], -spellings[each]))
    for name, index in [*usual, *((n, i) for each in coded for i, n in enumerate(each.names))]:
        known.setdefault(name, index)
    is_plain, grades = whole.title_of(whole.asked("label", options)), dict[str, int]()
    if label.title in whole.frame and not is_plain:
        # A model of all diagnoses may be judged on one, and then predicts the column's values.
        cells = whole.frame[label.title][label.cells.index]
        for cell, index in dict(zip(cells, ids.tolist(), strict=True)).items():
            (known if np.isnan(number(cell)) else grades).setdefault(cell, index)
    if options.classes:
        return Classes(known, options.classes, "stated", grades)
    if is_plain and label.title in whole.orders:
        is_named = whole.title_of(options.prediction) in whole.orders
        return Classes(known, whole.orders[label.title], "sorted" if is_named else "stored", grades)
    order = [*{index: name for name, index in reversed(usual)}.values()][::-1]
    if is_plain and not expressions.is_condition(whole, options.prediction):
        names = spelled(expressions.evaluate(whole, label.title, "label").cells).unique()
        order = sorted(filter(None, names), key=lambda name: (np.nan_to_num(number(name)), name))
    return Classes(known, order, "sorted", grades)


def read(given: Written, labels: np.ndarray, classes: Classes) -> tuple[np.ndarray, str]:
    """Each row's predicted class, and a note on how it was read.

    A blank is -1, and a class that the data lacks is one past the last.
    """
    filled, count = (given.cells != "").to_numpy(), labels.max() + 1
    said, truth = given.cells[filled], labels[filled]
    require(len(said), "Every prediction in data.prediction is blank. Fill in the test rows'.")
    is_certain = classes.origin == "stated"
    if named := _in_headers(given.headers, classes.known, count):
        by_words = any(np.isnan(number(name)) for name in named if name)  # p_0 may be a position
        stated = looked_up(pd.Series(classes.order, dtype=object), classes.known).tolist()
        require(
            not (is_certain and by_words and all(given.headers))
            or stated == [classes.known.get(name, -1) for name in named],
            f"The headers of {given.title} name the classes in another order than data.classes "
            "does. List the columns in that order, or leave data.classes unset.",
        )
        if by_words or not is_certain:
            classes, is_certain = classes._replace(order=named), by_words
    numbers = mapped(said, lambda c: BITS.get(key(c), number(_NUMBERED.sub("", c))), float)
    if set(numbers) == {-1, 1} and count == 2:
        numbers = numbers.clip(0)
    is_word, is_class = mapped(said, number, float).isna(), looked_up(said, classes.known) >= 0
    are_names = (is_word & is_class).any() or numbers.isna().mean() > 0.5
    if are_names:
        require(
            is_class.any(),
            f"{given.title} holds values such as {said.iloc[0]!r:.60}, and none is a class. The "
            f"classes are {some(classes.order, 10)}; data.names renames them.",
        )
    first, *others = sorted(
        _readings(given, said, None if are_names else numbers, classes), key=_outside
    )
    for other in () if is_certain else others:
        first = other if _is_better(other.found, first.found, truth) else first
    if not is_certain and (_outside(first) or not are_names):
        codes = said if are_names else numbers.fillna(np.inf)
        _check_guess(given.title, codes, truth, first, classes.known)
    note = f"The predictions in {given.title} name the classes."
    if first.start is not None:
        listed = some(first.order, 10)
        note = f"The predictions in {given.title} count from {first.start} through: {listed}."
    if outside := _outside(first):
        note += f" {outside:,} are of a class that the data lacks, and count as errors."
    found = np.full(len(filled), -1, np.int32)
    found[filled] = np.where(first.found < 0, count, first.found)
    return found, note


def of_scores(title: str, count: int, names: Sequence[str], classes: Classes) -> ScoreOrder:
    """What each of a model's `count` scores stands for. `names` are the model's own, if any."""
    named, every = _by_name(names, classes.known), set(classes.known.values())
    is_named = every <= set(named.tolist())
    if classes.origin != "stated":
        if is_named:
            return ScoreOrder(named, names, is_certain=True)
        usual = {index: name for name, index in reversed(list(classes.known.items()))}
        lacking = [repr(usual[index]) for index in sorted(every - set(named.tolist()))]
        require(
            not any(np.isnan(number(_NUMBERED.sub("", name))) for name in names),
            f"The data has classes that {title} does not name: {some(lacking)}. The model's "
            f"classes are {some(list(map(repr, names)))}. Give your classes the model's names "
            "with data.names, as in OLD=NEW, or leave some out with data.keep. Or list your name "
            "for each of its scores in data.classes.",
        )
    positions = pd.Series(range(count))
    said = positions.astype(str)
    reading = _readings(Written(said, title, count), said, positions, classes)[0]
    require(
        not is_named or np.array_equal(named, reading.found),
        f"The classes of {title} are {some(names, 10)}, and data.classes has another order. "
        "Leave data.classes unset.",
    )
    return ScoreOrder(reading.found, reading.order, classes.origin == "stated")


def check_scores(
    title: str, highest: np.ndarray, truth: np.ndarray, order: ScoreOrder, classes: Classes
) -> None:
    """Refuses a guessed order that fits badly. `highest` has the position of each top score."""
    if not order.is_certain:
        guess = _Reading(order.classes[highest], order.names, 0)
        _check_guess(
            title, pd.Series(highest, dtype=float), truth, guess, classes.known, len(order.names)
        )


def _by_name(names: Sequence[str], known: Mapping[str, int]) -> np.ndarray:
    """The class of each name, or -1. A name such as "tench, Tinca tinca" lists synonyms."""
    found = looked_up(pd.Series(names, dtype=object), known).to_numpy(int, copy=True)
    unmatched = {title_key(name): index for name, index in known.items() if index not in found}
    for position in np.flatnonzero(found < 0).tolist():
        spellings = map(title_key, [names[position], *names[position].split(",")])
        found[position] = next((unmatched[each] for each in spellings if each in unmatched), -1)
    return found


def _readings(
    given: Written, said: pd.Series, numbers: pd.Series | None, classes: Classes
) -> list[_Reading]:
    """Every way to read the predictions, the likeliest first."""
    places = looked_up(pd.Series(classes.order, dtype=object), classes.known).to_numpy()
    lacking = [name for name, index in classes.known.items() if index not in places]
    require(not lacking, f"data.classes must name every class, and lacks {some(lacking[:1])}.")
    by_name = looked_up(said, classes.known).to_numpy()
    named = [_Reading(by_name, classes.order, None)] if by_name.max() >= 0 else []
    if numbers is None:
        return named
    require(
        not (numbers[by_name < 0] % 1 > 0).any(),
        f"{given.title} holds one score for each row, and no class. In data.prediction, give a "
        f"score for each class, or a threshold such as '{given.title}>=0.5' (0 for a logit).",
    )
    counted = []
    # The model knows all classes, or else only those that data.keep leaves.
    subsets = [places >= -1] if classes.origin == "stated" else [places >= -1, places >= 0]
    for kept in subsets:
        order = np.array(classes.order, object)[kept].tolist()
        for start in (0,) if given.scores else (0, 1):
            found = (numbers - start).map(dict(enumerate(places[kept]))).fillna(-1)
            if given.scores in (0, len(order)):
                counted.append(_Reading(found.to_numpy(int), order, start))
    require(
        counted,
        f"{given.title} chooses among {given.scores} classes, and the classes are "
        f"{some(classes.order, 10)}. List the model's own in data.classes, in its order.",
    )
    if given.scores:
        return counted
    graded = _Reading(looked_up(said, classes.grades).to_numpy(), classes.order, None)
    return [*(named + counted if classes.origin == "sorted" else counted + named), graded]


def _outside(reading: _Reading) -> int:
    return int((reading.found < 0).sum())


def _in_headers(headers: Sequence[str], known: Mapping[str, int], count: int) -> list[str]:
    """The classes that headers such as p_cat and p_dog name, if they name all."""
    names = {title_key(name): name for name in known} | {name: name for name in known}
    if count == 2 and "" in headers:  # one score. It is of a class only if it says nothing more
        named = names.get(max(headers)) or names.get(_SCORE_OF.sub("", title_key(max(headers))))
        others = (name for name, index in known.items() if named and index != known[named])
        return [named if header else next(others) for header in headers] if named else []
    start, found = len(os.path.commonprefix(list(headers))), []  # noqa: RUF071
    for header in headers:
        words = title_key(header).split("_")
        ends = ("_".join(w) for i in range(len(words)) for w in (words[i:], words[: -i or None]))
        found.append(next((names[e] for e in (header, header[start:], *ends) if e in names), ""))
    return found if sorted(known[name] for name in found if name) == list(range(count)) else []


def _is_better(one: np.ndarray, other: np.ndarray, truth: np.ndarray) -> bool:
    """A paired test of the mean accuracy over classes."""
    gains = ((one == truth).astype(int) - (other == truth)) / np.bincount(truth)[truth]
    return bool(gains.sum() > _CLEARLY * np.linalg.norm(gains))


def _check_guess(
    title: str,
    said: pd.Series,
    truth: np.ndarray,
    guess: _Reading,
    known: Mapping[str, int],
    scores: int = 0,
) -> None:
    """Refuses the guess if another order, fitted on half of the rows, does better on the others."""
    codes, values = pd.factorize(said, sort=True)
    names = {index: name for name, index in reversed(list(known.items()))}

    def best_match(rows: np.ndarray) -> np.ndarray:
        confusions, match = np.zeros((len(values), len(names))), np.full(len(values), -1)
        np.add.at(confusions, (codes[rows], truth[rows]), 1 / np.bincount(truth)[truth[rows]])
        taken, partners = optimize.linear_sum_assignment(confusions, maximize=True)
        match[taken] = partners
        return match

    half = np.random.RandomState(0).permutation(len(codes)) % 2 > 0
    other = np.where(half, best_match(~half)[codes], best_match(half)[codes])
    if not _is_better(other, guess.found, truth):
        return
    match = best_match(np.ones_like(half))
    pairs = {value: names[index] for value, index in zip(values, match, strict=True) if index >= 0}
    if not pd.api.types.is_float_dtype(said):
        renames = ",".join(f"{name}={value}" for value, name in pairs.items() if value not in known)
        way = "the model has other names for them", flags(names=renames)
    else:
        spare = (name for name in names.values() if name not in pairs.values())
        start = int(values.min() >= 1 and not scores)
        positions = range(start, start + max(len(names), len(values), scores))
        order = [pairs.get(n) or next(spare, f"other{n}") for n in positions]
        way = "the order that fits", flags(classes=",".join(order))
    raise UserError(
        f"With the classes in the order {some(guess.order, 10)}, {title} has "
        f"{np.mean(guess.found == truth):.0%} accuracy. Read in another way, it has "
        f"{np.mean(match[codes] == truth):.0%}. Say which is meant:"
        + choices([way, ("the model is that poor", flags(classes=",".join(guess.order)))])
    )
