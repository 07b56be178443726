"""Two real servers, and one fault at a time. The tests share them, and each finds them whole."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from celery import Celery

from tests.cluster.chaos import faults
from tests.cluster.conftest import show_logs_of
from tests.cluster.evidence import EACH_SECOND, UNTIL_RELEASED, command, function
from tests.cluster.rig import QUICK, Cluster
from tests.support.servers import Postgres
from tests.support.waiting import wait_until

SECOND = timedelta(seconds=1)
PROCESSES = 3
ON_A = {"tags": ["A", "B"], "triggers": EACH_SECOND}


@pytest.fixture(scope="module")
def shared():
    modules = "tests.cluster.jobs,tests.cluster.clock"
    settings = {**QUICK, "AGENDA_CONCURRENCY": PROCESSES, "AGENDA_JOB_MODULES": modules}
    with Postgres() as postgres, Cluster(postgres, 2, **settings) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared, request):
    show_logs_of(shared, request).start()
    wait_until(lambda: len(shared.available()) == 2)
    yield shared
    for service in (shared.postgres, shared.broker):
        service.start().thaw()
    for server in shared.servers:
        server.process.thaw()
        server.database_link.restore()
        server.broker_link.restore()
    shared.site.query("UPDATE triggers_trigger SET state = 'PAUSED', next_fire_at = NULL")
    for row in shared.site.query("SELECT name FROM triggers_job"):
        shared.evidence.release(row["name"])


def assert_each_slot_once(cluster, job):
    slots = sorted(row["scheduled_at"] for row in cluster.history(job, attempt=1))
    assert {later - earlier for earlier, later in pairwise(slots)} == {SECOND}
    starts = [(trace.slot, trace.attempt) for trace in cluster.evidence.traces(job)]
    assert len(starts) == len(set(starts))


def assert_never_together(cluster, job):
    traces = cluster.evidence.traces(job)
    assert len(traces) > 1
    assert all(earlier.lines[-1] < later.lines[0] for earlier, later in pairwise(traces))


def test_a_killed_servers_jobs_move_on_and_come_back_with_it(cluster):
    a, _ = cluster.servers
    cluster.site.query(
        "UPDATE executors_company SET chosen_primary_id = x.id FROM executors_executor x WHERE x.name = %s",
        [a.name],
    )
    beside = {"overlap": "allow", "triggers": EACH_SECOND}
    cluster.apply(
        function("tagged", tags=["A", "B"], **beside),
        function("untagged", **beside),
        function("catch-all", tags=["A"], **beside),
        function(
            "pinned",
            tags=["A"],
            fallback_to_primary=False,
            triggers=[{"every": 1, "misfire": "run_all"}],
            overlap="allow",
        ),
        command("lost", UNTIL_RELEASED, rerun_if_lost=True, tags=["A", "B"]),
    )
    cluster.site.cli("run", "lost")
    lost = cluster.wait_for_trace("lost", executor="server-a")
    cluster.next_success("untagged", executor_name="server-a", routing="primary")

    with faults.kill_server(cluster, a):
        cluster.next_success("tagged", executor_name="server-b", tag="B")
        cluster.next_success("untagged", executor_name="server-b", routing="primary")
        cluster.next_success("catch-all", executor_name="server-b", routing="fallback")
        waiting = cluster.wait_for("pinned", status="PREPARING", routing="nowhere")
        cluster.wait_for("lost", id=lost.execution, status="UNABLE_TO_DETERMINE", reason="executor_offline")
        cluster.wait_for_trace("lost", slot=lost.slot, attempt=2, executor="server-b")
        listed = {row["name"]: row for row in cluster.site.json("executors")}
        assert [(row["status"], row["primary_of"]) for row in listed.values()] == [
            ("OFFLINE", []),
            ("ONLINE", ["default"]),
        ]

    cluster.next_success("tagged", executor_name="server-a", tag="A")
    cluster.next_success("untagged", executor_name="server-a")
    cluster.wait_for("pinned", id=waiting["id"], status="SUCCESS", executor_name="server-a")
    assert_each_slot_once(cluster, "tagged")


def test_a_job_stops_before_it_can_start_elsewhere_when_only_the_ping_is_blocked(cluster):
    cluster.apply(command("exclusive", UNTIL_RELEASED, retries={"attempts": 2, "delay": "1h"}, **ON_A))
    first = cluster.wait_for_trace("exclusive", executor="server-a")
    with cluster.connect() as blocker:
        blocker.execute("SELECT FROM executors_executor WHERE name = 'server-a' FOR NO KEY UPDATE")
        cluster.wait_for_trace("exclusive", executor="server-b")
    cluster.wait_for("exclusive", id=first.execution, status="INTERRUPTED", reason="isolated")
    assert len(cluster.history("exclusive", previous_id=first.execution, cause="retry")) == 1
    assert_never_together(cluster, "exclusive")


def test_a_server_that_is_cut_off_stops_what_holds_a_gate_and_finishes_the_rest(cluster):
    a, _ = cluster.servers
    cluster.apply(
        function("holder", UNTIL_RELEASED, semaphores=["erp"], overlap="allow", **ON_A),
        function("free", UNTIL_RELEASED, tags=["A"], overlap="allow"),
        semaphores={"erp": 1},
    )
    cluster.site.cli("run", "free")
    holder, free = (cluster.wait_for_trace(job, executor="server-a") for job in ("holder", "free"))
    with faults.break_links("blackhole", ["database"], cluster, a):
        cluster.wait_for_trace("holder", executor="server-b")
        cluster.wait_for("free", status="UNABLE_TO_DETERMINE")
        cluster.evidence.release("free")
        cluster.wait_for_trace("free", ending="ok")

    def note_on(trace):
        [row] = cluster.history(id=trace.execution, status="UNABLE_TO_DETERMINE")
        return row["late_result"]

    assert wait_until(lambda: note_on(free))[0] == "SUCCESS"
    assert wait_until(lambda: note_on(holder))[:2] == ["INTERRUPTED", "isolated"]
    assert_never_together(cluster, "holder")


def test_jobs_stop_in_time_although_their_workers_main_process_is_frozen(cluster):
    jobs = [kind(f"unwatched-{kind.__name__}", UNTIL_RELEASED, **ON_A) for kind in (command, function)]
    cluster.apply(*jobs)
    for job in jobs:
        cluster.wait_for_trace(job["name"], executor="server-a")
    with faults.freeze_process("worker", cluster, cluster.servers[0]):
        for job in jobs:
            cluster.wait_for_trace(job["name"], executor="server-b")
            wait_until(lambda job=job: len(cluster.evidence.traces(job["name"])[-1].lines) > 3)
    for job in jobs:
        assert_never_together(cluster, job["name"])


def test_a_beat_frozen_with_its_locks_holds_nobody_up_and_fires_nothing_twice(cluster):
    cluster.apply(function("steady", overlap="allow", **ON_A))
    holds_triggers = """
        SELECT application_name FROM pg_stat_activity JOIN pg_locks USING (pid)
        WHERE wait_event_type = 'Lock' AND mode = 'RowShareLock'
          AND relation = 'triggers_trigger'::regclass"""
    with cluster.connect() as blocker:
        # Firing reads the tags after it has locked the triggers that are due.
        blocker.execute("LOCK TABLE executors_tag")
        [holder] = wait_until(lambda: cluster.site.query(holds_triggers))
        [beat] = [s.role("beat") for s in cluster.servers if s.name == holder["application_name"]]
        beat.suspend()
    cluster.next_success("steady")
    beat.resume()

    [other] = [server for server in cluster.servers if server.name != holder["application_name"]]
    with faults.freeze_process("beat", cluster, other):
        cluster.next_success("steady")
    assert_each_slot_once(cluster, "steady")


def test_a_claim_whose_answer_is_lost_frees_its_job_and_its_semaphore(cluster):
    a, _ = cluster.servers
    cluster.site.query("""
        CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN SET LOCAL lock_timeout = 0; PERFORM pg_advisory_xact_lock(15); RETURN NULL; END';
        CREATE CONSTRAINT TRIGGER linger AFTER UPDATE ON orchestration_execution INITIALLY DEFERRED
        FOR EACH ROW WHEN (NEW.job_name = 'dropped' AND NEW.status = 'RUNNING') EXECUTE FUNCTION linger()""")
    committing = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'advisory'"
    with cluster.connect() as blocker:
        blocker.execute("SELECT pg_advisory_xact_lock(15)")
        job = function("dropped", semaphores=["desk"], fallback_to_primary=False, **ON_A | {"tags": ["A"]})
        cluster.apply(job, semaphores={"desk": 1})
        wait_until(lambda: cluster.site.query(committing))
        a.database_link.cut()
    a.database_link.restore()

    lost = cluster.wait_for("dropped", status="UNABLE_TO_DETERMINE", reason="claim_lost")
    cluster.next_success("dropped")
    assert lost["id"] not in [trace.execution for trace in cluster.evidence.traces("dropped")]


def test_a_long_job_leaves_nothing_to_redeliver_and_a_doubled_wake_starts_nothing(cluster):
    cluster.apply(function("lengthy", UNTIL_RELEASED, tags=["A"], overlap="allow"))
    cluster.site.cli("run", "lengthy")
    cluster.wait_for_trace("lengthy")
    queue = f"agenda.executor.{cluster.servers[0].site.uuid}"
    with cluster.broker.client() as redis, Celery(broker=cluster.broker.url, set_as_current=False) as app:
        # What a visibility timeout would hand out again, and what an earlier test's cut may have left.
        wait_until(lambda: not redis.hlen("agenda.unacked"))
        for _ in range(5):
            app.send_task("agenda.wake", queue=queue)
        wait_until(lambda: not redis.llen(queue) and not redis.hlen("agenda.unacked"))
    cluster.evidence.release("lengthy")
    cluster.wait_for("lengthy", status="SUCCESS")
    assert len(cluster.evidence.traces("lengthy")) == 1


def test_a_worker_that_loses_the_broker_keeps_working_and_then_consumes_again(cluster):
    a, _ = cluster.servers
    cluster.apply(function("flapping", overlap="allow", **ON_A))
    queue = f"agenda.executor.{a.site.uuid}"
    for how in ("cut", "blackhole"):
        with faults.break_links(how, ["broker"], cluster, a):
            wait_until(lambda: not a.is_ready())
            for _ in range(4):
                cluster.next_success("flapping", executor_name="server-a")
        with cluster.broker.client() as redis, Celery(broker=cluster.broker.url, set_as_current=False) as app:
            app.send_task("agenda.wake", queue=queue)
            wait_until(lambda: not redis.llen(queue))
    assert_each_slot_once(cluster, "flapping")


def test_a_server_whose_event_loop_is_frozen_gives_way(cluster):
    a, _ = cluster.servers
    cluster.apply(command("stalled", overlap="allow", **ON_A))
    cluster.next_success("stalled", executor_name="server-a")
    with faults.freeze_process("event loop", cluster, a):
        cluster.next_success("stalled", executor_name="server-b")
        assert (
            "event loop" in a.site.get("/readyz", a.site.health_port).json()["checks"]["executor"]["reason"]
        )
    cluster.next_success("stalled", executor_name="server-a")
    assert_each_slot_once(cluster, "stalled")


def test_every_process_rides_out_a_restart_of_the_database_and_the_broker(cluster):
    cluster.apply(
        function("riding", overlap="allow", tags=["B"], triggers=EACH_SECOND),
        function("ending", UNTIL_RELEASED, tags=["A"], overlap="allow"),
    )
    cluster.site.cli("run", "ending")
    cluster.wait_for_trace("ending")

    def processes():
        return [(s.role("worker"), s.role("beat"), s.helper("event loop"), s.pool()) for s in cluster.servers]

    before = wait_until(lambda: all(len(s.pool()) == PROCESSES for s in cluster.servers) and processes())
    for service in (cluster.postgres, cluster.broker):
        service.kill()
    cluster.evidence.release("ending")
    cluster.wait_for_trace("ending", ending="ok")
    for service in (cluster.postgres, cluster.broker):
        service.start()

    cluster.wait_for("ending", status="SUCCESS")
    cluster.next_success("riding", executor_name="server-b")
    assert_each_slot_once(cluster, "riding")
    assert before == processes()


def test_the_cadence_holds_when_the_servers_clocks_step(cluster):
    a, b = cluster.servers
    cluster.apply(function("cadence", overlap="allow", **ON_A))
    try:
        for hours in (1, -1):
            a.step_clock(hours * 3600)
            b.step_clock(-hours * 3600)
            for _ in range(2):
                row = cluster.next_success("cadence", executor_name="server-a")
            assert row["scheduled_at"] <= row["started_at"] <= row["finished_at"] <= datetime.now(UTC)
            [line] = wait_until(lambda r=row: lines_with(a, f"execution={r['id']} job=cadence"))
            assert (
                round((datetime.fromisoformat(line.split()[0]) - row["finished_at"]) / SECOND / 3600) == hours
            )
    finally:
        a.step_clock(0)
        b.step_clock(0)
    assert_each_slot_once(cluster, "cadence")


def lines_with(server, text):
    return [line for line in server.process.log.splitlines() if text in line]


def test_a_periodic_task_fires_once_across_the_beats_and_cannot_hold_up_a_trigger(cluster):
    cluster.apply(function("unhindered", overlap="allow", **ON_A))
    make = """if True:
        from django_celery_beat.models import IntervalSchedule, PeriodicTask
        often = IntervalSchedule.objects.create(every=1, period="seconds")
        PeriodicTask.objects.create(name="ordinary", task="ordinary", interval=often)"""
    cluster.site.cli("manage", "shell", "-c", make)
    wait_until(lambda: len(cluster.evidence.notes("ordinary")) >= 3)
    with cluster.connect() as blocker:
        blocker.execute("LOCK TABLE django_celery_beat_periodictask")
        stalled = "SELECT DISTINCT application_name FROM pg_stat_activity WHERE wait_event = 'relation'"
        wait_until(lambda: len(cluster.site.query(stalled)) == 2)
        cluster.next_success("unhindered")
        disable = "UPDATE django_celery_beat_periodictask SET enabled = false RETURNING total_run_count"
        [runs] = blocker.execute(disable).fetchone()
    wait_until(lambda: len(cluster.evidence.notes("ordinary")) >= runs)
    cluster.next_success("unhindered")
    assert len(cluster.evidence.notes("ordinary")) == runs


def test_a_clone_is_refused_and_a_superseded_boot_exits(cluster):
    _, b = cluster.servers
    clone = cluster.site.server("clone", AGENDA_EXECUTOR_UUID=b.site.uuid).start("worker")
    assert clone.wait(120) == 78
    assert "This server is a clone: server-b is already running" in clone.log
    assert b.process.running

    cluster.site.query("UPDATE executors_executor SET boot_id = gen_random_uuid() WHERE name = 'server-b'")
    assert b.process.wait(120) == 78
    assert "executor.superseded" in b.process.log
