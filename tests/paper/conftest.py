import pytest

from tests.support.authors import Author


@pytest.fixture
def author(lab):
    return Author(lab)
