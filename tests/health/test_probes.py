import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from health import probes
from health.checking import run_probes
from health.probes import Check, Probe, register_probe, registered_probes
from health.runner import THREADS_PER_KEY, Runner
from tests.support.waiting import wait_until

TIMEOUT = "no answer within 0.05 s"


def check_of(probe, scope=None):
    return run_probes([probe], scope)[probe.name].check


@pytest.mark.parametrize(
    ("names", "deadline"),
    [
        (["redis", "valkey", "tenant_manager", "upstream_erp"], 1),
        (["postgres", "rabbitmq", "s3", "other"], 2),
    ],
)
def test_the_deadline_follows_from_the_name(names, deadline):
    assert {Probe(name, print).deadline for name in names} == {deadline}


def test_a_deployment_registers_a_function_once(monkeypatch):
    monkeypatch.setattr(probes, "_registered", {})

    @register_probe("upstream_erp", tls=True)
    def erp():
        pass

    assert registered_probes() == [Probe("upstream_erp", erp, tls=True)]
    with pytest.raises(ValueError, match="already registered"):
        register_probe("upstream_erp")(lambda: None)
    with pytest.raises(ValueError, match="needs a name"):
        register_probe(erp)


def test_probes_run_in_parallel(patient):
    together = threading.Barrier(12, timeout=30)

    def meet():
        together.wait()

    outcomes = run_probes([Probe(f"p{number}", meet) for number in range(12)])
    assert [outcome.check.status for outcome in outcomes.values()] == ["up"] * 12


@pytest.mark.parametrize(
    ("run", "error"),
    [(lambda: False, "returned a bool"), (sys.exit, "SystemExit"), (lambda: Check("fine"), "not 'fine'")],
)
def test_a_misbehaving_probe_is_down(patient, run, error):
    check = check_of(Probe("odd", run))
    assert check.status == "down"
    assert error in check.error


def test_a_namesake_does_not_hide_a_failure(patient):
    both = [Probe("db", lambda: Check("down")), Probe("db", lambda: None)]
    assert run_probes(both)["db"].check.failing
    assert run_probes(both[::-1])["db"].check.failing


def test_a_frozen_probe_is_down_at_its_deadline_on_few_threads_and_recovers(hasty, thaw):
    threads = []

    def frozen():
        threads.append(threading.current_thread())
        thaw.wait()

    probe = Probe("frozen", frozen, tls=False)
    first = check_of(probe, thaw)
    assert (first.status, first.tls) == ("down", False)
    assert first.latency_ms >= 50
    assert {check_of(probe, thaw).error for _ in range(200)} == {TIMEOUT}
    wait_until(lambda: len(threads) >= THREADS_PER_KEY)
    assert len(threads) == THREADS_PER_KEY
    thaw.set()
    wait_until(lambda: check_of(probe, thaw).status == "up")


def test_a_crowd_is_answered_by_a_healthy_dependency_on_few_threads(thaw):
    runner, calls = Runner(), []

    def answer():
        calls.append(1)
        thaw.wait()
        return "up"

    with ThreadPoolExecutor(8) as pool:
        attempts = list(pool.map(lambda _: runner.start("db", answer, 30), range(100)))
    thaw.set()
    assert [attempt.result() for attempt in attempts] == ["up"] * 100
    assert len(calls) == THREADS_PER_KEY


def test_a_caller_beyond_the_capacity_waits_for_a_turn():
    runner = Runner(capacity=2)
    attempts = [runner.start(number, lambda number=number: number, 30) for number in range(50)]
    assert [attempt.result() for attempt in attempts] == list(range(50))


def test_a_forked_child_does_not_wait_for_its_parents_frozen_calls(thaw):
    runner = Runner()
    for _ in range(THREADS_PER_KEY):
        runner.start("db", thaw.wait, 0.01)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(runner.start("db", lambda: 42, 30).result())
    )
    child.start()
    child.join(30)
    assert child.exitcode == 42
