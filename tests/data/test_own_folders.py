"""Folders as people download them: each is read rightly, or refused with flags that work."""

import itertools

import pytest

from sbias.data.own.load import load_own
from tests.data.own_samples import load, readings, refusal, save_images, save_table, values

PETS, PLACES = ("cat", "dog"), ("home", "park")


def laid_out(root, form, splits=("train",), places=("any",), pets=PETS, each=4):
    """Saves images of each kind at `form`, and returns what each should be read as."""
    kinds = itertools.product(pets, places, splits, range(each))
    named = {
        form.format(pet=pet, place=place, split=split, Split=split.title(), n=n, odd=n % 2): kind
        for n, (pet, place, split, _) in enumerate(kinds)
        for kind in [(pet, place, split)]
    }
    save_images(root, named)
    return named


@pytest.mark.parametrize(
    ("form", "others", "note"),
    [
        ("{split}_set/{split}_set/{pet}/{n}.png", ["to_predict/1.png"], "1 images in to_predict"),
        ("zip/{Split}Images/{pet}/{n}.png", [], "TrainImages is train"),
        ("{pet}/{split}/{n}.png", [], ""),
        (
            "{split}/{pet}/images/{n}.png",
            ["test/cat/lung masks/4.png"],
            "1 images in test/cat/lung",
        ),
        ("{split}/{pet}/{n}.png", ["train/cat/0_mask.png"], "they are masks"),
        ("{split}/{pet}/visit{n}/scan.png", [], "For the inner ones"),
    ],
)
def test_folders_with_one_reading(tmp_path, form, others, note):
    wanted = laid_out(tmp_path, form, splits=("train", "test"))
    save_images(tmp_path, others)
    (tmp_path / "classes.csv").write_text("name,legs\ncat,4\ndog,4\n")
    catalog = load_own(tmp_path)
    assert values(catalog.sources["own"]) == wanted
    assert note in " ".join(catalog.notes)


def test_a_class_may_be_called_train_beside_others_but_never_test(tmp_path):
    wanted = laid_out(tmp_path, "{pet}/{n}.png", pets=("bus", "train"))
    assert values(load(tmp_path)) == wanted
    save_images(tmp_path / "unsorted", ["train/1.png", "predict/2.png"])
    assert "no class's folder" in refusal(tmp_path / "unsorted")
    wanted = laid_out(tmp_path / "pets", "{pet}/{n}.png")
    save_images(tmp_path / "pets", ["test/1.png"])
    assert [values(each) for each in readings(tmp_path / "pets")] == [wanted]


@pytest.mark.parametrize(
    ("form", "places", "others"),
    [
        ("{place}/{pet}/{n}.png", PLACES, ["home/stray.png"]),
        ("{pet}/{place}/{n}.png", PLACES, []),
        ("all/{odd}/{place}/{pet}/{n}.png", PLACES, []),
        ("part_{odd}/{pet}/{n}.png", ["any"], []),
    ],
)
def test_folders_with_several_readings_print_the_flag_for_each(tmp_path, form, places, others):
    wanted = laid_out(tmp_path, form, places=places, each=6)
    save_images(tmp_path, others)
    assert wanted in [values(each) for each in readings(tmp_path)]


@pytest.mark.parametrize(
    ("form", "others", "pattern"),
    [
        ("{n}_{pet}_x.png", [], "*_{label}_*"),
        ("train/{pet}.{n}.png", ["test1/7.png"], "{split}/{label}.#"),
    ],
)
def test_a_class_inside_a_files_name_takes_a_pattern(tmp_path, form, others, pattern):
    wanted = laid_out(tmp_path, form)
    save_images(tmp_path, others)
    assert "data.pattern such as {split}/{label}.#" in refusal(tmp_path)
    assert values(load(tmp_path, pattern=pattern)) == wanted


def test_a_pattern_names_any_part_and_leaves_out_the_rest(tmp_path):
    wanted = laid_out(tmp_path, "x/{split}/{n}-{pet}-{place}.png", ("train", "val"), PLACES)
    save_images(tmp_path, ["x/train/0-overlay.png"])
    catalog = load_own(tmp_path, pattern="**/{split}/#-{label}-{where}", attribute="where")
    assert values(catalog.sources["own"]) == wanted
    assert "1 images in x/train are left out" in catalog.notes[0]
    assert catalog.sources["own"].attribute_title == "where"
    assert "matches no image" in refusal(tmp_path, pattern="{label}/*")


