"""One `agenda up` on SQLite, with a real Prometheus scraping it from the files in deploy/."""

import json
import re
import signal
from datetime import date, timedelta
from types import SimpleNamespace

import httpx
import pytest
import yaml

from tests.operations.rig import (
    DEPLOY,
    ROOT,
    WITH_JOBS,
    both_ports,
    holding,
    metrics,
    series_in,
    wait_for_checks,
    wait_for_metrics,
)
from tests.support.ports import free_port
from tests.support.processes import Process
from tests.support.remote import Remote
from tests.support.site import Site
from tests.support.waiting import wait_until

CLOSED = [str(date.today() + timedelta(days)) for days in range(-2, 3)]  # noqa: DTZ011
# tests/database/test_old_snapshots.py reads these.
ONLY_ON_POSTGRES = {"agenda_oldest_snapshot_seconds", "agenda_oldest_snapshot_transactions"}
OPTIONAL = {"agenda_job_last_success_timestamp_seconds", "agenda_job_last_success_omitted"}
JOBS = {
    "semaphores": {"erp": 1},
    "calendars": {"shut": {"closed": CLOSED}},
    "jobs": [
        {"name": "greets", "python": "greet"},
        {"name": "fails", "command": "exit 3"},
        {"name": "unknown", "python": "nowhere"},
        {"name": "blocked", "python": "greet", "semaphores": ["erp"]},
        holding("holds", semaphores=["erp"]),
    ],
}


def ended(status):
    return f'agenda_executions_total{{status="{status}"}}'


@pytest.fixture(scope="module")
def running():
    with Site(**WITH_JOBS) as site, Remote(site) as scheduler:
        process = site.up()
        scheduler.apply(JOBS)
        yield SimpleNamespace(site=site, process=process, scheduler=scheduler)
        assert "Traceback" not in process.log, process.log


@pytest.fixture
def prometheus(running):
    """Asks a Prometheus that has the shipped configuration, with this site's ports and a faster pace."""
    site, address = running.site, f"127.0.0.1:{free_port()}"
    text = (DEPLOY / "prometheus/prometheus.yml").read_text()
    text = text.replace(":8000", f":{site.port}").replace(":4007", f":{site.health_port}")
    config = yaml.safe_load(text) | {"rule_files": [str(DEPLOY / "prometheus/alerts.yml")]}
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    flags = {
        "config.file": site.write("prometheus.yml", json.dumps(config)),
        "storage.tsdb.path": site.folder / "tsdb",
        "web.listen-address": address,
    }
    process = Process(
        ["prometheus", *(f"--{k}={v}" for k, v in flags.items())], site.folder / "prometheus.log"
    )
    with httpx.Client(base_url=f"http://{address}/api/v1", trust_env=False, timeout=30) as client:
        try:
            process.wait_for_log("Server is ready")
            yield lambda path, **params: client.get(path, params=params).raise_for_status().json()["data"]
        finally:
            process.close()


def test_executions_are_counted_across_the_workers_processes(running):
    site, scheduler = running.site, running.scheduler
    held = scheduler.when(scheduler.run("holds").id, "RUNNING")
    for name in ("greets", "greets", "fails", "unknown", "blocked"):  # These find the other process free.
        scheduler.when(scheduler.run(name).id)
    for port in both_ports(site):
        wait_for_metrics(site, {'agenda_semaphore_holders{company="default",semaphore="erp"}': 1}, port)
    site.write("holds", "")
    scheduler.when(held.id)
    expected = {
        ended("SUCCESS"): 3,
        ended("FAIL"): 1,
        ended("NO_JOBINFO"): 1,
        ended("ABORTED_RED_SEMAPHORE"): 1,
        ended("INTERRUPTED"): 0,
        "agenda_execution_lateness_seconds_count": 4,
        "agenda_execution_duration_seconds_count": 4,
        "agenda_dead_letters": 2,
        "shop_greetings_total": 2,
    }
    wait_for_metrics(site, expected)
    late = "SELECT SUM(julianday(started_at) - julianday(due_at)) * 86400 AS sum FROM orchestration_execution"
    seen = metrics(site)["agenda_execution_lateness_seconds_sum"]
    assert seen == pytest.approx(site.query(late)[0]["sum"], abs=0.01)


