import pytest

from tests.support.engine import Engine


@pytest.fixture
def engine(db):
    return Engine()


@pytest.fixture
def committing_engine(transactional_db):
    """For tests with threads, or that look at what happens on commit."""
    return Engine()
