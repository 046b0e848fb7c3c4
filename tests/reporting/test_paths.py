from pathlib import Path

import pytest

from sbias.reporting import paths


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Read {0}/Jane Doe (1)/scans/a.png, and more.", "Read scans/a.png, and more."),
        ("'{0}/b.csv|{0}/gone/c.csv:id' and/or 1/2", "'b.csv|c.csv:id' and/or 1/2"),
        ("In {0}/ and x/y", "In {1}/ and x/y"),
        ("accuracy/“/elsewhere/jane/site”", "accuracy/“site”"),
        (r"C:\Users\jane\a.png, ~/jane/b.png", "a.png, b.png"),
    ],
)
def test_paths_start_from_the_data_or_keep_their_last_part(text, shown, tmp_path):
    data = tmp_path / "Jane Doe (1)"
    data.mkdir()
    assert paths.shortened(text.format(tmp_path), [data]) == shown.format(None, tmp_path.name)


@pytest.mark.parametrize(
    "text",
    [
        "/m/01g317",
        "a / b / c",
        "../../tmp/x/y",
        "{split}/a/b/*",
        "timm/resnet18",
        "https://a/b/c/d",
    ],
)
def test_other_text_stays(text):
    assert paths.shortened(text) == text


def test_a_workdir_is_never_shown_by_the_way_up_to_it(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    assert paths.shown_workdir(tmp_path / "here" / "runs" / "a") == Path("runs/a")
    assert paths.shown_workdir(tmp_path / "jane" / "a") == Path()
