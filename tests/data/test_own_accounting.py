"""Every file and row is used, or left out on request, or the run is refused. None is merged."""

import collections
import json
import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image

from sbias.data.own.arrays import from_frame
from sbias.data.own.load import load_own
from tests.data import samples
from tests.data.own_samples import load, pixels, readings, refusal, save_images, save_table

N = np.arange(120)
FILES = [f"{pet}/{n}.png" for pet in ("cat", "cow", "dog") for n in range(6)]


def embedded(**columns):
    return from_frame(pd.DataFrame(columns), N[:, None])


def classes(source):
    return collections.Counter(source.class_names[n].removeprefix("label ") for n in source.labels)


@pytest.mark.parametrize(("link", "target"), [("cow/x.png", "x.png"), ("owl", "unmounted")])
def test_a_link_that_leads_nowhere(tmp_path, link, target):
    save_images(tmp_path, FILES)
    (tmp_path / link).symlink_to(target)
    (tmp_path / "dog/up").symlink_to(tmp_path)
    assert f"{link} cannot be read" in refusal(tmp_path)
    assert [list(each.files) for each in readings(tmp_path)] == [FILES]


def test_a_closed_folder(tmp_path, monkeypatch):
    save_images(tmp_path, FILES)
    listdir = os.listdir

    def closed(path):  # permissions do not stop root
        if str(path).endswith("cow"):
            raise PermissionError(path)
        return listdir(path)

    monkeypatch.setattr(os, "listdir", closed)
    assert "cow/ cannot be read" in refusal(tmp_path)


@pytest.mark.parametrize("other", ["cow/7.DNG", "owl/1.nii.gz", "cow/IM0001"])
def test_a_file_in_an_unknown_format(tmp_path, other):
    save_images(tmp_path, [*FILES, other, "cat/0.xml", "paper.pdf"])
    assert other in refusal(tmp_path) and other in refusal(tmp_path, pattern="{label}/*")
    assert [list(each.files) for each in readings(tmp_path)] == [FILES]
    assert list(load(tmp_path, pattern="{label}/*.png").files) == FILES
    assert "not images: 2 files in cat, the top folder" in " ".join(
        load_own(tmp_path, skip_missing=True).notes
    )


def test_no_folder_is_too_deep(tmp_path):
    save_images(tmp_path, [*FILES, "cat/" + "x/" * 12 + "deep.png"])
    assert classes(load(tmp_path))["cat"] == 7


@pytest.mark.parametrize("names", [("A", "a", "B", "b"), ("1.1", "1.10", "01", "1")])
def test_common_spellings_stay_apart_also_in_conditions_and_predictions(names):
    cells = np.array(names)[N % 4]
    source = load(path := embedded(label=cells, said=cells), prediction="said")
    assert classes(source) == dict.fromkeys(names, 30)
    assert source.predictions.tolist() == source.labels.tolist()
    assert len(load(path, keep=f"label!={names[3]}").labels) == 90
    assert len(load(path, label="label:merged").class_names) < 4


def test_a_stray_spelling_is_merged_with_a_count():
    catalog = load_own(embedded(label=np.where(N < 3, "Cat", np.array(["cat", "dog"])[N % 2])))
    assert classes(catalog.sources["own"]) == {"cat": 61, "dog": 59}
    assert "'Cat' as 'cat' (3)" in " ".join(catalog.notes)


def test_na_may_be_a_class(tmp_path):
    cells = np.array(["NA", "EU", "AS"])[N % 3]
    path = embedded(label=cells, said=cells)
    without, whole = readings(path, prediction="said")
    assert set(classes(without)) == {"EU", "AS"} and classes(whole)["NA"] == 40
    assert whole.predictions.tolist() == whole.labels.tolist()
    assert load(path, classes=["NA", "EU", "AS"]).class_names == ("NA", "EU", "AS")
    save_images(tmp_path, [f"{name}/{n}.png" for n, name in enumerate(cells[:18])])
    assert load(tmp_path).class_names == ("AS", "EU", "NA")


@pytest.mark.parametrize("separator", [" ", "/", " + "])
def test_a_list_of_words_is_asked_about(separator):
    cells = np.array(["clear primary", "clear primary water", "clear water", "primary"])[N % 4]
    path = embedded(tags=np.char.replace(cells, " ", separator))
    as_words, as_wholes = readings(path, label="tags=primary")
    assert as_words.labels.tolist() == (N % 4 != 2).tolist()
    assert as_wholes.labels.tolist() == (N % 4 == 3).tolist()


def test_a_class_may_be_called_like_a_footer(tmp_path):
    rows = [(("sum", "total")[n % 2], "sum") for n in N]
    table = save_table(tmp_path / "t.csv", "label,said", rows)
    assert classes(load(table, prediction="said")) == {"sum": 60, "total": 60}


