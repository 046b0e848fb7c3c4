import os
import shutil

import numpy as np
import pytest
from PIL import Image

from sbias.data import digit_files
from sbias.data.own import limits
from sbias.data.own.arrays import from_arrays
from sbias.data.own.load import load_own
from sbias.errors import UserError
from tests.data import own_samples, samples
from tests.data.own_samples import SPLITS, content, expected, load, table_text


@pytest.fixture(scope="module")
def birds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("birds")
    return (folder, *own_samples.birds(folder))


def saved(birds, text, encoding="utf-8"):
    (birds[0] / "table.csv").write_bytes(text.encode(encoding))
    return birds[0] / "table.csv"


def reversed_rows(text):
    header, *lines = text.splitlines(keepends=True)
    return "".join([header, *lines[::-1]])


AS_SAVED = {
    "clean": str,
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", " , "),
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "upper case": str.upper,
    "blank rows": lambda text: text.replace("\n", "\n\n,,,\n"),
    "title and footer": lambda text: f"sep=,\nBirds, 2024; file\n\n{text}Exported on Monday\n",
    "Windows paths": lambda text: text.replace("kind", ".\\kind").replace("/", "\\"),
    "another machine's paths": lambda text: text.replace("kind", "C:\\Users\\x\\kind"),
    "decimals": lambda text: text.replace(",1\n", ",1.0\n").replace("g,0,", "g,0.0,"),
    "exponents": lambda text: text.replace(",1\n", ",1.000e+00\n").replace("g,0,", "g,0E+00,"),
    "totals": lambda text: f"{text}Total,12,24,12\n",
    "two tables joined": lambda text: text.replace("\nkind 0", f"\n{text.split()[0]}\nkind 0"),
    "sorted": reversed_rows,
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_table_as_people_save_it_gives_the_clean_result(birds, form):
    _, images, rows = birds
    clean = load_own(saved(birds, table_text(rows)))
    catalog = load_own(saved(birds, AS_SAVED[form](table_text(rows))))
    source = catalog.sources["own"]
    assert content(source) == expected(images, rows)
    assert catalog.fingerprint == clean.fingerprint
    assert source.group_names == ("y 0, place 0", "y 0, place 1", "y 1, place 0", "y 1, place 1")
    np.testing.assert_array_equal(source.dataset(3).train, clean.sources["own"].dataset(3).train)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_columns_by_name_with_words_for_values(birds, encoding):
    _, images, rows = birds
    words = [
        (name, ("Möwe", "Wren")[y], SPLITS[split].title(), ("land", "water")[a], "x")
        for name, y, split, a in rows
    ]
    text = table_text(words, "Photo,Species,Part,Habitat,Season").replace("Wren", "wren. ", 1)
    columns = {"file_column": "photo", "label": "species", "split_column": "part"}
    if encoding != "utf-8":
        with pytest.raises(UserError, match=f"--config.data.encoding={encoding}"):
            load(saved(birds, text, encoding), **columns)
    columns["encoding"] = encoding
    source = load(saved(birds, text, encoding), attribute="habitat", **columns)
    assert content(source) == expected(images, rows)
    assert (source.class_names, source.attribute_names) == (("Möwe", "Wren"), ("land", "water"))
    both = load(birds[0] / "table.csv", attribute="habitat,season", **columns)
    assert both.attribute_names == ("land & x", "water & x")
    assert load(birds[0] / "table.csv", **columns).dataset(0).num_attributes == 1


def test_subpopbench_table_finds_its_images_in_a_folder_below(tmp_path):
    images, rows = own_samples.birds(tmp_path / "complete95")
    lines = [(n, name, split, y, a) for n, (name, y, split, a) in enumerate(rows)]
    (tmp_path / "metadata.csv").write_text(table_text(lines, "id,filename,split,y,a"))
    assert content(load(tmp_path)) == expected(images, rows)
    own_samples.birds(tmp_path / "complete50")
    with pytest.raises(UserError, match=r"complete50/kind 0 or in .*complete95"):
        load(tmp_path)
    assert content(load(tmp_path, image_dir=str(tmp_path / "complete50")))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("gone.png", 0, 0, 0), r"'gone.png' of row 27 of table.csv is not in .* 1 of 25"),
        (("kind 0/Bird_00.png", 0, "holdout", 0), r"Unknown split 'holdout' in row 27"),
        (("kind 0/Bird_00.png", 0, "", 0), r"split is missing in row 27"),
        (("kind 0/Bird_00.png", 1, 0, 0), r"1 of 24 images are under several labels, as in row 3"),
        (("kind 0/Bird_00.png", "", 0, 0), r"label is missing in row 27"),
        (("kind 0/Bird_00.png", "#REF!", 0, 0), r"label is missing in row 27"),
        (("", 0, 0, 0), r"file name is missing in row 27"),
        (("kind 0/Bird_00.png", 0, 0), r"attribute is missing in row 27"),
        (("kind 0/Bird_00.png", 0, 0, 0, 5), r"more cells in row 27"),
        (("table.csv", 0, 0, 0), r"row 27 of table.csv \(table.csv\) cannot be read"),
    ],
)
def test_a_faulty_row_is_named_as_an_editor_numbers_it(birds, row, message):
    with pytest.raises(UserError, match=message):
        load(saved(birds, "\n" + table_text([*birds[2], row])))


