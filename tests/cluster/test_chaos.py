"""A short chaos run, and the proof that its checker can fail. `make chaos` is the long run."""

from collections import Counter
from datetime import UTC, datetime
from itertools import pairwise, product

import pytest

from tests.cluster.chaos import faults
from tests.cluster.chaos.checker import check, with_steps
from tests.cluster.chaos.storm import Storm
from tests.cluster.chaos.trial import conclude, record_of, working_cluster
from tests.cluster.chaos.workload import COMPANIES, due_every
from tests.cluster.conftest import show_logs_of
from tests.cluster.evidence import EACH_SECOND, UNTIL_RELEASED, command, function, task
from tests.cluster.evidence import request as http_job
from tests.support.waiting import wait_until


def broken_rules(cluster, jobs, **options):
    return {violation.rule for violation in conclude(cluster, jobs, **options)[1]}


def were_alive_together(traces):
    spans = sorted((trace.lines[0], trace.lines[-1]) for trace in traces if trace.lines)
    return any(later[0] < earlier[1] for earlier, later in pairwise(spans))


@pytest.mark.timeout(900)
def test_a_short_storm_breaks_no_promise(request):
    jobs = due_every(2)
    wanted = {
        name for name, job in with_steps({job["name"]: job for job in jobs}).items() if "steps" not in job
    }
    wanted -= {"serial/rescue", "no-handler"}
    with working_cluster(jobs=jobs) as cluster:
        storm = Storm(show_logs_of(cluster, request), seed=7, count=15, say=print)
        storm.blow()
        for job in jobs:
            cluster.evidence.release(job["name"])
        wait_until(lambda: {trace.job for trace in cluster.evidence.traces()} >= wanted, 300, interval=0.5)
        assert not conclude(cluster, jobs)[1], cluster.site.logs()
    assert not storm.gave_up


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_promotions_of_postgres_break_no_promise(request):
    jobs = due_every(2)
    with working_cluster(jobs=jobs) as cluster:
        show_logs_of(cluster, request)
        for _ in range(2):
            with faults.promote_a_standby(cluster, cluster.postgres):
                wait_until(lambda: not any(server.is_ready() for server in cluster.servers))
            cluster.next_success("allow")
        assert not conclude(cluster, jobs)[1], cluster.site.logs()
        assert all(server.process.running for server in cluster.servers)


def test_the_checker_fails_without_the_gates():
    alone = [kind(kind.__name__, 3, triggers=EACH_SECOND) for kind in (function, task, command, http_job)]
    jobs = [*alone, function("holder", 3, overlap="allow", semaphores=["turn"], triggers=EACH_SECOND)]
    jobs += [
        command(
            f"{slug}-across", 5, company=slug, overlap="allow", semaphores=["across"], triggers=EACH_SECOND
        )
        for slug in ("default", "branch")
    ]
    with working_cluster(["overlap", "semaphores"], jobs, size=1) as cluster:
        wait_until(lambda: len(cluster.evidence.traces("branch-across")) > COMPANIES["branch"])
        for job in jobs:
            wait_until(lambda name=job["name"]: were_alive_together(cluster.evidence.traces(name)))
        _, violations = conclude(cluster, jobs)
    assert {(rule, detail.split()[0]) for rule, detail in violations} == {
        ("semaphore", "turn"),
        ("semaphore", "across"),
        ("concurrency", "branch"),
        *(("overlap", job["name"]) for job in alone),
    }


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_checker_fails_without_holds_waits_and_tickets():
    often = {"overlap": "allow", "triggers": [{"every": "2s"}]}
    gated = [
        command("on-hold", company="branch", **often),
        command("no-file", wait_for={"file": "flag"}, **often),
        command("unapproved", wait_for={"approval": "operator"}, **often),
    ]
    jobs = [*gated, *(function(f"quick-{number}", **often) for number in range(5))]
    with working_cluster(["holds", "waits", "tickets"], jobs, size=1) as cluster:
        evidence = cluster.evidence

        def mark(*events):
            for event, gate in product(events, ("hold:branch", "file:flag")):
                evidence.mark(event, gate)

        def has_started_since(moment, job):
            return any(trace.slot > moment for trace in evidence.traces(job["name"]))

        cluster.site.cli("hold", "on", "--company", "branch")
        mark("shutting", "shut")
        shut = datetime.now(UTC)
        wait_until(lambda: all(has_started_since(shut, job) for job in gated), 180)
        mark("opening", "opened")
        wait_until(lambda: max(Counter(one.execution for one in evidence.traces()).values()) > 1, 180)
        violations = check(record_of(cluster, jobs, slots={}))
    assert {(rule, detail.split()[-1]) for rule, detail in violations} >= {
        ("held", "hold:branch"),
        ("waits", "file:flag"),
        ("waits", "approval"),
        ("started twice", "times"),
    }


@pytest.mark.slow
def test_the_checker_fails_without_self_isolation():
    jobs = [function("alone", UNTIL_RELEASED, tags=["A", "B"], triggers=EACH_SECOND)]
    jobs += [function(f"on-{tag}", tags=[tag], overlap="allow", triggers=EACH_SECOND) for tag in "AB"]
    with working_cluster(["isolation"], jobs, size=2) as cluster:
        cluster.wait_for_trace("alone", executor="server-a")
        with faults.break_links("cut", ["database"], cluster, cluster.servers[0]):
            cluster.wait_for_trace("alone", executor="server-b")
            wait_until(lambda: len(cluster.evidence.traces("alone")[-1].lines) > 3)
        assert broken_rules(cluster, jobs) == {"overlap"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("guard", "rule"), [("finality", "started twice"), ("closing", "stuck"), ("accounting", "unaccounted")]
)
def test_the_checker_fails_when_a_server_is_lost_without(guard, rule):
    jobs = [
        function("long", UNTIL_RELEASED, triggers=EACH_SECOND),
        function("short", overlap="allow", triggers=EACH_SECOND),
    ]
    with working_cluster([guard], jobs, size=1) as cluster:
        cluster.wait_for_trace("long")
        with faults.kill_server(cluster, cluster.servers[0]):
            overdue = "SELECT 1 FROM triggers_trigger WHERE next_fire_at < now() - interval '7 seconds'"
            wait_until(lambda: cluster.site.query(overdue))
        cluster.start()
        assert rule in broken_rules(cluster, jobs, patience=20)
