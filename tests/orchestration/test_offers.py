"""Python runs that are started together, on a real pool. It needs no database."""

import errno
import json
import math
import os
import random
import signal
import threading
import time
import uuid
from pathlib import Path

import pytest
from celery import Celery
from django.db import connections

from executors.limits import Limits
from orchestration.running.launching import Inheritance
from orchestration.running.run import RUN_COLUMNS, Run
from orchestration.states import Reason
from orchestration.worker import messages, offers, pool
from orchestration.worker.fork_server import PoolSetup
from orchestration.worker.lease import Lease
from orchestration.worker.runners import Runners
from orchestration.worker.tickets import Tickets
from tests.support.waiting import wait_until
from triggers import handlers

PROCESSES = 8


def act(ctx, folder, does):
    with Path(folder, "starts").open("a") as starts:
        starts.write(f"{ctx.execution_id}\n")
    print(f"run {ctx.execution_id}")
    if does == "wait":
        wait_until(Path(folder, "go").exists, interval=0.01)
    elif does == "die":
        os._exit(1)
    elif does == "change its process":
        os.environ["LEFT_BEHIND"] = "1"
    elif does != "nothing":
        time.sleep(does)


class Rig:
    def __init__(self, folder):
        self.folder, self._ids = folder, iter(range(1, 10**6))
        lease = Lease.create(margin=1)
        lease.renew(math.inf)
        settings = messages.RunnerSettings(uuid.uuid4(), "server", 100, 1000, 1, (), ())
        setup = PoolSetup(Celery(set_as_current=False, fixups=[]), "server", lease, settings, ())
        self.pool = pool.Pool(setup, Inheritance(folder, {}, 1024), PROCESSES, 0)
        self.runners = Runners(self.pool, Limits(100, PROCESSES), lease, {})
        self._closed = False
        self._receiver = threading.Thread(target=self._receive)
        self._receiver.start()

    def _receive(self):
        while self.pool.runners or not self._closed:
            self.runners.receive()

    def fill(self):
        def is_full():
            with self.runners.lock:
                self.pool.grow(PROCESSES)
                return self.pool.idle == PROCESSES

        wait_until(is_full, interval=0.01)

    def start(self, *actions):
        self.fill()
        return self.start_in_the_pool_as_it_is(*actions)

    def start_in_the_pool_as_it_is(self, *actions):
        runs = [self._run(does) for does in actions]
        self.runners.start(runs, math.inf, meanwhile=lambda: None)
        by_id = {active.run.id: active for active in self.runners.active.values()}
        return [by_id[run.id] for run in runs]

    def _run(self, does):
        params = json.dumps({"folder": str(self.folder), "does": does})
        return Run(*[None] * RUN_COLUMNS)._replace(
            id=next(self._ids),
            kind="python",
            target="act",
            scheduled_text="2027-03-01 12:00",
            own_params_json=params,
        )

    def idle_for_too_long(self):
        with self.runners.lock:
            for runner in self.pool.runners:
                runner.heard_at -= 2 * pool.IDLE_TIMEOUT

    def idle_after_maintenance(self):
        with self.runners.lock:
            self.pool.maintain()
            return self.pool.idle

    def starts(self):
        return sorted(map(int, (self.folder / "starts").read_text().split()))

    def close(self):
        self._closed = True
        with self.runners.lock:
            self.pool.retire_all()
        self._receiver.join()
        self.pool._fork_server.close()
        self.pool._event_loop_process.wait()


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setitem(handlers.registered(), "act", handlers.Handler("act", act, None, None))
    monkeypatch.setattr(offers, "_CORES", 1)
    connections.close_all()  # Or the pool would inherit one that an earlier test has left open.
    rig = Rig(tmp_path)
    yield rig
    (tmp_path / "go").touch()
    rig.close()


@pytest.fixture
def patient(monkeypatch):
    """So that a loaded machine does not make a quick run count as slow."""
    monkeypatch.setattr(offers, "_QUICK", 30)
    monkeypatch.setattr(offers, "_LASTS", 30)


