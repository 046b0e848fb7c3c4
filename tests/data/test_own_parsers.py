"""Properties of patterns, conditions and ranges, against plain Python."""

import contextlib
import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sbias.data.own import expressions, patterns
from sbias.data.own.table import Table, frame_of
from sbias.errors import UserError

quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)
names = st.text("abcXY019 _-()[]+$^é", min_size=1, max_size=6)
words = st.sampled_from(["cat", "dog", "sea lion", "x1", "a[b]c", "é"])
numbers = st.integers(-400, 400).map(lambda n: n / 4)
SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def table(cells):
    return Table("t.csv", "t", "a table", frame_of({"c": cells}), ["a row"] * len(cells))


@quick
@given(st.lists(names, max_size=3), names, names, st.integers(0, 999), st.sampled_from("/\\"))
def test_a_pattern_gives_back_what_a_path_was_made_of(above, label, place, number, slash):
    path = slash.join([*above, label, f"{place}.{number}.jpg"])
    wanted = [{"label": label, "place": place}]
    literal = "".join(f"{patterns.literal(name)}/" for name in above)
    for start in ("**/", "*/" * len(above), literal):
        assert patterns.fields(f"no|{start}{{label}}/{{place}}.#", [path]) == wanted
    assert patterns.fields("*/" * len(above) + "*/{label}/*", [path]) == [None]


@quick
@given(st.lists(st.lists(words, min_size=1, max_size=3), min_size=1), st.sets(words, min_size=1))
def test_a_condition_holds_where_a_cell_lists_a_value(cells, wanted):
    rows, text = table(["|".join(cell) for cell in cells]), "|".join(sorted(wanted))
    truth = [bool(wanted & set(cell)) for cell in cells]
    assert expressions.holds(rows, f"c={text}", "keep").tolist() == truth
    assert (~expressions.holds(rows, f"C!={text.upper()}", "keep")).tolist() == truth


@quick
@given(st.lists(numbers, min_size=1), numbers, st.sampled_from(list(SIGNS)))
def test_a_comparison_is_pythons_and_a_blank_never_meets_it(cells, bound, sign):
    found = expressions.holds(table([*map(str, cells), ""]), f"c{sign}{bound}", "keep")
    assert found.tolist() == [*(SIGNS[sign](cell, bound) for cell in cells), False]


@quick
@given(st.lists(st.tuples(words, st.sampled_from(["=", "!=", "<"]), st.lists(words, min_size=1))))
def test_conditions_are_parted_though_values_hold_commas(items):
    texts = [column + sign + ", ".join(values) for column, sign, values in items]
    assert expressions.conditions(",".join(texts)) == texts


@quick
@given(st.lists(numbers, min_size=1), st.sets(numbers, min_size=1, max_size=4))
def test_each_number_falls_in_the_range_that_holds_it(cells, cuts):
    rows, texts = table([*map(str, cells), "NA"]), list(map(str, sorted(cuts)))
    found = expressions.evaluate(rows, ":".join(["c", *texts]), "attribute")
    wanted = [found.order[sum(cut <= cell for cut in cuts)] for cell in cells]
    assert found.cells.tolist() == [*wanted, ""] and len(set(found.order)) == len(cuts) + 1
    with pytest.raises(UserError, match="rising"):
        expressions.evaluate(rows, ":".join(["c", *texts, texts[0]]), "attribute")


@settings(quick, max_examples=150)
@given(st.text("c:,=!<>|*#{}/[]1a. ", max_size=8))
def test_any_text_is_read_or_refused(text):
    with contextlib.suppress(UserError):
        assert len(patterns.fields(text, ["a/1.png"])) == 1
    for asked in (text, f"c{text}"):
        with contextlib.suppress(UserError):
            assert len(expressions.evaluate(table(["1", "a", ""]), asked, "label").cells) == 3
