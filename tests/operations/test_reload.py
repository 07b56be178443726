"""`agenda reload` and SIGHUP, on real processes."""

import os
import signal
import sysconfig
import uuid
import venv
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Event

import httpx
import psutil
import pytest

from scheduler_project.processes.supervisor import SupervisorSettings
from tests.operations.rig import both_ports, wait_for_metrics
from tests.support.janitor import is_alive
from tests.support.ports import free_port
from tests.support.remote import Remote
from tests.support.waiting import wait_until

SETTINGS = {
    "AGENDA_JOB_MODULES": "shop",
    "AGENDA_CONCURRENCY": None,
    "AGENDA_STOP_GRACE": 1,
    "AGENDA_DRAIN_GRACE": 1,
    "PYTHONDONTWRITEBYTECODE": 1,
}
SHOP = """
import time
from pathlib import Path
from scheduler_project import job

@job("version")
def version(ctx):
    print("version {version}")

@job("hold")
def hold(ctx, until):
    while not Path(until).exists():
        time.sleep(0.05)
    version(ctx)
"""


def deploy(site, version, folder="."):
    site.write(f"{folder}/shop.py", SHOP.format(version=version))


def waiting_for(name, **keys):
    return {"name": name, "command": f"until [ -e {name} ]; do sleep 0.05; done; echo done", **keys}


def start(scheduler, name):
    return scheduler.when(scheduler.run(name).id, "RUNNING").id


def output_of(scheduler, execution_id):
    assert scheduler.when(execution_id).status == "SUCCESS"
    return scheduler.output(execution_id).text.strip()


def version_in_use(scheduler):
    scheduler.apply({"jobs": [{"name": "version", "python": "version"}]})
    return output_of(scheduler, scheduler.run("version").id)


def workers(up):
    return [one for one in psutil.Process(up.pid).children() if is_alive(one) and "worker" in one.cmdline()]


@contextmanager
def steady_requests(site):
    """On new connections and on kept ones. Each must be answered with 200."""
    done = Event()

    def ask(url, headers):
        with httpx.Client(timeout=60, trust_env=False, verify=False, headers=headers) as client:
            statuses = set()
            while not done.wait(0.1):
                statuses.add(client.get(url).status_code)
        return statuses

    urls = [f"http://127.0.0.1:{port}/health" for port in both_ports(site)]
    with ThreadPoolExecutor(4) as pool:
        asking = [pool.submit(ask, url, headers) for url in urls for headers in ({}, {"Connection": "close"})]
        try:
            yield
        finally:
            done.set()
        assert [one.result() for one in asking] == [{200}] * 4


def test_new_work_gets_the_new_code_while_the_old_worker_finishes_its_runs(site):
    site.env |= {name: str(value) for name, value in SETTINGS.items()} | {"AGENDA_CONCURRENCY": "20"}
    deploy(site, 1)
    with Remote(site) as scheduler:
        up = site.up()
        jobs = [
            {"name": "long", "python": "hold", "params": {"until": "long"}, "semaphores": ["erp"]},
            {"name": "next-in-line", "python": "version", "semaphores": ["erp"], "when_full": "wait"},
            waiting_for("stopped", overlap="forbid"),
            waiting_for("second"),
            {"name": "daemon", "command": "(while :; do echo tick; sleep 0.1; done) & echo $! > daemon"},
        ]
        scheduler.apply({"semaphores": {"erp": 1}, "jobs": jobs})
        long, stopped = start(scheduler, "long"), start(scheduler, "stopped")
        scheduler.when(scheduler.run("daemon").id)
        daemon = psutil.Process(int((site.folder / "daemon").read_text()))

        with steady_requests(site):
            deploy(site, 2)
            site.cli("reload")
            assert version_in_use(scheduler) == "version 2"
            second = start(scheduler, "second")
            deploy(site, 3)
            up.signal(signal.SIGHUP)
            up.wait_for_log("supervisor.reloaded", timeout=180, count=2)
        assert len(workers(up)) == 3

        in_line = scheduler.run("next-in-line").id
        assert scheduler.when(scheduler.run("stopped").id).status == "PARALLEL_ABORTED"
        scheduler.stop(stopped)
        assert scheduler.when(stopped).status == "INTERRUPTED"
        assert scheduler.execution(in_line).status == "PREPARING"
        site.write("long", "")
        site.write("second", "")
        outputs = [output_of(scheduler, one) for one in (long, second, in_line)]
        assert outputs == ["version 1", "done", "version 3"]

        up.wait_for_log("role.ended role=worker", count=2)
        wait_for_metrics(site, {'agenda_executions_total{status="SUCCESS"}': 3})
        assert [one.status for one in scheduler.executors()] == ["ONLINE"]
        assert is_alive(daemon)
        daemon.kill()
    assert [line for line in up.log.splitlines() if "ERROR" in line or "Traceback" in line] == []


