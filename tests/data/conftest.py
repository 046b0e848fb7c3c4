import pytest

from tests.data import samples


@pytest.fixture(autouse=True)
def _no_data_on_this_machine(monkeypatch, tmp_path):
    samples.isolate(monkeypatch, tmp_path)
