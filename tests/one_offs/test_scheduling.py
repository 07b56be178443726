"""Asking for a one-off, moving it and cancelling it."""

import uuid
from datetime import UTC, datetime, timedelta

import pytest
from asgiref.sync import async_to_sync
from django.db import transaction

from executors.access import Actor, Grant
from executors.clock import database_now
from executors.errors import Forbidden, NotFound, Refused
from executors.models import Company, FeatureFloor
from orchestration.models import AuditEntry, Execution
from scheduler_project import Scheduler
from tests.one_offs.conftest import known, make_due, tomorrow
from tests.orchestration.test_feature_floor import register_as_0_1_0
from tests.support.engine import FAILURE, job
from triggers import handlers


@pytest.fixture(params=["saved", "bare"])
def scheduler(request, engine):
    """On which "known" is a saved job, or only a handler."""
    if request.param == "saved":
        engine.apply(job("known", python="known"))
    return engine.scheduler


@pytest.mark.parametrize("named", [known, "known", " known "])
def test_it_is_one_row_and_three_queries_and_runs_when_due(
    scheduler, engine, named, django_assert_num_queries
):
    jobs, at = scheduler.jobs(), tomorrow()
    with django_assert_num_queries(3):
        asked = Scheduler().run(named, {"user": 7}, at=at, key="user:7")

    assert (asked.status, asked.key, asked.due_at, asked.job) == ("PREPARING", "user:7", at, "known")
    assert (asked.executor, asked.reason_code, asked.live) == (None, "not_yet_due", True)
    assert scheduler.history("known", status="PREPARING") == scheduler.one_offs() == [asked]
    assert not AuditEntry.objects.exists()
    make_due()
    assert not engine.claim()

    make_due(asked.id)
    [run] = engine.work()
    assert (run.id, run.job_name, run.target, run.params) == (asked.id, "known", "known", {"user": 7})
    [ended] = scheduler.history("known")
    assert (ended.status, ended.key, ended.scheduled_at, ended.cause) == ("SUCCESS", "user:7", at, "one_off")
    assert [one.name for one in scheduler.jobs()] == [one.name for one in jobs]


def test_it_goes_with_the_callers_transaction(scheduler):
    with transaction.atomic():
        scheduler.run(known, at=tomorrow(), key="k")
        transaction.set_rollback(True)
    assert not Execution.objects.exists()


@pytest.mark.parametrize("already_due", [False, True])
def test_the_same_key_moves_and_replaces_it(scheduler, engine, already_due):
    first = scheduler.run(known, {"a": 1}, at=tomorrow(), key="ação")
    if already_due:
        make_due(first.id)
    second = scheduler.run(known, {"b": 2}, at=tomorrow(hours=1), key=" ac\u0327a\u0303o ")

    assert scheduler.history() == [second]
    assert (second.id, second.params, second.executor) == (first.id, {"b": 2}, None)
    assert second.due_at > first.due_at
    assert not engine.claim()


def test_keys_are_apart_by_job_and_company_and_no_key_replaces_nothing(engine, configure):
    configure(multi_tenant_enabled=True)
    engine.apply(job("other"))
    engine.scheduler.add_company("acme")
    acme = Scheduler("acme")
    ids = {
        one.run(name, at=tomorrow(), key="k").id for one, name in [(acme, known), (engine.scheduler, known)]
    }
    ids |= {engine.run("other", at=tomorrow(), key=key) for key in ("k", None, None)}

    assert len(ids) == 5
    assert acme.cancel(known, key="k")
    assert (len(engine.scheduler.one_offs()), acme.one_offs()) == (4, [])


@pytest.mark.parametrize("already_due", [False, True])
def test_cancel_says_whether_there_was_one(scheduler, engine, already_due):
    key = uuid.uuid4()
    asked = scheduler.run(known, at=tomorrow(), key=key)
    if already_due:
        make_due(asked.id)

    assert [scheduler.cancel(known, key=one) for one in ("other", str(key), key)] == [False, True, False]
    assert engine.state(asked.id) == ("SKIPPED", "cancelled")
    assert scheduler.history(since=database_now() - timedelta(minutes=1))[0].id == asked.id
    make_due(asked.id)
    assert not engine.claim()
    assert scheduler.run(known, at=tomorrow(), key=key).id != asked.id


def test_a_key_whose_run_has_begun_makes_a_new_execution_which_waits_for_it(scheduler, engine):
    first = engine.run(known, key="k")
    make_due()
    run = engine.claim()
    assert not scheduler.cancel(known, key="k")

    second = engine.run(known, key="k")
    make_due()
    assert not engine.claim()
    assert (engine.state(first)[0], engine.state(second)) == (
        "RUNNING",
        ("PREPARING", "waiting_for_previous"),
    )
    engine.finish(run)
    assert engine.claim().id == second


