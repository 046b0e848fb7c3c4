import pytest

from sbias.errors import UserError
from sbias.user_code import plugins

CODE = """
from __future__ import annotations
import dataclasses

@dataclasses.dataclass
class Mine:
    size: int = {size}
"""


def test_a_file_runs_once_until_it_changes(tmp_path):
    file = tmp_path / "my folder" / "json.py"
    file.parent.mkdir()
    spec = f"{file}:Mine"
    file.write_text(CODE.format(size=1), encoding="utf-8-sig")
    first, digest = plugins.load_object(spec), plugins.source_digest(spec)
    assert first().size == 1 and plugins.load_object(spec) is first
    file.write_text(CODE.format(size=2))
    assert plugins.load_object(spec)().size == 2 and plugins.source_digest(spec) != digest


@pytest.mark.parametrize(
    ("code", "spec", "cause"),
    [
        ("", "mine.py", "path/to/file.py:Name"),
        ("", "other.py:Mine", "Cannot read .*other.py"),
        (CODE.format(size=1), "mine.py:Yours", "no 'Yours'. It defines: Mine"),
        ("x = 1\nimport absent_package", "mine.py:x", "in line 2: ModuleNotFoundError"),
        ("x = 1\ndef f(:", "mine.py:x", "SyntaxError.*line 2"),
    ],
)
def test_mistakes_are_named(code, spec, cause, tmp_path):
    (tmp_path / "mine.py").write_text(code)
    with pytest.raises(UserError, match=cause):
        plugins.load_object(str(tmp_path / spec))
