import pytest

from executors import companies
from executors.access import Actor, Grant
from scheduler_project.facade import Scheduler


@pytest.fixture
def scheduler(db):
    return Scheduler()


@pytest.fixture
def member(db):
    """`member("operator")` is the facade as someone with that role in one company."""

    def make(role, *, server_access=False, of="default", asking_for=None):
        grants = {companies.resolve(of).pk: Grant(role, server_access)}
        return Scheduler(asking_for or of, actor=Actor("ana", "api", grants=grants))

    return make
