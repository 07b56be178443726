"""A log that nobody reads and a full `home` cost no run, and an executor that starts nothing says so."""

import errno
import json
import re
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from scheduler_project.processes.log_relay import MOST_HELD_BYTES
from tests.cluster.chaos import faults
from tests.cluster.evidence import EACH_SECOND, UNTIL_RELEASED, function
from tests.cluster.rig import QUICK
from tests.support.processes import Process
from tests.support.waiting import wait_until

JOBS = """
    import logging, subprocess, sys
    from prometheus_client import Counter
    from scheduler_project import job

    # As a project's own LOGGING might.
    logging.getLogger("orchestration").addHandler(logging.StreamHandler(sys.__stderr__))

    @job("noisy")
    def noisy(ctx):
        subprocess.run(["seq", "100000"], check=True)

    @job("counting")
    def counting(ctx):
        counter = Counter(f"things_{ctx.execution_id}", "", ["number"])
        for number in range(3000):
            counter.labels(number).inc()
"""
WRITER = """
import os, sys, time
from scheduler_project.processes.log_relay import relay_output
relay_output()
while not os.path.exists("go"):
    time.sleep(0.02)
for number in range(int(sys.argv[2])):
    os.write(2, (sys.argv[1] % (number, "x" * 1000) + "\\n").encode())
open("written", "w").close()
while not os.path.exists("end"):
    time.sleep(0.02)
os.write(2, b"last words\\n")
os.kill(os.getpid(), 9)
"""


def ended(site, job):
    sql = "SELECT status FROM orchestration_execution WHERE job_name = %s AND finished_at IS NOT NULL"
    return [row["status"] for row in site.query(f"{sql} ORDER BY id", [job])]


def executor_check(server):
    answer = server.site.get("/readyz", server.site.health_port)
    return answer.status_code == 503 and answer.json()["checks"].get("executor")


def test_with_nobody_reading_the_log_jobs_start_time_out_and_a_dead_role_is_replaced(postgres_site):
    site = postgres_site
    site.write("jobs.py", JOBS)
    site.apply("""
        jobs:
          - {name: noisy, python: noisy, triggers: [{every: 1s}]}
          - {name: endless, command: sleep 600, timeout: 1s, triggers: [{every: 1s}]}
    """)
    up = site.wait_for_worker(site.start("up", "--no-web", piped=True, AGENDA_JOB_MODULES="jobs"))
    up.log_pipe.stall()
    (beat := up.child("beat")).kill()
    wait_until(lambda: up.child("beat") not in (None, beat))
    noisy, endless = len(ended(site, "noisy")), len(ended(site, "endless"))
    wait_until(lambda: ended(site, "noisy")[noisy:].count("SUCCESS") >= 2)
    wait_until(lambda: ended(site, "endless")[endless:].count("INTERRUPTED") >= 2)
    assert "role.died" not in up.log
    assert sum(any("log_relay" in word for word in each.cmdline()) for each in up.tree()) == 1

    up.log_pipe.resume()
    up.wait_for_log("role.died")
    assert up.stop() == 0
    wait_until(lambda: "supervisor.stopped" in up.log and not up.tree())


@pytest.mark.parametrize("line", ["line %d %s", '{"time": "", "number": %d, "text": "%s"}'])
def test_lines_beyond_what_is_held_are_dropped_whole_and_counted(tmp_path, line):
    total = 2 * MOST_HELD_BYTES // 1000
    command = [sys.executable, "-c", WRITER, line, total]
    with closing(Process(command, tmp_path / "log", piped=True, cwd=tmp_path)) as writer:
        writer.log_pipe.stall()
        (tmp_path / "go").touch()
        writer.wait_until((tmp_path / "written").exists)
        writer.log_pipe.resume()
        writer.wait_for_log("log.dropped")
        (tmp_path / "end").touch()
        wait_until(lambda: writer.log.endswith("last words\n"))
    lines = [each for each in writer.log.splitlines()[:-1] if each]
    [notice] = [each for each in lines if "log.dropped" in each]
    dropped = json.loads(notice)["lines"] if line[0] == "{" else int(notice.split("lines=")[1].split()[0])
    kept = lines[: lines.index(notice)]
    assert kept == [line % (number, "x" * 1000) for number in range(len(kept))]
    assert dropped > 0
    assert len(lines) - 1 + dropped == total


