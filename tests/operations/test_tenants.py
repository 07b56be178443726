"""One multi-tenant `agenda up`, whose executor serves the companies default and acme, but not globex."""

from contextlib import contextmanager
from unittest.mock import ANY

import pytest
from django.test import RequestFactory

from health.breaker import CircuitOpen
from scheduler_project.cli.failures import failure_for
from scheduler_project.processes.outage import DatabaseOutageMiddleware
from tests.operations.rig import WITH_JOBS, both_ports, metrics, post, wait_for_checks, wait_for_metrics
from tests.support.ports import free_port
from tests.support.remote import Remote
from tests.support.site import Site
from tests.support.waiting import wait_until

THRESHOLD = 3
PASSWORD = "acmes-own-password"
SHARED = {"postgres": "up", "redis": "up", "tenant_manager": "up"}
GLOBAL = {
    "postgres": "n/a",
    "redis": "n/a",
    "tenant_manager": "up",
    "multi_tenant_redis": "up",
    "ledger": "up",
}


@pytest.fixture(scope="module")
def site(postgres):
    with Site(
        postgres,
        MULTI_TENANT_ENABLED="true",
        MULTI_TENANT_CIRCUIT_BREAKER_THRESHOLD=THRESHOLD,
        MULTI_TENANT_CIRCUIT_BREAKER_TIMEOUT_SEC=6,
        AGENDA_COMPANIES="default,acme",
        **WITH_JOBS,
    ) as site:
        site.up()
        yield site


@pytest.fixture(scope="module")
def scheduler(site):
    with Remote(site) as scheduler:
        scheduler.add_company("acme")
        scheduler.add_company("globex")
        yield scheduler


@contextmanager
def lookups_failing(site):
    """Only what reads a whole company fails, so sessions work, and jobs are still claimed."""
    site.query("ALTER TABLE executors_company RENAME name TO hidden")
    try:
        yield
    finally:
        site.query("ALTER TABLE executors_company RENAME hidden TO name")


def test_the_shared_entries_point_to_the_tenant_route(site):
    elsewhere = {"status": "n/a", "reason": "multi-tenant: see /readyz/tenant/:id", "tls": False}
    for port in both_ports(site):
        answer = wait_for_checks(site, "/readyz", port, **GLOBAL)
        checks = answer.json()["checks"]
        assert (answer.status_code, checks["postgres"], checks["redis"]) == (200, elsewhere, elsewhere)
        assert checks["tenant_manager"] == {
            "status": "up",
            "latency_ms": ANY,
            "tls": False,
            "breaker_state": "closed",
        }


def test_the_self_probe_has_a_result_for_the_database_and_the_broker(site):
    for port in both_ports(site):
        wait_for_metrics(site, {f'selfprobe_result{{dep="{name}"}}': 1 for name in GLOBAL}, port)


def test_a_company_is_ready_only_with_an_executor(site, scheduler):
    for port in both_ports(site):
        served = wait_for_checks(site, "/readyz/tenant/default", port, **SHARED, executor="up")
        assert (served.status_code, served.json()["tenant_id"]) == (200, "default")
        assert served.json().keys() == {"status", "checks", "version", "deployment_mode", "tenant_id"}
        unserved = wait_for_checks(site, "/readyz/tenant/globex", port, **SHARED, executor="down")
        assert unserved.status_code == 503
    assert metrics(site)["agenda_companies_without_executor"] == 1


def test_a_companys_connections_are_probed_for_it_alone(site, scheduler):
    refusing = f"redis://:{PASSWORD}@127.0.0.1:{free_port()}"
    for name, url in {"postgres": site.database_url, "cache": refusing}.items():
        site.cli("secrets", "set", name, "--connection", "--company", "acme", input=url)
    own = {"executor": "up", "company_postgres": "up", "cache": "down"}
    for port in both_ports(site):
        answer = wait_for_checks(site, "/readyz/tenant/acme", port, **SHARED, **own)
        assert (answer.status_code, PASSWORD in answer.text) == (503, False)
        wait_for_checks(site, "/readyz/tenant/default", port, **SHARED, executor="up")
    assert PASSWORD not in str(site.query("SELECT * FROM executors_secret"))

    site.query("UPDATE executors_secret SET ciphertext = 'under another key' WHERE name = 'cache'")
    answer = wait_for_checks(site, "/readyz/tenant/acme", site.port, **SHARED, **own)
    assert "another secret_key" in answer.json()["checks"]["cache"]["error"]


@pytest.mark.parametrize("typed", ["nobody", "%20", "a%C3%A7a%C3%AD"])
def test_an_unknown_company_is_no_failure_of_the_breaker(site, typed):
    for port in both_ports(site):
        for _ in range(THRESHOLD + 1):
            wait_until(lambda port=port: site.status(f"/readyz/tenant/{typed}", port) == 404)
        assert metrics(site, port)['agenda_tenant_breaker_state{state="closed"}'] == 1
    assert site.get("/readyz/tenant/nobody").json() == {"error": "tenant not found", "tenant_id": "nobody"}


def test_the_breaker_opens_for_the_whole_server_and_a_job_waits_for_it_to_close(site, scheduler):
    scheduler.set_secret("TOKEN", "t0ken")
    scheduler.apply(
        {"jobs": [{"name": "a", "python": "reveal", "params": {"name": "TOKEN", "into": "told"}}]}
    )
    opened = {
        "status": "down",
        "latency_ms": ANY,
        "tls": False,
        "error": "circuit breaker open",
        "breaker_state": "open",
    }
    with lookups_failing(site):
        for port in both_ports(site):

            def lookup(path="/readyz", port=port):
                return site.get(path, port).json()["checks"]["tenant_manager"]

            assert lookup()["breaker_state"] == "closed"
            wait_until(lambda: lookup() == opened)
            wait_until(lambda: lookup("/readyz/tenant/default") == opened)
            assert metrics(site, port)['agenda_tenant_breaker_state{state="closed"}'] == 0
            wait_for_checks(site, "/readyz/tenant/default", port, **SHARED | {"tenant_manager": "down"})

    assert scheduler.when(scheduler.run("a").id).status == "SUCCESS"
    assert (site.folder / "told").read_text() == "t0ken"
    assert "breaker.closed" in site.logs()
    for port in both_ports(site):
        wait_for_checks(site, "/readyz", port, **GLOBAL)


def test_real_requests_open_the_breaker_that_the_probes_show(site, scheduler):
    token = scheduler.create_token("breaker", role="operator").token
    closed = 'agenda_tenant_breaker_state{state="closed"}'
    with lookups_failing(site):
        for _ in range(THRESHOLD):
            assert metrics(site, site.port)[closed] == 1
            post(site, token, "/jobs/any/run")
        assert metrics(site, site.port)[closed] == 0
        refused = post(site, token, "/jobs/any/run")
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "5")
    wait_until(lambda: post(site, token, "/jobs/any/run").status_code == 404, interval=0.5)
    assert metrics(site, site.port)[closed] == 1


def test_an_open_breaker_is_a_message_and_no_traceback():
    page = DatabaseOutageMiddleware(print).process_exception(RequestFactory().get("/"), CircuitOpen())
    assert (page.status_code, page["Retry-After"]) == (503, "5")
    assert "circuit breaker open" in page.text
    assert "circuit breaker open" in failure_for(CircuitOpen()).message
