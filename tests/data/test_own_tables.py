"""What can be done with a table's rows and columns, and the formats that it comes in."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from sbias.data.own import limits
from sbias.data.own.arrays import from_arrays, from_frame
from sbias.data.own.load import load_own
from tests.data import samples
from tests.data.own_samples import load, pixels, readings, refusal, save_images, values

N = np.arange(48)
FRAME = pd.DataFrame(
    {
        "file": [f"{n:02}.png" for n in N],
        "label": np.array(["cyst", "mole"])[N % 2],
        "place": np.array(["arm", "leg"])[N // 2 % 2],
    }
)
WANTED = {file: (label, place, "train") for file, label, place in FRAME.to_numpy()}


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    save_images(folder, FRAME.file)
    return folder


@pytest.fixture
def saved(images, tmp_path):
    (tmp_path / "images").symlink_to(images)

    def save(frame, name="table.csv"):
        frame.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return save


def test_every_format_gives_the_same_data(saved, tmp_path):
    coded = FRAME.assign(label=N % 2, place=(N // 2 % 2).astype(float))
    coded.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    coded.to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"Read me": ["From 2024"]}).to_excel(book, sheet_name="About")
        coded.to_excel(book, sheet_name="Images", startrow=2, startcol=1, index=False)
    paths = [saved(coded), *tmp_path.glob("t.*"), from_frame(coded)]
    catalogs = [load_own(path, image_dir=str(tmp_path / "images")) for path in paths]
    assert len(catalogs) == 5 and len({each.fingerprint for each in catalogs}) == 1
    assert {each.sources["own"].group_names[1] for each in catalogs} == {"label 0, place 1"}


def test_sheets_are_splits_or_are_asked_about(saved, tmp_path):
    def book(*names):
        with pd.ExcelWriter(tmp_path / "t.xlsx") as writer:
            FRAME[:32].to_excel(writer, sheet_name=names[0], index=False)
            FRAME[32:].to_excel(writer, sheet_name=names[1], index=False)
        return tmp_path / "t.xlsx"

    assert load(book("Train", "Test")).given_splits.tolist() == [0] * 32 + [2] * 16
    assert [len(each.files) for each in readings(book("May", "June"))] == [32, 16]


def test_the_hubs_parquet_has_images_class_names_and_shards(tmp_path):
    images = pixels(24)
    about = {"info": {"features": {"label": {"names": ["wren", "gull"], "_type": "ClassLabel"}}}}
    for shard, name in enumerate(["train-00000-of-00002", "train-00001-of-00002", "test-0"]):
        rows = range(8 * shard, 8 * shard + 8)
        files = [samples.encoded(Image.fromarray(images[n]), "PNG") for n in rows]
        columns = {
            "image": [{"bytes": file, "path": None} for file in files],
            "label": [-1 if n == 5 else n % 2 for n in rows],
        }
        table = pa.table(columns, metadata={"huggingface": json.dumps(about)})
        pq.write_table(table, tmp_path / f"{name}.parquet")
    (source,) = readings(tmp_path)
    kept = [n for n in range(24) if n != 5]
    np.testing.assert_array_equal(source.pool, images[kept])
    assert list(values(source).values()) == [
        (("wren", "gull")[n % 2], "any", "train" if n < 16 else "test") for n in kept
    ]


def test_a_frame_holds_paths_bytes_pictures_or_arrays(images, monkeypatch):
    monkeypatch.chdir(images)
    by_path = from_frame(FRAME.set_index("file"))
    monkeypatch.undo()
    reference = load_own(by_path)
    assert values(reference.sources["own"]) == WANTED
    raw = pixels(48, side=4)
    for column in (
        [(images / file).read_bytes() for file in FRAME.file],
        [Image.fromarray(image) for image in raw],
        list(raw / 255),
    ):
        assert load_own(from_frame(FRAME.assign(file=column))).fingerprint == reference.fingerprint


@pytest.mark.parametrize("second", [None, 11, 40])
def test_an_unclosed_quote_is_refused_also_where_a_later_one_closes_it(saved, second):
    path = saved(FRAME.assign(note="fine"))
    lines = path.read_text().splitlines()
    for row in filter(None, (10, second)):
        lines[row] = lines[row].replace("fine", '"5 mm')
    path.write_text("\n".join(lines))
    assert "A quote in row 11 " in refusal(path)


def test_a_cell_may_span_lines_and_later_rows_keep_their_numbers(saved):
    frame = FRAME.assign(note='one,\n"two", three, four, five')
    assert values(load(saved(frame))) == WANTED
    assert "missing in row 8 " in refusal(saved(frame.assign(label=FRAME.label.mask(N == 3))))


def test_advice_on_rows_leaves_out_just_those(saved):
    scans = pd.DataFrame(
        {"file": ["a.nii", "b.nii"], "label": "cyst", "place": "arm", "kind": "CT"}
    )
    path = saved(pd.concat([FRAME.assign(kind="photo"), scans]))
    assert all(values(each) == WANTED for each in readings(path))
    path = saved(FRAME.assign(place=FRAME.place.mask(N < 3)))
    assert "3 of 48 rows have no attribute" in refusal(path)
    without_rows, without_attribute = readings(path)
    assert values(without_rows) == dict(list(WANTED.items())[3:])
    assert (len(without_attribute.files), without_attribute.attribute_names) == (48, ("any",))
    source = load(saved(FRAME.assign(age=N)), keep="age>=8,file!=4*|39.png,place=ARM|leg")
    assert list(source.files) == FRAME.file[8:39].tolist()


def test_extra_splits_are_left_out_unless_one_may_be_the_test(saved):
    parts = np.array(["train", "train", "train", "val", "test", "id_test"])[N // 8]
    catalog = load_own(path := saved(FRAME.assign(split=parts)))
    assert catalog.sources["own"].sizes == {"train": 24, "val": 8, "test": 8}
    assert any("8 images in id_test are left out" in note for note in catalog.notes)
    assert load(path, splits="test=id_test").files[-1] == "47.png"
    path = saved(FRAME.assign(split=np.where(N < 40, "train", "holdout")))
    assert "Unknown split 'holdout'" in refusal(path)
    named = ("test=holdout", "val=holdout", "train=train|holdout")
    assert [load(path, splits=each).given_splits[-1] for each in named] == [2, 1, 0]
    assert len(load(path, keep="split!=holdout").given_splits) == 40


def test_a_number_is_cut_into_ranges(saved):
    path = saved(FRAME.assign(age=(N + 1) * 2.5))
    (halves,) = readings(path, attribute="age")
    assert halves.attribute_names == ("under 62.5", "from 62.5")
    assert np.bincount(halves.attributes).tolist() == [24, 24]
    source = load(path, attribute="age:20:100")
    assert source.attribute_names == ("under 20", "20 to under 100", "from 100")
    assert np.bincount(source.attributes).tolist() == [7, 32, 9]


def test_several_labels_become_one_by_a_condition(saved):
    cells = np.array(["cyst", "mole", "cyst|mole", "mole; scar"])[N % 4]
    found = {each.class_names: each.labels for each in readings(saved(FRAME.assign(label=cells)))}
    assert found["not cyst", "cyst"].tolist() == [1, 0, 1, 0] * 12
    assert found["not mole", "mole"].tolist() == [0, 1, 1, 1] * 12
    path = saved(pd.concat([FRAME, FRAME[:8].assign(label="mole")]))
    assert "multi-label: 4 of 48 images" in refusal(path)
    moles = readings(path)[0]
    assert moles.labels.tolist() == ((N % 2 == 1) | (N < 8)).tolist()


def test_one_hot_columns_and_a_second_table(saved, tmp_path):
    bare = FRAME.assign(image=FRAME.file.str[:2], case=N // 2)
    hot = saved(pd.get_dummies(bare.label, dtype=float).assign(image=bare.image), "truth.csv")
    saved(FRAME[["file", "place"]][::-1], "about.csv")
    wanted = {file[:2]: kind for file, kind in WANTED.items()}
    assert values(load(tmp_path, label="cyst,mole", attribute="place")) == wanted
    assert values(load(hot, label="cyst,mole", attribute="place", join="about.csv")) == wanted
    assert readings(hot)[0].class_names == ("cyst", "mole")
    cases = saved(bare[["case", "place"]].rename(columns={"case": "No"}), "cases.csv")
    main = saved(bare[["file", "label", "case"]])
    assert "TABLE:OURS=THEIRS" in refusal(main, join=str(cases))
    assert values(load(main, join=f"{cases}:case=No")) == WANTED
    saved(pd.DataFrame({"case": [0, 0], "place": ["arm", "leg"]}), "cases.csv")
    assert "two different rows" in refusal(main, join="cases.csv")


def test_results_join_back_on_any_kind_of_data(saved, tmp_path):
    save_images(tmp_path / "folders", FRAME.label + "/" + FRAME.file)
    for path in (
        saved(FRAME.rename(columns={"label": "target"})),
        tmp_path / "folders",
        from_arrays(pixels(48), FRAME.label),
        from_frame(FRAME[["label"]], np.eye(48)),
    ):
        first = load(path)
        results = pd.DataFrame(
            {"file": first.files, "label": "x", "conflict": 0, "suspect": N % 3 == 0}
        )
        second = load(path, join=str(saved(results[::-1], "examples.csv")), attribute="suspect")
        assert second.attributes.tolist() == results.suspect.tolist()
        assert second.labels.tolist() == first.labels.tolist()


def test_features_follow_the_rows_as_written(saved, tmp_path):
    features = np.stack([N, -N], 1).astype(np.float64)
    np.save(file := tmp_path / "f.npy", features)
    frame = FRAME.assign(file=FRAME.file[::-1].to_numpy(), site=N % 3)
    options = {"features": str(file), "keep": "site!=0", "environment": "site"}
    catalog = load_own(path := saved(frame), **options)
    source, data = catalog.sources["own"], catalog.sources["own"].dataset(0)
    kept = N[N % 3 > 0]
    assert not source.has_pixels and source.environments.tolist() == (kept % 3 - 1).tolist()
    np.testing.assert_array_equal(data.images(source.pool, data.val), features[kept[data.val.row]])
    np.testing.assert_array_equal(data.val.label, kept[data.val.row] % 2)
    assert load_own(path, **options | {"environment": ""}).fingerprint != catalog.fingerprint
    assert "Images by site: site 1 (16), site 2 (16)." in catalog.notes
    assert "one class only" in refusal(path, **options | {"environment": "label"})
    assert "planted in pixels" in refusal(path, plant="color", **options)
    np.save(file, features + 1)
    assert load_own(path, **options).fingerprint != catalog.fingerprint
    np.save(file, features[kept])
    assert "has 32 rows" in refusal(path, **options)
    np.save(file, np.where(features == 4, 1e300, features))
    assert "embedding is missing in row 6 of table.csv; 1 of 32" in refusal(path, **options)


def test_names_change_no_order_and_may_not_collide(saved):
    path = saved(FRAME.assign(label=N % 2))
    plain, named = load_own(path), load_own(path, names="label 0=wren,1=gull, young,leg=sea")
    assert named.fingerprint == plain.fingerprint
    source = named.sources["own"]
    assert (source.class_names, source.group_names[1]) == (("wren", "gull, young"), "wren, sea")
    assert (source.label_title, source.attribute_title) == ("label", "place")
    assert "both called 'x'" in refusal(path, names="0=x,1=x")
    assert "one of: label 0, label 1, arm, leg" in refusal(path, names="7=x")
    frame = FRAME.replace({"cyst": "a", "mole": "a, b", "arm": "b, c", "leg": "c"})
    assert "groups are both called 'a, b, c'" in refusal(saved(frame))
    source = load(saved(frame), names="a=[a]")
    assert len(set(source.group_names)) == 4


def test_a_huge_line_or_array_is_refused_unread(tmp_path):
    with (tmp_path / "t.csv").open("wb") as file:
        file.write(b"file,label\n" + b"x" * (limits.MAX_LINE + 1))
        file.truncate(10**9)
    assert "Row 2 of" in refusal(tmp_path / "t.csv")
    header = {"descr": "|u1", "fortran_order": False, "shape": (4, 9000, 9000)}
    np.lib.format.write_array_header_1_0(images := io.BytesIO(), header)
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("images.npy", images.getvalue())
    assert "more than 64 megapixels" in refusal(tmp_path / "a.npz")