def test_an_outage_of_the_broker_in_use_holds_up_no_reload(postgres_site):
    site = postgres_site
    site.wait_for_worker(site.start("up", "--no-web"))
    site.redis.stop()
    assert site.cli("reload").stdout.startswith("Reloaded.")


def test_the_supervisor_takes_its_settings_from_earlier_and_later_code():
    earlier = dict.fromkeys(("url", "log_level", "log_format", "home", "executor_uuid"), "-")
    earlier |= {"longest_stop": 9, "stop_grace": 3}
    assert SupervisorSettings.of(earlier) == SupervisorSettings.of(earlier | {"yet_to_come": 1})


def test_a_reload_that_fails_says_why_and_changes_nothing(make_site):
    site = make_site(**SETTINGS | {"AGENDA_EXECUTOR_UUID": None, "HEALTH_PORT": None})
    good = f"[scheduler]\nhealth_port = {site.health_port}\n"
    site.write("config.ini", good)
    deploy(site, 1)
    assert "No `agenda up` is running" in site.cli("reload", check=False).stderr
    up = site.up()
    before = workers(up)

    def failure(name, text):
        site.write(name, text)
        done = site.cli("reload", check=False)
        site.write("config.ini", good)
        assert done.returncode == 1
        return done.stderr

    assert "ping_interval" in failure("config.ini", f"{good}ping_interval = soon")
    assert "cannot change executor_uuid" in failure("config.ini", f"{good}executor_uuid = {uuid.uuid4()}")
    not_a_redis = f"{good}broker_url = redis://:its-password@127.0.0.1:{site.port}/0"
    refusal = failure("config.ini", not_a_redis)
    assert ("The new broker_url does not work" in refusal, "its-password" in refusal) == (True, False)
    assert "a_missing_library" in failure("shop.py", "import a_missing_library")
    only_in_a_worker = "import os, sys\nif 'worker' in sys.argv: os._exit(3)"
    assert "worker process ended with status 3" in failure("shop.py", only_in_a_worker)
    deploy(site, 2)
    # Only a role that builds its probes finds this fault.
    assert "The probe sqlite has the name" in failure("config.ini", f"{good}[probes]\nsqlite = {site.url}")

    with Remote(site) as scheduler:
        assert (workers(up), version_in_use(scheduler)) == (before, "version 1")
    old_port, site.health_port = site.health_port, free_port()
    site.write("config.ini", f"[scheduler]\nhealth_port = {site.health_port}\n")
    site.cli("reload")
    assert [site.status("/health", port) for port in (old_port, site.health_port)] == [None, 200]


