import shutil
from pathlib import Path

import pytest

FIXTURE = Path(__file__).parent / "format_1"


@pytest.fixture
def saved(tmp_path):
    """A copy of a model that format 1 wrote. Never regenerate tests/saved/format_1."""
    return shutil.copytree(FIXTURE / "model", tmp_path / "model")