def test_the_web_servers_processes_add_up(running):
    def count():
        seen = metrics(running.site, running.site.port)
        return sum(v for series, v in seen.items() if series.startswith('readyz_check_status{dep="sqlite"'))

    before = count()
    for _ in range(30):
        running.site.get("/readyz")
    assert [count() - before for _ in range(4)] == [30] * 4


def test_a_second_worker_started_by_mistake_empties_nothing(running):
    before = metrics(running.site)
    refused = running.site.cli("worker", check=False)
    assert (refused.returncode, "HEALTH_PORT" in refused.stderr) == (78, True)
    assert metrics(running.site).keys() >= {series for series in before if series.startswith("readyz")}


def test_slots_that_beat_skips_are_counted_and_a_stopped_beat_shows(running):
    site, scheduler = running.site, running.scheduler
    trigger = {"cron": "* * * * * ?", "calendar": "shut"}
    scheduler.apply({"jobs": [{"name": "closed", "command": "true", "triggers": [trigger]}]})
    wait_until(lambda: metrics(site)[ended("SKIPPED")], interval=0.2)
    # With its supervisor stopped, nothing restarts it. Stopping Beat itself could leave SQLite locked.
    beat = running.process.child("beat")
    running.process.signal(signal.SIGSTOP)
    try:
        beat.terminate()
        for port in both_ports(site):
            wait_until(lambda port=port: metrics(site, port).get("agenda_firing_behind_seconds", 0) > 2)
        scheduler.pause("closed")
        skipped = len(scheduler.history("closed", limit=500))
        wait_for_metrics(site, {ended("SKIPPED"): skipped, "agenda_firing_behind_seconds": 0})
    finally:
        running.process.signal(signal.SIGCONT)


def test_every_rule_and_panel_uses_series_that_exist(running, prometheus):
    site = running.site
    flag = site.write("ledger-is-slow", "")
    wait_for_checks(site, "/readyz", site.port, sqlite="up", filesystem="up", ledger="degraded")
    flag.unlink()
    panels = [
        target["expr"].replace("$job", "agenda.*").replace("$__rate_interval", "1m")
        for panel in json.loads((DEPLOY / "grafana/agenda.json").read_text())["panels"]
        for target in panel.get("targets", ())
    ]
    rules = [rule["query"] for group in prometheus("/rules")["groups"] for rule in group["rules"]]
    assert panels
    assert rules
    assert all(map(series_in, rules))
    # Only pods have that label. test_deploy.py has promtool try those selectors.
    selectors = {each for rule in rules for each in series_in(rule) if "app_kubernetes_io_name" not in each}

    def empty():
        queries = {*panels, *selectors} - ONLY_ON_POSTGRES
        return [query for query in queries if not prometheus("/query", query=query)["result"]]

    wait_until(lambda: not empty(), message=empty, interval=0.5)
    [declared] = prometheus("/metadata", metric="readyz_check_status")["readyz_check_status"]
    assert declared["type"] == "counter"
    states = {rule["health"] for group in prometheus("/rules")["groups"] for rule in group["rules"]}
    assert "err" not in states


def test_the_manual_lists_every_metric_and_alert(running):
    manual = (ROOT / "docs/operations.md").read_text()
    served = re.findall(
        r"^# TYPE (agenda_\w+)", running.site.get("/metrics", running.site.health_port).text, re.M
    )
    assert {*served, *ONLY_ON_POSTGRES, *OPTIONAL} == set(re.findall(r"^\| `(agenda_\w+)", manual, re.M))
    alerts = re.findall(r"alert: (\w+)", (DEPLOY / "prometheus/alerts.yml").read_text())
    assert set(alerts) == set(re.findall(r"^\| `(Agenda\w+)`", manual, re.M))