def test_a_retry_keeps_the_key_and_is_cancelled_but_not_replaced(engine):
    engine.apply(job("a", retries={"attempts": 2, "delay": "1h"}))
    engine.run("a", key="k")
    make_due()
    engine.work(FAILURE)
    engine.run("a", at=tomorrow(), key="k")
    assert [(one.attempt, one.key) for one in engine.scheduler.history(status="PREPARING")] == [
        (2, "k"),
        (1, "k"),
    ]

    assert engine.scheduler.cancel("A", key="k")
    assert not engine.scheduler.history(status="PREPARING")


def test_a_time_in_the_past_runs_now_whatever_the_start_deadline(engine):
    engine.apply(job("a", start_deadline="1m"))
    long_ago = datetime(2001, 1, 1, tzinfo=UTC)
    engine.run("a", at=long_ago)
    make_due()
    assert [run.scheduled_at for run in engine.work()] == [long_ago]


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"at": datetime(2030, 1, 1)}, "time zone"),  # noqa: DTZ001
        ({"at": "tomorrow"}, "takes a datetime, not str"),
        ({"key": "k", "params": [1]}, "mapping"),
        ({"at": datetime.max.replace(tzinfo=UTC)}, "year 9000"),
        ({"key": "k", "idempotency_key": "i"}, "only one"),
        *(({"key": key}, "1 to 200") for key in (" ", "k" * 201, "a\0", ["k"], True)),
        ({"key": "k", "params": {"a": float("nan")}}, "NaN"),
    ],
)
def test_bad_arguments_are_refused(scheduler, options, told):
    with pytest.raises(Refused, match=told):
        scheduler.run(known, **options)
    assert not Execution.objects.exists()


def test_what_is_neither_a_job_nor_a_handler_of_the_company_is_refused(engine):
    handlers.job("theirs", company="acme")(lambda ctx: None)
    for call in (engine.scheduler.run, engine.scheduler.cancel):
        with pytest.raises(NotFound, match="Did you mean 'known'"):
            call("knwon", key="k")
        with pytest.raises(NotFound):
            call("theirs", key="k")
        with pytest.raises(Refused, match="exactly one @job"):
            call(print, key="k")
    engine.apply(job("known"))
    with pytest.raises(Refused, match="does not run the handler"):
        engine.scheduler.run(known, key="k")


def test_a_handler_that_only_an_executor_has_can_be_named(engine, configure, django_assert_num_queries):
    handlers.registered().clear()
    configure(job_modules=("not_on_this_server",))
    assert engine.scheduler.one_offs() == []
    with django_assert_num_queries(3):
        asked = Scheduler().run("known", key="k")
    make_due()
    assert engine.claim().id == asked.id
    with pytest.raises(Refused, match="Cannot import not_on_this_server"):
        engine.run("unknown", key="k")


def test_a_scheduler_outlives_the_transaction_that_made_its_company(db):
    """As one at the top of a module does, from test to test."""
    for use in (
        lambda kept: kept.run(known, at=tomorrow(), key="k") == Scheduler().one_offs()[0],
        lambda kept: Scheduler().run(known, at=tomorrow()) == kept.one_offs(known)[0],
        lambda kept: Scheduler().run(known, key="k") and kept.cancel(known, key="k"),
    ):
        kept = Scheduler()
        with transaction.atomic():
            kept.run(known, key="rolled back")
            transaction.set_rollback(True)
        with transaction.atomic():
            Company.objects.create(slug="takes-its-id").delete()
            assert use(kept)
            transaction.set_rollback(True)


def test_a_scheduler_whose_company_was_deleted_schedules_nothing(db, configure):
    configure(multi_tenant_enabled=True)
    Scheduler().add_company("acme")
    acme = Scheduler("acme")
    acme.run(known, at=tomorrow())
    Company.objects.filter(slug="acme").update(deleted_at=database_now())
    with pytest.raises(NotFound, match="no company 'acme'"):
        acme.run(known, at=tomorrow())
    assert Execution.objects.count() == 1


def test_history_takes_a_handler_that_has_not_run_and_its_function(engine):
    assert engine.scheduler.history("known") == []
    asked = engine.scheduler.run(known)
    assert engine.scheduler.history(known) == [asked]


def test_a_bare_handler_is_for_an_admin_and_what_people_do_is_audited(engine):
    company = engine.scheduler._company.pk
    operator, admin = (
        Scheduler(actor=Actor(r, "api", grants={company: Grant(r)})) for r in ("operator", "admin")
    )
    with pytest.raises(Forbidden):
        operator.run(known, key="k")
    admin.run(known, key="k")
    assert operator.cancel(known, key="k")
    assert [(one.actor, one.action) for one in engine.scheduler.audit()] == [
        ("operator", "one_off.cancelled"),
        ("admin", "one_off.scheduled"),
    ]