def test_a_class_that_only_the_test_split_has_is_named(birds):
    rows = [*birds[2][:-1], (birds[2][-1][0], 7, 2, 0)]
    with pytest.raises(UserError, match=r"class 'y 7' of row 25 .* no training images"):
        load(saved(birds, table_text(rows)))


def test_an_empty_group_is_named(birds):
    rows = [row for row in birds[2] if row[1:] != (1, 2, 0)]
    notes = load_own(saved(birds, table_text(rows))).notes
    (note,) = (note for note in notes if "Empty" in note)
    assert "test split: 'y 1, place 0'." in note


def test_a_value_that_only_one_image_has_is_named(birds):
    rows = [(*birds[2][0][:3], "O"), *birds[2][1:]]
    notes = " ".join(load_own(saved(birds, table_text(rows))).notes)
    assert "by place: place 0 (11), place 1 (12), O (1)." in notes
    assert "Only row 2 of table.csv (Bird_00.png) has the place 'O'" in notes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "colour"}, r"no column 'colour'.* img_filename, y, split, place"),
        ({"file_column": "photo"}, r"no header with a column photo"),
        ({"plant": "glitter"}, r"choose from color, shape"),
        ({"plant": "color", "attribute": "place"}, r"not both"),
        ({"image_size": 2048}, r"between 4 and 1,024"),
        ({"val_share": 0.5, "test_share": 0.5}, r"sum to less than 1"),
        ({"max_train": 1}, r"raise data.max_train"),
    ],
)
def test_wrong_options_are_refused(birds, options, message):
    with pytest.raises(UserError, match=message):
        load(saved(birds, table_text(birds[2])), **options)