@pytest.mark.slow
def test_the_limit_counts_all_boots_and_each_boots_runs_end_with_it_alone(make_site):
    site = make_site(**SETTINGS | {"AGENDA_CONCURRENCY": 2})
    deploy(site, 1)
    with Remote(site) as scheduler:
        up = site.up()
        scheduler.apply({"jobs": [waiting_for(name, overlap="allow") for name in "abc"]})
        a, [first] = start(scheduler, "a"), workers(up)
        first.suspend()  # It learns of the reload only after its successor has registered.
        site.cli("reload")
        first.resume()
        up.wait_for_log("worker.finishing")
        b, c = start(scheduler, "b"), scheduler.run("c").id
        site.cli("reload")
        assert [scheduler.execution(one).status for one in (a, b, c)] == ["RUNNING", "RUNNING", "PREPARING"]

        first.kill()
        assert scheduler.when(a).reason_code == "executor_restarted"
        scheduler.when(c, "RUNNING")
        max(workers(up), key=psutil.Process.create_time).kill()
        assert scheduler.when(c).reason_code == "executor_restarted"
        assert scheduler.execution(b).status == "RUNNING"

        assert up.stop() == 0
        assert scheduler.execution(b).reason_code == "shutdown"
    wait_until(lambda: not up.tree())
    assert list(site.home.glob("*.sock")) == []


def make_release(site, version):
    """A virtual environment with its own `shop` module, which borrows every other package."""
    folder = site.folder / f"release-{version}"
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    borrowed = f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})"
    (packages / "borrowed.pth").write_text(borrowed)
    deploy(site, version, packages)
    script = site.program.read_text().partition("\n")[2]
    site.write(folder / "bin/agenda", f"#!{folder}/bin/python\n{script}").chmod(0o755)
    return folder


@pytest.mark.slow
def test_a_reload_follows_a_link_to_a_new_virtual_environment(make_site):
    site = make_site(**SETTINGS)
    first, second, current = make_release(site, 1), make_release(site, 2), site.folder / "current"
    current.symlink_to(first)
    site.program = current / "bin/agenda"
    up = site.wait_for_worker(site.start("up", "--no-web"))

    def turn_to(release):
        current.unlink()
        current.symlink_to(release)

    turn_to(site.folder / "missing")
    up.signal(signal.SIGHUP)
    up.wait_for_log("supervisor.reload_failed")
    turn_to(second)
    site.cli("reload")

    site.apply("jobs: [{name: version, python: version}]")
    assert "version 2" in site.cli("run", "version", "--wait").stdout


def test_in_a_terminal_sighup_still_drains(make_site):
    site = make_site()
    ours, theirs = os.openpty()
    # The first terminal that a session's leader opens becomes its own. The tests may be run under nohup.
    script = f"exec 3<> {os.ttyname(theirs)}; exec env --default-signal=HUP {site.program} up --no-web"
    up = site.wait_for_worker(site.start("-c", script, program="/bin/sh"))

    up.signal(signal.SIGHUP)

    assert up.wait() == 0
    assert "supervisor.draining" in up.log
    os.close(ours)
    os.close(theirs)


@pytest.mark.slow
def test_no_slot_is_lost_and_a_timeout_holds_through_reloads_that_pile_up(postgres, make_site):
    site = make_site(postgres, **SETTINGS, AGENDA_HA_ENABLED="true", AGENDA_OFFLINE_AFTER=8)
    deploy(site, 1)
    with Remote(site) as scheduler:
        up = site.up()
        tick = {"name": "tick", "python": "version", "overlap": "allow", "triggers": [{"every": "1s"}]}
        scheduler.apply({"jobs": [tick, waiting_for("stuck", timeout="30s", overlap="forbid")]})
        stuck = start(scheduler, "stuck")

        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda _: site.cli("reload"), range(4)))

        assert scheduler.when(stuck).reason_code == "timeout"
    ticks = site.query(
        "SELECT status, scheduled_at FROM orchestration_execution WHERE job_name = 'tick' ORDER BY 2"
    )[:-2]
    assert {row["status"] for row in ticks} == {"SUCCESS"}
    assert (ticks[-1]["scheduled_at"] - ticks[0]["scheduled_at"]).total_seconds() == len(ticks) - 1
    assert up.log.count("supervisor.reloaded") >= 2
