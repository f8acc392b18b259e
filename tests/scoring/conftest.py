import pytest

from tests.scoring.fleet import Fleet


@pytest.fixture
def fleet():
    return Fleet()