def test_files_are_named_from_the_data_on(tmp_path):
    save_images(tmp_path / "Jane Doe", FILES)
    rows = [(tmp_path / "Jane Doe" / name, name[:3]) for name in FILES]
    catalog = load_own(save_table(tmp_path / "t.csv", "file,label", rows))
    assert list(catalog.sources["own"].files) == FILES and "Jane" not in " ".join(catalog.notes)


def test_exports_of_labelling_tools(tmp_path):
    save_images(tmp_path / "photos", [f"leaf{n}.jpg" for n in range(12)])
    rows = [{"image": f"/upload/3/0badf00d-leaf{n}.jpg", "choice": "ab"[n % 2]} for n in range(12)]
    (tmp_path / "export.json").write_text(json.dumps(rows, indent=1))
    for path in (tmp_path, tmp_path / "export.json"):
        assert classes(load(path, label="choice")) == {"a": 6, "b": 6}
    (tmp_path / "export.json").write_text(json.dumps({"labels": {"leaf0": 1}}))
    assert "export.json" in refusal(tmp_path) and "to_csv" in refusal(tmp_path / "export.json")


def test_an_arrow_folder_for_each_split(tmp_path):
    images = pixels(24)
    about = {"info": {"features": {"label": {"names": ["shirt", "coat"], "_type": "ClassLabel"}}}}
    for split, rows in {"train": range(16), "test": range(16, 24)}.items():
        files = [{"bytes": samples.encoded(Image.fromarray(images[n]), "PNG")} for n in rows]
        table = pa.table(
            {"image": files, "label": N[rows] % 2}, metadata={"huggingface": json.dumps(about)}
        )
        (tmp_path / split).mkdir()
        (tmp_path / split / "dataset_info.json").write_text(json.dumps(about["info"]))
        with pa.ipc.new_stream(tmp_path / split / "data-00000-of-00001.arrow", table.schema) as out:
            out.write_table(table)
    source = load(tmp_path)
    np.testing.assert_array_equal(source.pool, images)
    assert source.labels.tolist() == [1, 0] * 12 and source.sizes["test"] == 8


def test_embeddings_in_a_column_and_with_blanks(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(120, 3)).astype(np.float32)
    vectors[7] = np.nan
    frame = pd.DataFrame({"label": N % 2, "embedding": vectors.tolist()})
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_csv(tmp_path / "t.csv")
    for path in (tmp_path / "t.parquet", tmp_path / "t.csv", from_frame(frame)):
        (source,) = readings(path, features="embedding")
        np.testing.assert_array_equal(source.pool[:, 0], vectors[N != 7])


def test_embeddings_keep_their_rows_through_stacking_and_joins(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(120, 3)).astype(np.float32)
    frame = pd.DataFrame({"key": N, "label": N % 2, "embedding": list(vectors)})
    frame[:80].to_parquet(tmp_path / "part_train.parquet")
    frame[80:].to_parquet(tmp_path / "part_test.parquet")
    frame[["key", "embedding"]][::-1].to_parquet(tmp_path / "more.parquet")
    frame[["key", "label"]].to_csv(tmp_path / "t.csv", index=False)
    for name, join in (("part_*.parquet", ""), ("t.csv", "more.parquet")):
        source = load(tmp_path / name, features="embedding", join=join, keep="key>9")
        np.testing.assert_array_equal(source.pool[:, 0], vectors[10:])


def test_a_short_list_of_scores_is_no_blank(tmp_path):
    rows = [(n % 2, "0.1|0.2" if n == 7 else "0.1|0.2|0.7") for n in N]
    table = save_table(tmp_path / "t.csv", "label,said", rows)
    assert "differ in length" in refusal(table, prediction="said", skip_blanks=True)


def test_what_is_closed_beside_a_table_is_left_out_with_a_note(tmp_path):
    save_images(tmp_path, FILES)
    save_table(tmp_path / "t.csv", "file,label", [(name, name[:3]) for name in FILES])
    (tmp_path / "more").symlink_to("unmounted")
    assert "more cannot be read" in refusal(tmp_path)
    assert "they cannot be read" in " ".join(load_own(tmp_path, skip_missing=True).notes)


def test_doubtful_values_are_asked_about_with_flags_that_work(tmp_path):
    one, two = readings(embedded(label=np.array(["0", "1", "0.0", "1.0"])[N % 4]))
    assert (len(one.class_names), len(two.class_names)) == (2, 4)
    save_images(
        tmp_path,
        [f"{each}/{n}.png" for each in ("train/cat", "train/dog", "test/Cat") for n in range(6)],
    )
    assert [len(each.class_names) for each in readings(tmp_path)] == [2]


def test_keep_does_not_choose_between_joined_tables(tmp_path):
    first = save_table(
        tmp_path / "a.csv", "id,label,said,view", [(n, n % 2, n % 2, "PA") for n in N]
    )
    other = save_table(tmp_path / "b.csv", "id,view", [(n, "PA" if n < 40 else "AP") for n in N])
    found = readings(first, prediction="said", join=f"{other}:id", keep="id>=10,view=PA")
    assert [len(each.labels) for each in found] == [110, 30]
