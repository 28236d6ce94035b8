import pytest

from elevon.engine import library
from elevon.engine.backend import connect


@pytest.fixture
def native():
    try:
        connect()
    except library.Unavailable as reason:
        pytest.skip(str(reason))