def await_successes(runs):
    wait_until(lambda: all(active.result for active in runs), interval=0.01)
    for active in runs:
        assert active.result.outcome.reason == Reason.COMPLETED
        assert [chunk.text for chunk in active.unstored.chunks] == [f"run {active.run.id}\n"]


def test_quick_runs_share_a_process_and_each_keeps_its_own_output(rig, patient):
    runs = rig.start(*["nothing"] * PROCESSES)
    await_successes(runs)
    assert len({active.runner for active in runs}) == 1
    assert len(set(rig.pool._idle)) == rig.pool.idle == PROCESSES


def test_no_process_idles_out_between_the_claim_that_counts_it_and_the_start(rig):
    rig.fill()
    room = rig.runners.reserve_room()
    rig.idle_for_too_long()
    rig.idle_after_maintenance()
    await_successes(rig.start_in_the_pool_as_it_is(*["nothing"] * room.pool))


def test_processes_idle_out_only_if_no_run_was_claimed_for_them(rig, patient):
    rig.fill()
    with rig.runners.lock:
        rig.runners.reserve_room()
        rig.idle_for_too_long()
        runs = rig.start_in_the_pool_as_it_is(*["nothing"] * 6)
    await_successes(runs)
    assert rig.idle_after_maintenance() == 6


def test_a_pool_that_is_out_of_files_fails_no_claim_and_grows_later(rig, monkeypatch, caplog):
    def out_of_files():
        raise OSError(errno.EMFILE, "Too many open files")

    rig.fill()
    rig.idle_for_too_long()
    assert rig.idle_after_maintenance() < PROCESSES
    wait_until(rig.pool.possible_growth)
    with rig.runners.lock, monkeypatch.context() as patch:
        patch.setattr(Tickets, "create", out_of_files)
        rig.pool.grow(PROCESSES)
    assert "pool.cannot_grow" in caplog.text
    rig.fill()
    assert rig.pool.idle == PROCESSES


def test_a_run_that_waits_holds_up_none_of_the_others(rig):
    runs = rig.start("nothing", "wait", "nothing", "wait", *["nothing"] * 4)
    waiting = [runs[1], runs[3]]
    await_successes([active for active in runs if active not in waiting])
    wait_until(lambda: len(rig.starts()) == len(runs) and rig.pool.idle == PROCESSES - 2)
    assert {active.runner for active in waiting}.isdisjoint(rig.pool._idle)
    (rig.folder / "go").touch()
    await_successes(waiting)


@pytest.mark.parametrize("does", ["die", "change its process"])
def test_the_runs_after_a_process_s_last_go_to_others(rig, patient, does):
    first, last, *later = rig.start("nothing", does, *["nothing"] * 4)
    await_successes([first, *later])
    assert first.runner is last.runner not in {active.runner for active in later}
    assert (last.stopping and last.stopping.outcome.reason) == (
        Reason.PROCESS_DIED if does == "die" else None
    )
    assert rig.starts() == [1, 2, 3, 4, 5, 6]


def test_a_frozen_process_keeps_one_run_and_takes_no_other_when_it_thaws(rig):
    rig.fill()
    frozen = rig.pool._idle[-1]
    frozen.signal(signal.SIGSTOP)
    try:
        wait_until(lambda: frozen.process.status() == "stopped")
        first, *others = rig.start(*["nothing"] * PROCESSES)
        await_successes(others)
    finally:
        frozen.signal(signal.SIGCONT)
    await_successes([first])
    rig.fill()
    assert rig.starts() == list(range(1, PROCESSES + 1))


def test_each_run_starts_once_whenever_its_offer_is_withdrawn(rig, monkeypatch):
    chance, count = random.Random(7), 0
    for _ in range(60):
        monkeypatch.setattr(offers, "_CORES", chance.randint(1, 2))
        monkeypatch.setattr(offers, "_LASTS", chance.uniform(0, 0.003))
        runs = rig.start(*chance.choices(["nothing", 0.0003, 0.001], k=chance.randint(4, PROCESSES)))
        with rig.runners.lock:
            busy = [active.runner for active in runs if not active.released]
        assert len(busy) == len(set(busy))
        await_successes(runs)
        count += len(runs)
    assert rig.starts() == list(range(1, count + 1))