@pytest.mark.parametrize("table", ["metadata.csv", "deep/er/labels.tsv", "notes/photos.csv"])
def test_a_table_is_never_passed_over_for_the_folders(tmp_path, table):
    top = "deep/er/" if "deep" in table else ""
    wanted = laid_out(tmp_path / top, "batch {odd}x/{n}.png", places=PLACES)
    save_table(tmp_path / table, "file,label,place", [(f, *v[:2]) for f, v in wanted.items()])
    assert values(load(tmp_path)) == wanted
    save_table(tmp_path / table, "Photo No,Animal", [(f, v[0]) for f, v in wanted.items()])
    assert "Photo No, Animal" in refusal(tmp_path)
    assert {each.class_names for each in readings(tmp_path)} == {PETS, ("batch 0x", "batch 1x")}


def test_a_list_of_the_validation_labels_completes_the_training_folders(tmp_path):
    wanted = laid_out(tmp_path, "train/{pet}/{n}.png")
    held_out = laid_out(tmp_path, "val/images/v{n}.png", splits=["val"])
    save_images(tmp_path, ["test/images/t.png"])
    lines = (f"{name.split('/')[-1]} {pet} 0 0\n" for name, (pet, *_) in held_out.items())
    (tmp_path / "val/answers.txt").write_text("".join(lines))
    assert [values(each) for each in readings(tmp_path)] == [wanted | held_out, wanted]


@pytest.mark.parametrize("name", ["{}/metadata.csv", "labels_{}_v2.csv", "{}/{}_labels.csv"])
def test_a_table_per_split_whose_files_share_their_names(tmp_path, name):
    wanted = {}
    for split in ("train", "val", "extra"):
        rows = [(f"{n}.png", PETS[n % 2]) for n in range(8)]
        save_images(tmp_path / split, [file for file, _ in rows])
        save_table(tmp_path / name.format(split, split), "file,label", rows)
        if split != "extra":
            wanted |= {f"{split}/{file}": (pet, "any", split) for file, pet in rows}
    assert "Unknown split 'extra'" in refusal(tmp_path)
    source = load(tmp_path, keep="split!=extra")
    assert values(source) == wanted
    assert [path.relative_to(tmp_path).as_posix() for path in source.paths] == list(source.files)


@pytest.mark.parametrize(
    ("on_disk", "written"),
    [
        ("part{odd}/1.2.{n}.png", "1.2.{n}"),
        ("a/b/c/d/{pet}/{n}.png", "{n}.png"),
        ("train/p{n}/view.png", "Download-v1/train/p{n}/view.png"),
        ("images/{n}.png", "..\\data\\raw\\{n}.PNG"),
    ],
)
def test_files_are_found_wherever_the_match_is_unique(tmp_path, on_disk, written):
    files = list(laid_out(tmp_path, on_disk))
    rows = [(written.format(n=n), PETS[n // 4]) for n in range(8)]
    table = save_table(tmp_path / "t.csv", "image,label", rows)
    source = load(table)
    found = dict(zip(source.files, source.paths, strict=True))
    names = (name.removeprefix("..\\data\\raw\\") for name, _ in rows)
    assert found == {name: tmp_path / file for name, file in zip(names, files, strict=True)}
    (tmp_path / files[3]).unlink()
    assert "1 of 8 images are missing" in refusal(table)


def test_a_namesake_never_stands_in_for_an_image(tmp_path):
    wanted = laid_out(tmp_path, "part{odd}/{n}.png")
    laid_out(tmp_path, "masks/{n}.png")
    table = save_table(tmp_path / "t.csv", "image,label", [(n, PETS[n // 4]) for n in range(8)])
    assert "data.image_dir" in refusal(table)
    source = load(table, image_dir=str(tmp_path / "part*"))
    assert source.paths == [tmp_path / name for name in sorted(wanted)]
    save_table(table, "image,label", [(name, kind[0]) for name, kind in wanted.items()])
    (tmp_path / "part1/3.png").unlink()
    assert "'part1/3.png' of row 5" in refusal(table)


def test_a_contests_download(tmp_path):
    wanted = laid_out(tmp_path, "train_images/{n}.png")
    save_images(tmp_path, ["test_images/99.png"])
    save_table(tmp_path / "train.csv", "id,animal", [(n, PETS[n // 4]) for n in range(8)])
    save_table(tmp_path / "sample_submission.csv", "id,animal", [(99, "cat")])
    (source,) = readings(tmp_path)
    assert list(values(source).values()) == list(wanted.values())
