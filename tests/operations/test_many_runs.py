"""Many runs at once on one real `agenda up`, and what that costs."""

import socket
from collections import Counter

import pytest

from orchestration.worker.pool import WARM
from tests.operations.rig import WITH_JOBS
from tests.support.proxy import Proxy
from tests.support.remote import Remote
from tests.support.site import PROGRAMS
from tests.support.waiting import wait_until
from tests.support.worker import pool_of

DEFAULTS = {**WITH_JOBS, "AGENDA_CONCURRENCY": None}
# A job module that shortens waits which have no setting.
HURRIED = """
    from orchestration.worker import broker, pool
    pool.IDLE_TIMEOUT = broker.TEST_AFTER = 1
"""


def hurried(site):
    site.write("hurried.py", HURRIED)
    site.env["AGENDA_JOB_MODULES"] += ",hurried"
    return site


def count(site, status):
    rows = site.query("SELECT job_name FROM orchestration_execution WHERE status = %s", [status])
    return Counter(row["job_name"] for row in rows)


@pytest.mark.parametrize("storage", ["sqlite", "postgres"])
def test_runs_that_wait_hold_up_nobody_and_the_pool_grows_and_shrinks(make_site, request, storage):
    postgres = request.getfixturevalue("postgres") if storage == "postgres" else None
    site = hurried(make_site(postgres, AGENDA_PROCESSES=10, **DEFAULTS))
    with Remote(site) as scheduler, socket.create_server(("127.0.0.1", 0), backlog=100) as silent:
        worker = site.up().child("worker")
        scheduler.set_secret("TOKEN", "t0p-s3cret")
        secret = {"K": {"secret": "TOKEN"}}
        jobs = [
            {"name": "command", "command": "echo $K; exec sleep 600", "env": secret},
            {
                "name": "request",
                "http": {"url": f"http://127.0.0.1:{silent.getsockname()[1]}", "headers": secret},
            },
            {"name": "python", "python": "hold", "params": {"until": "released"}},
            {"name": "short", "command": "true"},
        ]
        scheduler.apply({"jobs": [{"overlap": "allow", **job} for job in jobs]})
        keys = [scheduler.run(name).id for name in ["python"] * 12 + ["command", "request"] * 40]
        wait_until(lambda: count(site, "RUNNING") == {"python": 10, "command": 40, "request": 40})
        assert scheduler.when(scheduler.run("short").id).status == "SUCCESS"
        assert (count(site, "PREPARING"), len(pool_of(worker))) == ({"python": 2}, 10)
        wait_until(lambda: scheduler.logs(keys[-2]) == "***\n")
        if postgres:
            others = (
                "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND application_name <> ''"
            )
            assert len(site.query(others)) <= 16

        site.write("released", "")
        for key in keys[12:]:
            scheduler.stop(key)
        wait_until(
            lambda: count(site, "INTERRUPTED").total() == 80 and count(site, "SUCCESS")["python"] == 12
        )
        wait_until(lambda: len(pool_of(worker)) == WARM)
    assert "ERROR" not in site.logs()


def test_celerys_option_sets_both_limits_and_commands_keep_the_limit_on_open_files(make_site):
    site = make_site(AGENDA_PROCESSES=2, **DEFAULTS)
    script = f"ulimit -S -n 200; exec {PROGRAMS / 'celery'} -A scheduler_project worker -c 300"
    with Remote(site) as scheduler:
        site.wait_for_worker(site.start("-c", script, program="/bin/sh"))
        assert [(one.concurrency, one.processes) for one in scheduler.executors()] == [(300, 2)]
        scheduler.apply(
            {"jobs": [{"name": "a", "command": "ulimit -S -n; exec sleep 600", "overlap": "allow"}]}
        )
        keys = [scheduler.run("a").id for _ in range(210)]
        wait_until(lambda: scheduler.logs(keys[-1]) == "200\n")
        assert count(site, "RUNNING") == {"a": 210}


def test_a_consumer_whose_connection_has_gone_deaf_reconnects(make_site, postgres):
    site = hurried(make_site(postgres, **WITH_JOBS))
    with Proxy(site.redis.port) as link:
        worker = site.wait_for_worker(site.start("worker", BROKER_URL=link.url_for(site.broker_url)))
        worker.wait_for_log("broker.consuming")
        link.silence_open_connections()
        worker.wait_for_log("broker.consuming", count=2)
    assert "wakes are sent, but none arrives" in worker.log
