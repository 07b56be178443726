import psycopg
import pytest
from django.contrib.auth.models import User

from scheduler_project.processes.migration import ADVISORY_LOCK, migrate_database
from tests.support.migrated import admin_password_in
from tests.support.proxy import Proxy


def assert_one_did_the_work(site, servers):
    assert [server.wait(120) for server in servers] == [0] * len(servers)
    (first,) = [server for server in servers if "Migrations applied" in server.log]
    assert [server for server in servers if admin_password_in(server.log)] == [first]
    assert site.query("SELECT username FROM auth_user") == [{"username": "admin"}]
    assert not site.query("SELECT app, name FROM django_migrations GROUP BY app, name HAVING count(*) > 1")


def test_servers_that_start_together_on_postgres_migrate_once(postgres, make_site):
    site = make_site(postgres, migrated=False)
    # Held until both wait for it, so that they really set off together.
    with psycopg.connect(site.database_url) as holder:
        holder.execute("SELECT pg_advisory_xact_lock(%s)", [ADVISORY_LOCK])
        servers = [site.start("migrate") for _ in range(2)]
        for server in servers:
            server.wait_for_log("database.another_server_is_migrating")

    assert_one_did_the_work(site, servers)


def test_processes_that_start_together_on_sqlite_migrate_once(make_site):
    site = make_site(migrated=False)

    assert_one_did_the_work(site, [site.start("migrate") for _ in range(3)])


def test_up_waits_for_its_database(postgres_site):
    site = postgres_site
    with Proxy(site.postgres.port) as proxy:
        proxy.cut()
        up = site.start("up", DATABASE_URL=proxy.url_for(site.database_url))
        up.wait_for_log("database.waiting")

        proxy.restore()

        up.wait_for_log("Agenda is starting at")
        assert admin_password_in(up.log) is None


@pytest.mark.django_db(transaction=True)
def test_the_first_admin_is_made_once_even_when_it_has_been_renamed():
    shown = []

    assert migrate_database(shown.append) == 0
    User.objects.update(username="ana")
    migrate_database(shown.append)

    (admin,), (user,) = shown, User.objects.all()
    assert user.is_superuser
    assert user.check_password(admin.password)
    assert len(admin.password) >= 24