def test_an_idempotency_key_holds_with_a_time_too(scheduler):
    first = scheduler.run(known, at=tomorrow(), idempotency_key="i")
    assert scheduler.run(known, at=tomorrow(hours=1), idempotency_key="i") == first
    assert scheduler.run(known, idempotency_key="i") == first


def test_many_at_once_give_their_ids_in_order_or_none_is_written(scheduler):
    at = tomorrow()
    old = scheduler.run(known, at=at, key="b")
    runs = [{"at": at, "key": key, "data": {"n": n}} for n, key in enumerate(["z", None, "b", None, "z"])]
    with pytest.raises(Refused, match=r"Run number 6: .* time zone"):
        scheduler.run_many(known, [*runs, {"at": at.replace(tzinfo=None)}])
    with pytest.raises(Refused, match="Run number 1: 'kee' is none of"):
        scheduler.run_many(known, [{"at": at, "kee": "a"}])
    assert scheduler.one_offs() == [old]

    ids = scheduler.run_many(known, iter(runs))
    assert [scheduler.execution(one).params["n"] for one in ids] == [4, 1, 2, 3, 4]
    assert (ids[2], len(scheduler.one_offs())) == (old.id, 4)


def test_the_async_twins(scheduler):
    at = tomorrow()

    async def ask():
        await scheduler.arun(known, at=at, key="a")
        await scheduler.arun_many(known, [{"at": at, "key": "b"}])
        return await scheduler.acancel(known, key="a")

    assert async_to_sync(ask)()
    assert [one.key for one in scheduler.one_offs()] == ["b"]


def test_those_to_come_are_listed_soonest_first_and_found_by_key(engine):
    engine.apply(job("a"))
    keys = ["user:12", "user:1", "order:1", "100%"]
    engine.scheduler.run_many(known, [{"at": tomorrow(hours=n), "key": key} for n, key in enumerate(keys)])
    engine.run("a", at=tomorrow(hours=9), key="last")

    def listed(*job, **options):
        return [one.key for one in engine.scheduler.one_offs(*job, **options)]

    assert listed() == ["last", *keys]
    assert [listed(known, key=key) for key in ("user:1", "USER", "%")] == [["user:1"], keys[:2], ["100%"]]
    first, second, *_ = engine.scheduler.one_offs()
    assert (listed(after=first.id), listed(known, after=second.id, limit=2)) == (keys, keys[1:3])


def test_a_key_follows_its_job_when_that_is_saved_renamed_or_made_again(engine):
    scheduler, asked = engine.scheduler, engine.run(known, at=tomorrow(), key="k")
    later = engine.run(known, at=tomorrow(), key="other")
    saved = job("known", python="known", params={"own": 1})
    engine.apply(saved)
    make_due(later)
    assert engine.work()[0].params == {"own": 1}
    assert engine.run(known, at=tomorrow(), key="k") == asked

    scheduler.save_job({**saved, "name": "renamed"}, rename_from="known")
    assert engine.run("renamed", at=tomorrow(), key="k") == asked
    scheduler.delete("renamed")
    engine.apply(job("renamed"))
    make_due(asked)
    assert engine.claim().target == "true"


def test_one_whose_job_was_deleted_becomes_a_dead_letter(engine):
    engine.apply(job("a"))
    kept, cancelled = (engine.run("a", at=tomorrow(), key=key) for key in "xy")
    engine.scheduler.delete("a")
    assert engine.scheduler.cancel("a", key="y")
    make_due(kept, cancelled)
    assert [(one.id, one.reason_code) for one in engine.scheduler.dead_letters()] == [(kept, "job_deleted")]


def test_a_bare_handlers_failure_can_be_replayed(engine):
    asked = engine.run(known, key="k")
    make_due()
    engine.work(FAILURE)
    assert [one.id for one in engine.scheduler.all_companies().dead_letters("known")] == [asked]
    assert engine.scheduler.replay_dead_letters("known").replayed == 1
    assert [(one.job, one.key) for one in engine.scheduler.attempts(asked)] == [("known", "k")] * 2


def test_it_needs_feature_level_1(committing_engine):
    old = register_as_0_1_0(alive_for=600)
    with pytest.raises(Refused, match="A one-off run needs a newer version of Agenda on old-server"):
        committing_engine.run(known, key="k")
    assert not Execution.objects.exists()

    old.delete()
    with transaction.atomic():
        committing_engine.run(known, key="k")
    assert FeatureFloor.objects.get().level == 1
