"""One `agenda up` on PostgreSQL and Redis, which began with one of its dependencies down."""

from types import SimpleNamespace
from unittest.mock import ANY

import psutil
import pytest

from tests.operations.rig import WITH_JOBS, Upstream, both_ports, holding, metrics, wait_for_checks
from tests.support.proxy import Proxy
from tests.support.remote import Remote
from tests.support.servers import Redis
from tests.support.site import Site
from tests.support.waiting import wait_until

PASSWORD = "hunter2-of-redis"
ALL_UP = {"postgres": "up", "redis": "up", "upstream_erp": "up", "ledger": "up"}


@pytest.fixture(scope="module")
def running(postgres):
    erp = Upstream()
    with (
        Redis(password=PASSWORD) as redis,
        Proxy(postgres.port) as link,
        Site(postgres, redis=redis, **WITH_JOBS) as site,
    ):
        site.write("config.ini", f"[scheduler]\ndeployment_mode = saas\n[probes]\nupstream_erp = {erp.url}\n")
        process = site.start("up", DATABASE_URL=link.url_for(site.database_url))
        at_boot = {}
        for port in both_ports(site):
            process.wait_until(lambda port=port: site.status("/health", port), 90)
            wait_until(lambda port=port: metrics(site, port).get('selfprobe_result{dep="postgres"}'))
            at_boot[port] = site.get("/health", port), metrics(site, port)
        with erp:
            for port in both_ports(site):  # Nobody asks /readyz, so it is the self-probe that tries again.
                process.wait_until(lambda port=port: site.status("/health", port) == 200)
            yield SimpleNamespace(site=site, process=process, link=link, at_boot=at_boot)
        assert PASSWORD not in process.log


@pytest.fixture
def site(running):
    yield running.site
    running.link.restore()
    running.site.redis.start()
    for port in both_ports(running.site):
        wait_for_checks(running.site, "/readyz", port, **ALL_UP)


def test_health_is_false_until_every_dependency_has_passed(running, site):
    for port, (health, gauges) in running.at_boot.items():
        assert health.status_code == 503
        assert health.json() == {"status": "unhealthy", "reason": "self-probe failed"}
        assert gauges['selfprobe_result{dep="upstream_erp"}'] == 0
        assert site.get("/health", port).json() == {"status": "healthy"}
        assert metrics(site, port)['selfprobe_result{dep="upstream_erp"}'] == 1


def test_both_ports_give_the_contracts_answer_to_any_host(site):
    networked = {"status": "up", "latency_ms": ANY, "tls": False}
    for port in both_ports(site):
        assert wait_for_checks(site, "/readyz", port, **ALL_UP).json() == {
            "status": "healthy",
            "checks": {
                **dict.fromkeys(["postgres", "redis", "upstream_erp"], networked),
                "ledger": {"status": "up", "latency_ms": ANY},
            },
            "version": "0.2.0",
            "deployment_mode": "saas",
        }
        health = site.get("/health", port, headers={"Host": "not-on-the-list.example"})
        assert (health.status_code, "set-cookie" in health.headers) == (200, False)
        tenant = site.get("/readyz/tenant/default", port)
        assert (tenant.status_code, tenant.json()) == (400, {"error": "multi-tenant mode is disabled"})
    assert (site.status("/version"), site.status("/version", site.health_port)) == (200, 404)


def test_a_probe_from_a_job_module_counts_on_both_ports(site):
    flag = site.write("ledger-is-slow", "")
    for port in both_ports(site):
        assert wait_for_checks(site, "/readyz", port, **ALL_UP | {"ledger": "degraded"}).status_code == 503
    flag.unlink()


def test_probes_and_scrapes_leave_no_connection_behind(site):
    def newer_than(instant):
        sql = """SELECT query FROM pg_stat_activity
                 WHERE datname = current_database() AND backend_start > %s AND pid <> pg_backend_pid()"""
        return len(site.query(sql, [instant]))

    flag, [began] = site.write("ledger-uses-the-orm", ""), site.query("SELECT now()")
    for port in both_ports(site) * 10:
        site.get("/readyz", port)
        site.get("/metrics", port)
    flag.unlink()
    wait_until(lambda: newer_than(began["now"]) < 10)  # The engine's loops may have just connected.


def test_a_worker_answers_while_all_its_processes_are_busy(site):
    with Remote(site) as scheduler:
        scheduler.apply({"jobs": [holding("busy", overlap="allow")]})
        runs = [scheduler.run("busy").id for _ in range(2)]
        for run in runs:
            scheduler.when(run, "RUNNING")
        assert wait_for_checks(site, "/readyz", site.health_port, **ALL_UP).status_code == 200
        assert metrics(site)["agenda_running_executions"] == 2
        site.write("busy", "")
        assert [scheduler.when(run).status for run in runs] == ["SUCCESS", "SUCCESS"]


def test_a_stopped_broker_is_named_without_its_password(site):
    site.redis.stop()
    for port in both_ports(site):
        answer = wait_for_checks(site, "/readyz", port, **ALL_UP | {"redis": "down"})
        assert (answer.status_code, answer.json()["status"]) == (503, "unhealthy")
        assert answer.json()["checks"]["redis"] == {
            "status": "down",
            "latency_ms": ANY,
            "tls": False,
            "error": ANY,
        }
        assert PASSWORD not in answer.text
        assert metrics(site, port)['readyz_check_status{dep="redis",status="down"}'] >= 1


def test_a_frozen_database_is_down_at_its_deadline_and_costs_no_threads(running, site):
    worker = psutil.Process(running.process.child("worker").pid)
    threads = worker.num_threads()
    running.link.blackhole()
    for port in both_ports(site):
        answer = wait_for_checks(site, "/readyz", port, **ALL_UP | {"postgres": "down"})
        assert answer.json()["checks"]["postgres"]["latency_ms"] <= 2100
        assert site.status("/health", port) == 200
    during = metrics(site)
    assert during['agenda_collector_up{collector="ClusterGauges"}'] == 0
    assert "agenda_dead_letters" not in during
    running.link.restore()
    wait_until(lambda: worker.num_threads() <= threads)
