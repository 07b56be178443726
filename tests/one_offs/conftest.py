from datetime import timedelta

import pytest

from executors.clock import database_now
from orchestration.models import Execution
from orchestration.scheduling.due_one_offs import prepare_due
from tests.support.engine import Engine
from triggers import handlers


def known(ctx, **params):
    """The handler that the engine's executor offers."""


def tomorrow(**more):
    return database_now().replace(microsecond=0) + timedelta(days=1, **more)


def make_due(*ids):
    """Their time comes, and Beat sees it."""
    Execution.objects.filter(pk__in=ids).update(due_at=database_now())
    while prepare_due(database_now()):
        pass


@pytest.fixture(autouse=True)
def known_here(monkeypatch):
    monkeypatch.setattr(handlers, "_handlers", {})
    handlers.job("known")(known)


@pytest.fixture
def engine(db):
    return Engine()


@pytest.fixture
def committing_engine(transactional_db):
    return Engine()
