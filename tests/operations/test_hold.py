"""A hold and a pause on a real server, and the restore procedure of docs/deployment.md."""

import signal
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime

import pytest

from scheduler_project.config.loading import DATABASE_FILE
from tests.operations.rig import wait_for_metrics
from tests.support.remote import Remote
from tests.support.servers import postgres_programs
from tests.support.waiting import wait_until

NOTE = 'echo "$JOB_NAME $JOB_SCHEDULED_AT $JOB_ATTEMPT" >> ran.log'


def noting(name, then="true", **keys):
    return {"name": name, "command": f"{NOTE}; {then}", **keys}


def until_there_is(name):
    return f"until [ -e {name} ]; do sleep 0.1; done"


def starts(site):
    """What the jobs themselves wrote: a job, a slot and an attempt for each start."""
    path = site.folder / "ran.log"
    return [tuple(line.split()) for line in path.read_text().splitlines()] if path.exists() else []


def start_server(site):
    return site.wait_for_worker(site.start("up", "--no-web"))


def test_a_pause_and_a_hold_keep_work_waiting_and_a_timed_hold_ends_by_itself(sqlite_site):
    site = sqlite_site
    flaky = noting("flaky", f'{until_there_is("fail")}; [ "$JOB_ATTEMPT" = 2 ]')
    with Remote(site) as scheduler:
        scheduler.apply({"jobs": [flaky | {"retries": {"attempts": 2, "delay": 0}}, noting("plain")]})
        start_server(site)
        first = scheduler.when(scheduler.run("flaky").id, "RUNNING").id
        scheduler.pause("flaky")
        site.write("fail", "")
        wait_for_metrics(site, {"agenda_held_executions": 1, "agenda_waiting_executions": 0})

        scheduler.hold()
        by_hand = scheduler.run("plain")
        assert by_hand.reason == "Waiting: the company is on hold."
        wait_for_metrics(site, {"agenda_held_executions": 2, "agenda_companies_on_hold": 1})
        ends = site.json("hold", "on", "--for", "1s")["until"]
        started = scheduler.when(by_hand.id).started_at
        assert datetime.fromisoformat(started) >= datetime.fromisoformat(ends)

        assert [one.reason_code for one in scheduler.attempts(first)] == ["exit_code", "job_paused"]
        scheduler.resume("flaky")
        assert scheduler.wait(first, timeout=60).status == "SUCCESS"


@pytest.mark.parametrize("site", [pytest.param("sqlite", marks=pytest.mark.slow), "postgres"], indirect=True)
def test_a_restore_runs_nothing_again_that_ran_since_the_backup(site):
    gated = {"semaphores": ["erp"], "when_full": "wait"}
    fails_once = f'{until_there_is("fail")}; [ "$JOB_ATTEMPT" = 2 ]'
    jobs = [
        noting("tick", triggers=[{"every": "1s", "misfire": "run_all"}]),
        noting("retried", fails_once, retries={"attempts": 2, "delay": 0}, **gated),
        noting("running", until_there_is("finish"), rerun_if_lost=True, **gated),
        noting("waiting", **gated),
    ]
    with Remote(site) as scheduler:
        scheduler.apply({"jobs": jobs, "semaphores": {"erp": 1}})
        server = start_server(site)
        retried, running, waiting = (scheduler.run(job["name"]).id for job in jobs[1:])
        site.write("fail", "")
        scheduler.when(running, "RUNNING")
        back_up(site)
        before = len(starts(site))
        site.write("finish", "")
        assert {scheduler.wait(key, timeout=60).status for key in (retried, running, waiting)} == {"SUCCESS"}
        wait_until(lambda: Counter(job for job, _, _ in starts(site)[before:])["tick"] >= 2)
    server.signal(signal.SIGTERM)
    server.wait()
    stopped_at, done = datetime.now(UTC), starts(site)

    restore(site)
    site.cli("hold", "on", "--all-companies")
    with Remote(site) as scheduler:
        assert {one.job for one in scheduler.history(status="PREPARING")} >= {"retried", "waiting"}
        start_server(site)
        wait_until(lambda: not scheduler.history(status="RUNNING"), 90)
        wait_until(lambda: datetime.fromisoformat(scheduler.history("tick")[0].due_at) > stopped_at)
        assert starts(site) == done
        site.cli("hold", "off", "--all-companies", "--skip-until", stopped_at.isoformat())
        wait_until(lambda: len(starts(site)) >= len(done) + 3)
        assert {"retried", "running"} <= {one.job for one in scheduler.dead_letters()}

    # Only the slots that came due while it was down, and from the first of them on.
    since = [(job, datetime.fromisoformat(slot)) for job, slot, _ in starts(site)[len(done) :]]
    assert {job for job, _ in since} == {"tick"}
    assert 0 < (min(since)[1] - stopped_at).total_seconds() <= 1


def back_up(site):
    if site.postgres:
        _postgres_tool(site, "pg_dump", "--format", "custom", "--file", "agenda.dump", site.database_url)
        return
    with (
        closing(sqlite3.connect(site.home / DATABASE_FILE, timeout=60)) as live,
        closing(sqlite3.connect(site.folder / "agenda.backup")) as copy,
    ):
        live.backup(copy)


def restore(site):
    if site.postgres:
        site.postgres.drop_database(site.database_url)
        site.env["DATABASE_URL"] = site.database_url = site.postgres.new_database()
        _postgres_tool(site, "pg_restore", "--dbname", site.database_url, "agenda.dump")
        return
    for suffix in ("-wal", "-shm"):
        (site.home / f"{DATABASE_FILE}{suffix}").unlink(missing_ok=True)
    (site.folder / "agenda.backup").replace(site.home / DATABASE_FILE)


def _postgres_tool(site, name, *args):
    subprocess.run([postgres_programs() / name, *args], cwd=site.folder, check=True)
