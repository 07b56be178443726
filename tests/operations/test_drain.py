"""Signals to real processes. The web server alone is in tests/scheduler_project/test_web.py."""

import os
import signal
import time
from collections import Counter
from datetime import timedelta
from itertools import pairwise

import pytest

from scheduler_project.processes.stop_signals import COPIES_WITHIN
from tests.operations.rig import DRAINING, WITH_JOBS, both_ports, holding, metrics, wait_for_checks
from tests.support.remote import Remote
from tests.support.waiting import wait_until

FOR_EVER = 3600


def start_holding(scheduler, *names, **keys):
    scheduler.apply({"jobs": [holding(name, **keys) for name in names]})
    return [scheduler.when(scheduler.run(name).id, "RUNNING").id for name in names]


def ending_of(scheduler, execution_id):
    view = scheduler.when(execution_id)
    return view.status, view.reason_code


def assert_draining(site, port):
    answer = wait_for_checks(site, "/readyz", port, draining="down")
    assert (answer.status_code, answer.json()["checks"]) == (503, DRAINING)
    assert site.status("/health", port) == 200
    assert metrics(site, port)['readyz_check_status{dep="draining",status="down"}'] >= 1


def test_ctrl_c_drains_all_of_agenda_up_and_a_second_one_stops_it_at_once(make_site):
    site = make_site(READYZ_DRAIN_DELAY_SEC=FOR_EVER, AGENDA_DRAIN_GRACE=FOR_EVER, **WITH_JOBS)
    with Remote(site) as scheduler:
        process = site.up()
        finishes, stays = start_holding(scheduler, "finishes", "stays")
        os.killpg(process.pid, signal.SIGINT)  # As a terminal does.
        for port in both_ports(site):
            assert_draining(site, port)
        assert "Press Ctrl-C again" in process.log
        assert site.status("/admin/login/") == 200
        site.write("finishes", "")
        assert ending_of(scheduler, finishes) == ("SUCCESS", "completed")
        not_taken = scheduler.run("finishes").id

        assert process.stop_at_once(signal.SIGINT) == 0
        assert ending_of(scheduler, stays) == ("INTERRUPTED", "shutdown")
        assert scheduler.execution(not_taken).status == "PREPARING"
    wait_until(lambda: not process.tree())
    assert "Traceback" not in process.log


@pytest.mark.parametrize(
    "number", [signal.SIGTERM, pytest.param(signal.SIGINT, marks=pytest.mark.slow)], ids=["TERM", "INT"]
)
def test_a_worker_interrupts_what_outlasts_the_grace_and_beat_just_stops(make_site, number):
    site = make_site(AGENDA_DRAIN_GRACE=1, **WITH_JOBS)
    with Remote(site) as scheduler:
        beat, worker = site.start("beat"), site.start("worker")
        site.wait_for_worker(worker)
        beat.wait_for_log("beat.started")
        [stays] = start_holding(scheduler, "stays")
        for process in (beat, worker):
            process.signal(number)
        assert (beat.wait(), worker.wait()) == (0, 0)
        assert ending_of(scheduler, stays) == ("INTERRUPTED", "shutdown")
    assert "Traceback" not in site.logs()


@pytest.mark.parametrize(
    "number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)], ids=["INT", "TERM"]
)
def test_an_idle_worker_answers_for_the_whole_delay_unless_it_is_signalled_again(make_site, number):
    site = make_site(READYZ_DRAIN_DELAY_SEC=FOR_EVER)
    worker = site.wait_for_worker(site.start("worker"))
    os.killpg(worker.pid, number)
    wait_until(lambda: metrics(site).get('agenda_executors{state="DRAINING"}'))
    assert_draining(site, site.health_port)
    assert "Press Ctrl-C again" in worker.log
    assert worker.stop_at_once(number) == 0
    assert site.status("/health", site.health_port) is None


@pytest.mark.parametrize("command", ["up", "worker", "web"])
def test_a_signal_that_a_wrapper_passes_on_too_is_no_second_request(make_site, command):
    site = make_site(READYZ_DRAIN_DELAY_SEC=FOR_EVER)
    port = site.port if command == "web" else site.health_port
    process = site.start(command)
    (site.wait_for_web if command == "web" else site.wait_for_worker)(process)
    process.signal_with_a_copy()
    process.wait_for_log("Ctrl-C again")
    assert_draining(site, port)
    assert process.running
    assert "at_once" not in process.log
    assert process.stop_at_once(signal.SIGTERM) == 0


