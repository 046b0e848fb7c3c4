import pytest

from sbias.errors import UserError, require


def test_require_raises_only_when_the_condition_fails():
    require(True, "unused")
    with pytest.raises(UserError, match="the cause"):
        require(False, "the cause")
