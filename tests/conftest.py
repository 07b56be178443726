"""Fixtures for every test. Servers start only when a test asks for them."""

import gc
import os
import shutil
from contextlib import ExitStack

import pytest
from django.conf import settings as django_settings
from django.contrib.auth.models import User
from django.db import connection

from tests.support.migrated import postgres_template, sqlite_template
from tests.support.selection import (  # noqa: F401
    only_in_process_when_quick,
    pytest_addoption,
    pytest_collection_modifyitems,
)
from tests.support.servers import Postgres, Redis
from tests.support.site import Site
from tests.support.wheel import installed, project_tools, wheel  # noqa: F401

SITES = pytest.StashKey[list]()


def pytest_configure():
    Site.forks = True


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would go through every module and test.


@pytest.fixture(scope="session")
def postgres():
    """The PostgreSQL that this process's tests share. To stop or freeze one, take `own_postgres`."""
    with Postgres() as server:
        yield server


@pytest.fixture
def own_postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def own_redis():
    with Redis() as server:
        yield server


@pytest.fixture(scope="session")
def django_db_modify_db_settings(request):
    """Points pytest-django at a database that is migrated already, once a test needs one."""
    if connection.vendor == "sqlite":
        shutil.copy(sqlite_template().database, connection.settings_dict["NAME"])
    else:
        server = request.getfixturevalue("postgres")
        for database in (django_settings.DATABASES["default"], connection.settings_dict):
            database.update(HOST="127.0.0.1", PORT=server.port)
        url = server.new_database(postgres_template(server).database, name="test_agenda")
        os.environ["DATABASE_URL"] = url
        django_settings.AGENDA = django_settings.AGENDA.model_copy(update={"database_url": url})


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup, django_db_blocker):
    with django_db_blocker.unblock():
        User.objects.all().delete()  # The admin that `agenda migrate` has made.


@pytest.fixture(scope="session")
def django_db_keepdb():
    """Keeps that copy. Nor can a connection that a thread left open then fail a DROP at the end."""
    return True


@pytest.fixture
def configure(settings):
    """`configure(ha_enabled=True)` swaps `settings.AGENDA` for this test. Values are taken as they are."""

    def change(**changes):
        unknown = changes.keys() - type(settings.AGENDA).model_fields.keys()
        assert not unknown, f"not settings: {unknown}"
        settings.AGENDA = settings.AGENDA.model_copy(update=changes)
        return settings.AGENDA

    return change


@pytest.fixture
def make_site(request):
    """Takes the arguments of `Site`. Its logs are shown if the test fails, and it is closed afterwards."""
    with ExitStack() as cleanup:

        def make(*args, **options):
            site = cleanup.enter_context(Site(*args, **options))
            request.node.stash.setdefault(SITES, []).append(site)
            return site

        yield make


@pytest.fixture
def sqlite_site(make_site):
    return make_site()


@pytest.fixture
def postgres_site(postgres, make_site):
    """Has a Redis of its own, `site.redis`, which the test may stop."""
    return make_site(postgres)


@pytest.fixture(params=["sqlite", "postgres"])
def site(request):
    return request.getfixturevalue(f"{request.param}_site")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and call.when != "teardown":
        report.sections += [("Agenda's processes", site.logs()) for site in item.stash.get(SITES, [])]
    return report


def pytest_itemcollected(item):
    """Marks the tests that AGENDA_TEST_STORAGE changes, so that `make test` can repeat only those."""
    if item.get_closest_marker("django_db") or {"db", "transactional_db"} & set(item.fixturenames):
        item.add_marker("database")
