"""However many requests come at once, each role keeps to its share of PostgreSQL's connections."""

import socket
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager

import psycopg
import pytest

from tests.cluster.services import PgBouncer
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until

PAGES = 6  # Of both web processes.
MONITORING = 2  # One for probes and one for scrapes.
BEAT = 3
HEALTH_ROUTES = ("/readyz", "/metrics", "/readyz/tenant/default", "/readyz/tenant/nobody")


def start_named(site, role, url=None, **env):
    return site.start(role, DATABASE_URL=f"{url or site.database_url}?application_name={role}", **env)


def authorization(site):
    token = site.cli("tokens", "create", "test", "--role", "admin").stdout.strip()
    return {"Authorization": f"Bearer {token}"}


def connections(site, condition="true"):
    rows = site.query(
        f"SELECT application_name FROM pg_stat_activity WHERE datname = current_database() AND {condition}"
    )
    return Counter(row["application_name"] for row in rows)


@contextmanager
def peak_connections(site):
    """The most that each role had at once. One that is closing is seen in a single look only, at its end."""
    peak, done = Counter(), threading.Event()
    look = "SELECT pid, application_name FROM pg_stat_activity WHERE datname = current_database()"

    def watch():
        with psycopg.connect(site.database_url, autocommit=True) as connection:
            before = set()
            while not done.wait(0.005):
                now = set(connection.execute(look))
                for name, count in Counter(name for _, name in now & before).items():
                    peak[name] = max(peak[name], count)
                before = now

    with ThreadPoolExecutor(1) as thread:
        watching = thread.submit(watch)
        try:
            yield peak
        finally:
            done.set()
        watching.result()


@contextmanager
def locked(site, table):
    with psycopg.connect(site.database_url) as connection:
        connection.execute(f"LOCK TABLE {table}")
        yield


def test_a_crowd_stays_within_each_roles_share_and_is_served(make_site, postgres):
    site = make_site(postgres, MULTI_TENANT_ENABLED="true")
    headers = authorization(site)
    web, beat, worker = (start_named(site, role) for role in ("web", "beat", "worker"))
    site.wait_for_web(web)
    site.wait_for_worker(worker)
    beat.wait_until(lambda: connections(site)["beat"] == BEAT)
    with peak_connections(site) as quiet:
        site.apply("jobs: [{name: a, command: 'true'}]")
    health = [(path, port) for path in HEALTH_ROUTES for port in (site.port, site.health_port)]

    with peak_connections(site) as peak, ThreadPoolExecutor(80) as clients:
        asked = [
            clients.submit(site.get, path, port, headers=headers, timeout=120)
            for path, port in [*health, *[("/api/v1/jobs", site.port)] * 8] * 20
        ]
        answers = [each.result() for each in asked]

    assert {answer.status_code for answer in answers if "/api/" in answer.url.path} == {200}
    assert 0 < peak["web"] <= PAGES + MONITORING
    assert peak["beat"] == BEAT
    assert peak["worker"] <= quiet["worker"] + MONITORING


def test_health_routes_answer_while_every_page_waits(postgres_site):
    site = postgres_site
    headers = authorization(site)
    site.wait_for_web(start_named(site, "web"))

    with ThreadPoolExecutor(60) as clients:
        with locked(site, "executors_token"):
            pages = [clients.submit(site.get, "/api/v1/jobs", headers=headers) for _ in range(60)]
            wait_until(lambda: connections(site, "wait_event_type = 'Lock'")["web"] >= PAGES / 2)
            wait_until(lambda: site.status("/readyz") == 200)
            wait_until(lambda: "agenda_dead_letters 0" in site.get("/metrics").text)
            assert site.status("/admin/login/") == 200
            assert connections(site, "wait_event_type = 'Lock'")["web"] <= PAGES
            assert not any(page.done() for page in pages)
        assert {page.result().status_code for page in pages} == {200}


def test_clients_that_are_slow_to_send_hold_no_connection(site):
    headers = authorization(site)
    site.wait_for_web(site.start("web"))
    body = b"jobs: []\n"
    head = (
        f"POST /api/v1/apply HTTP/1.1\r\nHost: localhost\r\nAuthorization: {headers['Authorization']}\r\n"
        f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    )

    with ExitStack() as stack:
        slow = [
            stack.enter_context(socket.create_connection(("127.0.0.1", site.port), 60)) for _ in range(40)
        ]
        for client in slow:
            client.sendall(head.encode() + body[:1])
        for _ in range(10):
            assert site.get("/api/v1/jobs", headers=headers).status_code == 200
        for client in slow:
            client.sendall(body[1:])
        assert {client.makefile("rb").readline() for client in slow} == {b"HTTP/1.1 200 OK\r\n"}


def test_an_outage_answers_every_waiting_page_and_leaves_no_dead_connection(postgres_site):
    site = postgres_site
    headers = authorization(site)

    def statuses():
        with ThreadPoolExecutor(40) as clients:
            pages = [clients.submit(site.get, "/api/v1/jobs", headers=headers) for _ in range(40)]
            return {page.result().status_code for page in as_completed(pages)}

    with Proxy(site.postgres.port) as proxy:
        web = site.wait_for_web(start_named(site, "web", proxy.url_for(site.database_url)))
        assert statuses() == {200}
        proxy.cut()
        proxy.restore()
        assert statuses() == {200}
        proxy.cut()
        assert statuses() == {503}
        proxy.blackhole()
        assert statuses() == {503}
        proxy.restore()
        assert statuses() == {200}
    assert "stayed busy" not in web.log


@pytest.mark.slow
def test_a_crowd_is_served_through_pgbouncer(postgres_site):
    site = postgres_site
    headers = authorization(site)
    with PgBouncer(site.postgres) as pooler, ThreadPoolExecutor(40) as clients:
        url = pooler.url_for(site.database_url)
        site.wait_for_web(start_named(site, "web", url, AGENDA_PREPARED_STATEMENTS="false"))
        pages = [clients.submit(site.get, "/api/v1/jobs", headers=headers) for _ in range(200)]
        assert {page.result().status_code for page in pages} == {200}
