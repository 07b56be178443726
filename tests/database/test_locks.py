"""What a transaction that stays open holds up, and what it does not."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection, transaction

from executors import presence, primaries
from executors.boot_lock import EarlierBoots
from executors.clock import database_now
from executors.errors import Refused
from executors.limits import Limits
from executors.models import Company, Tag, tag_queue
from executors.roster import load_executors
from orchestration.models import Declaration, Execution
from orchestration.scheduling import declarations
from orchestration.worker.housekeeper import Housekeeper
from scheduler_project import Scheduler
from tests.cluster.evidence import EACH_SECOND, command
from tests.cluster.rig import QUICK
from tests.orchestration.test_feature_floor import register_as_0_1_0
from tests.support.engine import FAILURE, Engine, job
from tests.support.waiting import wait_until
from triggers.models import NameLock

pytestmark = [
    pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one writer at a time"),
    pytest.mark.django_db(transaction=True),
]

HOURLY = {"every": "1h"}


@pytest.fixture
def scheduler():
    scheduler = Scheduler()
    scheduler.apply({"jobs": [job(name, HOURLY) for name in "abcd"]})
    return scheduler


@contextmanager
def left_open():
    """Within it, this thread is in a transaction. Gives what starts a call on another connection."""

    def closing(call):
        try:
            return call()
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as threads, transaction.atomic():
        yield lambda call: threads.submit(closing, call)


def waits(call):
    """Whether that call, under way on another connection, comes to wait for a lock."""

    def is_blocked():
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))")
            return cursor.fetchone()

    wait_until(lambda: call.done() or is_blocked())
    return not call.done()


SLOT = datetime(2021, 3, 1, 6, tzinfo=UTC)


@pytest.mark.parametrize("first", ["stop", "replay"])
@pytest.mark.parametrize("second", ["replay", "replay all", "backfill"])
def test_a_failure_and_its_retry_are_locked_in_one_order(first, second):
    engine = Engine()
    daily = {"cron": "0 6 * * *", "timezone": "UTC"}
    engine.apply(job("a", daily, retries={"attempts": 2, "delay": "10m"}))
    engine.scheduler.backfill("a", SLOT, SLOT + timedelta(hours=1))
    [failed] = engine.work(FAILURE)
    retry = engine.rows("a")[-1].pk
    if first == "replay":
        engine.scheduler.stop(retry)

    def run_it_again():
        with suppress(Refused):
            if second == "backfill":
                Scheduler().backfill("a", SLOT, SLOT + timedelta(hours=1))
            else:
                Scheduler().replay(failed.id) if second == "replay" else Scheduler().replay_dead_letters()

    with left_open() as elsewhere:
        Execution.objects.select_for_update().get(pk=retry)  # As both do before they change the failure.
        again = elsewhere(run_it_again)
        waits(again)
        getattr(Scheduler(), first)(retry)
    again.result()
    attempts = [row.attempt for row in engine.rows("a")]
    assert attempts == ([1, 2, 3] if first == "replay" or second == "backfill" else [1, 2])


def boot(name, configure):
    configure(ha_enabled=True, executor_name=name, handover_after=1000, offline_after=2000)
    own = presence.register(
        uuid.uuid4(), uuid.uuid4(), earlier=EarlierBoots(), limits=Limits(4, 4), handlers={}
    )
    presence.ping(own, consuming=True, draining=False)
    return own


def elect():
    primaries.fill_vacancies(load_executors(database_now()).values())
    return Company.objects.get().primary.name


def test_a_primary_is_elected_during_an_apply(scheduler, configure):
    first, _ = boot("first", configure), boot("second", configure)
    assert elect() == "first"
    presence.sign_off(first)

    with left_open() as start:
        scheduler.apply({"jobs": [job("new")]}, prune=True)
        assert start(elect).result(60) == "second"


def test_an_apply_holds_up_nothing_else_on_the_thread_that_elects(scheduler, configure, monkeypatch):
    first, second = boot("first", configure), boot("second", configure)
    scheduler.bind_tag("A", "first")
    key, company = Tag.objects.get().pk, Company.objects.get()
    monkeypatch.setattr(declarations, "_declared_here", lambda: {(company.pk, "coded"): job("coded", HOURLY)})
    broker = type("Broker", (), {"consumed": {tag_queue(key)}})()
    housekeeper = Housekeeper(
        first, type("Pinger", (), {"watched_for": timedelta(0)})(), broker, type("Waits", (), {})()
    )

    with left_open() as start:
        scheduler.apply({"tags": {"A": second.name}})
        assert not waits(start(housekeeper._take_tags))
        assert start(housekeeper._sync).result(60) == 1
        assert not Declaration.objects.get().in_force

    housekeeper._sync()
    assert scheduler.job("coded")


@pytest.mark.parametrize(
    "other",
    [
        lambda s: s.save_job(job("b", HOURLY, timeout=5)),
        lambda s: s.save_job(job("other", after=["c"])),
        lambda s: s.save_job(job("renamed"), rename_from="b"),
        lambda s: s.pause(["b", "c"]),
        lambda s: s.delete("b"),
        lambda s: s.create_token("reader"),
    ],
)
def test_an_open_save_holds_up_no_change_of_another_job(scheduler, other):
    with left_open() as start:
        scheduler.save_job(job("a", timeout=5))
        scheduler.save_job(job("new"))
        scheduler.delete("d")
        call = start(lambda: other(Scheduler()))
        assert not waits(call)
        call.result()


@pytest.mark.parametrize(
    ("own", "other", "refusal"),
    [
        (job("new"), lambda s: s.save_job(job("new", timeout=5)), None),
        (job("new"), lambda s: s.save_job(job("new"), must_be_new=True), "already a job named"),
        (job("new"), lambda s: s.save_job(job("new"), rename_from="b"), "already a job named"),
        (job("a", HOURLY, timeout=5), lambda s: s.pause("A"), None),
        (job("a", after=["b"]), lambda s: s.delete("b"), "runs after it"),
        (job("a", after=["b"]), lambda s: s.save_job(job("c", after=["d"])), "makes a cycle"),
        (job("a", semaphores=["one"]), lambda s: s.delete_semaphore("one"), "it is used by"),
        (job("new"), lambda s: s.apply({"jobs": [job("new", timeout=5)]}), None),
    ],
)
def test_a_change_that_bears_on_an_open_save_waits_and_then_sees_it(scheduler, own, other, refusal):
    scheduler.apply({"jobs": [job("b", after=["c"]), job("d", after=["a"])], "semaphores": {"one": 1}})

    with left_open() as start:
        scheduler.save_job(own)
        call = start(lambda: other(Scheduler()))
        assert waits(call)

    if refusal:
        with pytest.raises(Refused, match=refusal):
            call.result()
    else:
        assert call.result()
    assert not NameLock.objects.exists()


def test_open_saves_give_their_alert_urls_different_secrets(scheduler):
    with left_open() as start:
        scheduler.save_job(job("a", alerts=["json://127.0.0.1/one"]))
        call = start(lambda: Scheduler().save_job(job("b", alerts=["json://127.0.0.1/two"])))
        assert waits(call)

    call.result()
    assert Company.objects.get().secrets.count() == 2


def test_while_version_0_1_0_runs_a_save_takes_the_lock_that_it_knows(scheduler):
    register_as_0_1_0(alive_for=600)

    with left_open() as start:
        scheduler.save_job(job("a"))
        call = start(transaction.atomic()(lambda: list(Company.objects.select_for_update(no_key=True))))
        assert waits(call)


# Makes its change, and keeps the transaction open until the file `commit` exists.
CALLER = """
import os, time
from django.db import transaction
from scheduler_project import Scheduler
with transaction.atomic():
    Scheduler().{change}
    print("changed", flush=True)
    while not os.path.exists("commit"):
        time.sleep(0.1)
"""


@pytest.mark.slow
def test_real_servers_elect_a_primary_and_save_jobs_beside_a_callers_open_transaction(make_cluster):
    cluster = make_cluster(2, links=False, **QUICK)
    site, (a, b) = cluster.site, cluster.servers
    a.start().wait_until_ready()
    cluster.start().apply(command("steady", overlap="allow", triggers=EACH_SECOND), command("other"))

    @contextmanager
    def left_open_by_a_program(change):
        caller = site.start("manage", "shell", "-c", CALLER.format(change=change))
        caller.wait_for_log("changed")
        yield
        site.write("commit", "")
        assert caller.wait() == 0
        (site.folder / "commit").unlink()

    with left_open_by_a_program(f"save_job({job('saved')})"):
        site.cli("pause", "other")
    with left_open_by_a_program(f"apply({ ({'jobs': [job('applied')]}) })"):
        assert cluster.primary() == a.name
        a.process.kill()
        cluster.next_success("steady", executor_name=b.name)
    assert {"saved", "applied"} < {one["name"] for one in site.json("jobs")}