def start_and_fill_its_home(site, command):
    """Gives the process, which has a small disk of its own, and the file that fills that."""
    unshare = shutil.which("unshare")
    if not unshare or subprocess.run([unshare, "-rm", "true"]).returncode:
        pytest.skip("a small disk of its own needs user namespaces")
    script = f'mount -t tmpfs -o size=4m tmpfs "$AGENDA_HOME" && exec "$0" {command}'
    process = site.start("-rm", "sh", "-c", script, site.program, program=unshare, AGENDA_JOB_MODULES="jobs")
    site.wait_for_worker(process)
    filler = Path(f"/proc/{process.pid}/root{site.home}/filler")
    with pytest.raises(OSError, match=f"Errno {errno.ENOSPC}"):
        filler.write_bytes(bytes(5_000_000))
    return process, filler


@pytest.mark.slow
def test_with_a_full_home_a_reload_fails_before_the_old_worker_gives_way(postgres_site):
    site = postgres_site
    site.write("jobs.py", JOBS)
    site.apply("jobs: [{name: plain, command: echo}]")
    up, filler = start_and_fill_its_home(site, "up --no-web")

    up.signal(signal.SIGHUP)

    up.wait_for_log("supervisor.reload_failed", timeout=180)
    assert re.search("reload_failed .*No space left on device.*The running code goes on", up.log)
    site.cli("run", "plain", "--wait")
    filler.unlink()
    up.signal(signal.SIGHUP)
    up.wait_for_log("supervisor.reloaded", timeout=180)


def test_a_full_home_costs_no_run_and_metrics_catch_up(postgres_site):
    site = postgres_site
    site.write("jobs.py", JOBS)
    site.apply("""
        jobs:
          - {name: counting, python: counting, triggers: [{every: 1s}]}
          - {name: failing, command: exit 3, triggers: [{every: 1s}]}
    """)
    worker, filler = start_and_fill_its_home(site, "worker")

    site.start("beat")
    worker.wait_until(lambda: len(ended(site, "counting")) >= 2 and len(ended(site, "failing")) >= 2)
    assert {*ended(site, "counting")} - {"PARALLEL_ABORTED"} == {"SUCCESS"}
    assert {*ended(site, "failing")} - {"PARALLEL_ABORTED"} == {"FAIL"}
    assert site.status("/readyz", site.health_port) == 200
    assert "things_" not in (metrics := site.get("/metrics", site.health_port).text)
    assert 'agenda_executions_total{status="FAIL"} 0.0' not in metrics

    filler.unlink()
    first = site.query("SELECT MIN(id) AS id FROM orchestration_execution WHERE job_name = 'counting'")[0]
    wait_until(
        lambda: f"things_{first['id']}_total" in site.get("/metrics", site.health_port).text, interval=1
    )


def test_an_executor_that_starts_nothing_fails_readyz_and_attracts_no_work(make_cluster):
    cluster = make_cluster(1, links=False, AGENDA_CONCURRENCY=8, **QUICK)
    [server] = cluster.servers
    cluster.site.write("hasty.py", "from orchestration.worker import pool\npool.GROWTH_TIMEOUT = 1")
    server.start(AGENDA_JOB_MODULES="tests.cluster.jobs,hasty").wait_until_ready()
    cluster.apply(function("holding", UNTIL_RELEASED, overlap="allow", triggers=EACH_SECOND))

    with faults.freeze_process("fork server", cluster, server):
        assert "Python jobs" in wait_until(lambda: executor_check(server))["reason"]
        wait_until(lambda: not cluster.available())
    wait_until(lambda: server.is_ready() and cluster.available())

    cluster.evidence.release("holding")
    with cluster.connect() as connection:
        connection.execute("LOCK TABLE orchestration_execution")
        assert "dispatcher" in wait_until(lambda: executor_check(server))["reason"]
        wait_until(lambda: not cluster.available())
    wait_until(lambda: server.is_ready() and cluster.available())