def test_a_role_that_was_too_slow_to_tell_two_signals_apart_still_stops_at_once(make_site):
    site = make_site(READYZ_DRAIN_DELAY_SEC=FOR_EVER)
    process = site.wait_for_worker(site.start("up", "--no-web"))
    worker = process.child("worker")
    worker.suspend()
    process.signal(signal.SIGTERM)
    process.wait_for_log("supervisor.draining")
    wait_until(lambda: not process.child("beat"))  # So the worker has been sent its first signal too.
    time.sleep(COPIES_WITHIN)
    process.signal(signal.SIGTERM)
    process.wait_for_log("supervisor.stopping_at_once")
    worker.resume()
    assert process.wait() == 0
    assert "role.killed" not in process.log


@pytest.mark.slow
def test_a_rolling_restart_of_three_servers_under_load_loses_and_doubles_nothing(make_site, postgres):
    site = make_site(postgres, AGENDA_DRAIN_GRACE=FOR_EVER, AGENDA_MISFIRE_GRACE=FOR_EVER, **WITH_JOBS)
    servers = [site.server(f"server-{letter}") for letter in "abc"]
    processes = {server.name: server.start("up", "--no-web") for server in servers}
    for server in servers:
        server.wait_for_worker(processes[server.name], 180)
    load = [
        {
            "name": f"load-{number}",
            "command": 'echo "$JOB_NAME $JOB_SCHEDULED_AT" >> started; sleep 0.05',
            "overlap": "allow",
            "tags": tags,
            "triggers": [{"every": 1, "misfire": "run_all"}],
        }
        for number, tags in enumerate([[], [], ["A", "B"], ["B", "C"], ["C"], ["A"]])
    ]
    with Remote(site) as scheduler:
        scheduler.apply({"tags": {s.name[-1].upper(): s.name for s in servers}, "jobs": load})
        primary = next(executor.name for executor in scheduler.executors() if executor.primary_of)
        # Both of the primary's processes are taken, so the load queues up behind them.
        held = start_holding(scheduler, "first", "second")
        wait_until(lambda: [r for r in scheduler.history("load-0") if r.status == "PREPARING"])
        waiting = scheduler.run("load-0")
        assert waiting.executor == primary

        for server in sorted(servers, key=lambda server: server.name != primary):
            processes[server.name].signal(signal.SIGTERM)
            if server.name == primary:
                moved = scheduler.when(waiting.id)
                assert (moved.status, moved.executor != primary) == ("SUCCESS", True)
                assert [e.primary_of for e in scheduler.executors() if e.name == primary] == [[]]
                for counter in ("agenda_failovers_total", "agenda_rerouted_executions_total"):
                    assert sum(metrics(each)[counter] for each in servers) >= 1
                site.write("first", "")
                site.write("second", "")
                assert [scheduler.when(key).status for key in held] == ["SUCCESS", "SUCCESS"]
            assert processes[server.name].wait() == 0
            server.wait_for_worker(server.start("up", "--no-web"), 180)

        [ended] = site.query("SELECT now()")
        behind = "SELECT 1 FROM triggers_trigger WHERE next_fire_at <= %s"
        wait_until(lambda: not site.query(behind, [ended["now"]]))
        slots = """SELECT job_name, scheduled_at, status FROM orchestration_execution
                   WHERE trigger_id IS NOT NULL AND scheduled_at <= %s ORDER BY scheduled_at"""
        wait_until(
            lambda: not {r["status"] for r in site.query(slots, [ended["now"]])} & {"PREPARING", "RUNNING"}
        )

    rows = site.query(slots, [ended["now"]])
    assert {row["status"] for row in rows} == {"SUCCESS"}
    started = Counter((site.folder / "started").read_text().splitlines())
    assert set(started.values()) == {1}
    assert started.keys() >= {f"{row['job_name']} {row['scheduled_at'].isoformat()}" for row in rows}
    for job in load:
        times = [row["scheduled_at"] for row in rows if row["job_name"] == job["name"]]
        assert {later - earlier for earlier, later in pairwise(times)} == {timedelta(seconds=1)}
        assert ended["now"] - times[-1] < timedelta(seconds=1)
