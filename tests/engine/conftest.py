import pytest

from elevon.engine import library


@pytest.fixture
def native():
    try:
        library.load()
    except library.Unavailable as reason:
        pytest.skip(str(reason))
