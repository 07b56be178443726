"""libpq's lists of hosts, and servers that are read-only."""

import os

import httpx
import psycopg
import pytest
from django.db.utils import ConnectionHandler

from health.dependencies import probe_for_url
from scheduler_project.config import ConfigError, load_config
from scheduler_project.config.database import database_settings, url_to_probe
from tests.cluster.replication import Standby
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until


@pytest.fixture
def config_for(tmp_path):
    environ = {"AGENDA_CONFIG": os.devnull, "AGENDA_HOME": str(tmp_path), "AGENDA_TIMEZONE": "UTC"}
    return lambda url: load_config(environ | {"DATABASE_URL": url})


@pytest.mark.parametrize(
    ("addresses", "hosts", "ports"),
    [
        ("one:5432,two:5433", "one,two", "5432,5433"),
        ("one,two:5433", "one,two", ",5433"),
        ("[::1]:5432,[::2]", "::1,::2", "5432,"),
        ("%2Frun%2FPg,two", "/run/Pg,two", ","),
    ],
)
def test_a_url_may_name_several_hosts(config_for, addresses, hosts, ports):
    config = config_for(f"postgres://me:a,b%40c@{addresses}/agenda?sslmode=require")
    database = database_settings(config)

    assert [database[key] for key in ("HOST", "PORT", "PASSWORD", "NAME")] == [
        hosts,
        ports,
        "a,b@c",
        "agenda",
    ]
    assert database["OPTIONS"]["target_session_attrs"] == "read-write"
    assert probe_for_url("postgres", url_to_probe(config)).tls


@pytest.mark.parametrize("addresses", ["one:54x,two:5432", "one:5432,two:99999", "one:1:2,two"])
def test_each_port_is_checked(config_for, addresses):
    with pytest.raises(ConfigError, match="check its port"):
        config_for(f"postgres://me@{addresses}/agenda")


def test_a_host_that_has_vanished_is_waited_for_only_once(config_for, postgres, django_db_blocker):
    with Proxy(postgres.port) as vanished, django_db_blocker.unblock():
        vanished.blackhole()
        hosts = f"127.0.0.1:{vanished.port},127.0.0.1:{postgres.port}"
        config = config_for(f"postgres://agenda@{hosts}/postgres?connect_timeout=2")
        probe = probe_for_url("postgres", url_to_probe(config))
        database = ConnectionHandler({"default": database_settings(config)})["default"]
        database.ensure_connection()
        database.close()
        probe.run()

        # Were it still the first to be tried, it would now be the one to answer.
        vanished.restore()
        tried = []
        connect = psycopg.connect
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(psycopg, "connect", lambda *a, **k: _noting(connect(*a, **k), tried))
            database.ensure_connection()
            database.close()
            probe.run()
        assert tried == [postgres.port] * 2


def _noting(connection, ports):
    ports.append(connection.info.port)
    return connection


def test_on_a_standby_readiness_and_the_api_say_503_until_it_is_promoted(own_postgres, make_site):
    site = make_site(own_postgres)
    token = {"Authorization": f"Bearer {site.json('tokens', 'create', 'own', '--role', 'admin')['token']}"}
    with Standby(own_postgres.port) as standby:
        site.env["DATABASE_URL"] = standby.url_of(site.database_url.rpartition("/")[2])
        web = site.start("web")
        web.wait_until(lambda: site.status("/readyz"))

        ready = site.get("/readyz")
        assert ready.status_code == 503
        assert "read-only" in ready.text + web.log
        assert site.get("/api/v1/jobs", headers=token).status_code == 503
        assert site.json("jobs") == []
        assert "read-only, as a standby is" in site.apply("jobs: [{name: a, command: x}]", check=False).stderr

        standby.promote()

        site.wait_for_web(web)
        assert site.get("/api/v1/jobs", headers=token).status_code == 200

        # The connections that are open already turn read-only too.
        standby.execute("ALTER SYSTEM SET default_transaction_read_only = on")
        standby.execute("SELECT pg_reload_conf()")
        wait_until(lambda: site.status("/readyz") == 503)
        saved = httpx.put(f"{site.url}/api/v1/semaphores/one", json={"limit": 1}, headers=token, timeout=60)
        assert saved.status_code == 503