@pytest.mark.parametrize("limit", ["MAX_IMAGES", "MAX_CLASSES", "MAX_GROUPS"])
def test_limits_are_refused_before_anything_is_decoded(birds, limit, monkeypatch, tmp_path):
    monkeypatch.setenv("SBIAS_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(UserError, match=r"most"):
        load(saved(birds, table_text(birds[2])))
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("kaggle", [False, True])
def test_celeba_lists(tmp_path, kaggle):
    images, rows = own_samples.pixels(24), [("", n % 2, n // 8, n // 2 % 2) for n in range(24)]
    top = "img_align_celeba/img_align_celeba" if kaggle else "Img/img_align_celeba"
    png = [samples.encoded(Image.fromarray(image), "PNG") for image in images]
    files = {f"{top}/{n:06}.png": file for n, file in enumerate(png)}
    faces = [f"{n:06}.png  -1 {2 * y - 1:2} {2 * a - 1:2}" for n, (_, y, _, a) in enumerate(rows)]
    parts = [f"{n:06}.png {row[2]}" for n, row in enumerate(rows)]
    lists = {
        "Anno/list_attr_celeba.txt": ["24", "Bald Blond_Hair Male ", *faces],
        "Eval/list_eval_partition.txt": parts,
    }
    if kaggle:
        lists = {
            "list_attr_celeba.csv": ["image_id Bald Blond_Hair Male", *faces],
            "list_eval_partition.csv": ["image_id partition", *parts],
        }
        lists = {name: [",".join(line.split()) for line in v] for name, v in lists.items()}
    samples.write(tmp_path, files | {name: "\r\n".join(v).encode() for name, v in lists.items()})
    for path in (tmp_path, *(tmp_path / name for name in lists)):
        assert content(load(path)) == expected(images, rows)
    assert load(tmp_path).group_names[1] == "not Blond_Hair, Male"
    swapped = load(tmp_path, label="male", attribute="Blond_Hair")
    assert content(swapped) == expected(images, [("", a, s, y) for _, y, s, a in rows])


def test_kaggles_celeba_lists_may_be_saved_again_and_a_blank_column_shifts_no_other(birds):
    folder, images, rows = birds
    faces = [(n, name, -1, 2 * y - 1, 2 * a - 1, "") for n, (name, y, _, a) in enumerate(rows)]
    parts = [(n, name, split) for n, (name, _, split, _) in enumerate(rows)]
    lists = {
        "list_attr_celeba.csv": table_text(faces, ",image_id,Bald,Blond_Hair,Male,Young"),
        "list_eval_partition.csv": table_text(parts, ",image_id,partition"),
    }
    samples.write(folder / "lists", {name: text.encode() for name, text in lists.items()})
    assert content(load(folder / "lists", image_dir=str(folder))) == expected(images, rows)
    shutil.rmtree(folder / "lists")


def test_a_folder_per_class_with_and_without_splits(tmp_path):
    images, rows = own_samples.pixels(27), [("", n % 3, n // 9, 0) for n in range(27)]
    png = [samples.encoded(Image.fromarray(image), "PNG") for image in images]
    names, parts = ("2", "10", "owl"), ("Train", "valid", "test")
    clutter = {"notes.txt": b"", "2/Thumbs.db": b"", "2/._0.png": b""}
    flat = {f"{names[n % 3]}/{n}.PNG": file for n, file in enumerate(png)} | clutter
    nested = {f"unpacked/{parts[n // 9]}/{names[n % 3]}/{n}.png": f for n, f in enumerate(png)}
    assert content(load(samples.write(tmp_path / "nested", nested))) == expected(images, rows)
    source = load(samples.write(tmp_path / "flat", flat))
    assert source.class_names == source.group_names == ("class 2", "class 10", "owl")
    assert source.sizes == {"train": 18, "val": 3, "test": 6}
    assert [content(source)[image.tobytes()][0] for image in images] == [row[1] for row in rows]
    samples.write(tmp_path / "flat", {"loose.png": png[0]})
    with pytest.raises(UserError, match=r"loose.png is in no class's folder"):
        load(tmp_path / "flat")


ARRAYS = {
    "uint8": np.asarray,
    "unit floats": lambda images: images / np.float32(255),
    "floats to 255": lambda images: images.astype(float),
    "16 bits": lambda images: images.astype(np.uint16) * 257,
    "channels first": lambda images: images.transpose(0, 3, 1, 2),
    "Fortran order": np.asfortranarray,
}


@pytest.mark.parametrize("form", ARRAYS)
def test_an_npz_and_plain_arrays(birds, form, tmp_path):
    _, images, rows = birds
    _, y, split, a = map(np.array, zip(*rows, strict=True))
    stored = ARRAYS[form](images)
    np.savez_compressed(tmp_path / "one.npz", X=stored, y=y, a=a, split=split)
    columns = {"x": stored, "y": y[:, None], "a": a}
    parts = {f"{k}_{s}": v[split == i] for k, v in columns.items() for i, s in enumerate(SPLITS)}
    np.savez(tmp_path / "three.npz", **parts)
    words = np.array(["no", "yes"], object)[y]
    for path in (*tmp_path.glob("*.npz"), from_arrays(stored, words, a.tolist(), split)):
        assert content(load(path)) == expected(images, rows)


def test_wrong_arrays_are_refused(birds, tmp_path):
    images, labels = birds[1], np.arange(24) % 2
    for arrays, message in [
        ((images, labels[1:]), r"shape \(23,\), but there are 24 images"),
        ((images.reshape(24, -1), labels), r"must be numbers of shape"),
        ((images / 127.5 - 1, labels), r"without normalising"),
        ((np.where(images > 3, 1, np.nan), labels), r"values from nan"),
        ((images, np.where(labels, np.nan, 0)), r"label is missing in images\[1\]"),
        ((images, 0 * labels), r"at least two classes"),
        ((images[:4], labels[:4]), r"too few images to make a val split"),
    ]:
        with pytest.raises(UserError, match=message):
            load(from_arrays(*arrays))
    (tmp_path / "cut.npz").write_bytes(b"PK")
    with pytest.raises(UserError, match=r"cut.npz cannot be read"):
        load(tmp_path / "cut.npz")


def test_a_prepared_tfds_data_set(tmp_path):
    pytest.importorskip("array_record")
    from sbias.data.builders import DigitBuilder

    arrays = digit_files.Arrays(*samples.digits(train=40, test=10))
    DigitBuilder(tmp_path, arrays).build()
    source = load("tfds:mnist", dir=str(tmp_path))
    assert source.sizes == {"train": 30, "val": 10, "test": 10}
    test = source.dataset(0).test
    order = np.argsort(test.row)
    np.testing.assert_array_equal(source.pool[test.row[order]][..., 2], arrays.test_images)
    np.testing.assert_array_equal(test.label[order], arrays.test_labels)
    with pytest.raises(UserError, match=r"no prepared TFDS data set 'cifar10'"):
        load("tfds:cifar10", dir=str(tmp_path))
    with pytest.raises(UserError, match=r"no column 'kind'.* label, split"):
        load("tfds:sbias_mnist:1.0.0", dir=str(tmp_path), label="kind")
