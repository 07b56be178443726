"""Semaphores that companies share, and each company's `concurrency`."""

import threading
from datetime import timedelta

import pytest
from django.db import connection, transaction

from executors.access import Actor, Grant
from executors.clock import database_now
from executors.models import Company, Executor
from orchestration.claiming.backlog import Room
from orchestration.claiming.claimer import Claimer
from orchestration.housekeeping import expiry
from orchestration.models import Execution
from orchestration.runtime import sql
from orchestration.scheduling.due_one_offs import prepare_due
from scheduler_project import Scheduler
from scheduler_project.facade.overview import Overview
from tests.orchestration.test_semaphore_line import move_to_another_executor
from tests.support.engine import claim_for, job

AMPLE = Room(50, 50, 50)
WAITS = {"overlap": "allow", "when_full": "wait"}


@pytest.mark.parametrize(
    ("work", "one_place", "only_the_other_kind"),
    [({"python": "known"}, Room(9, 1, 8), Room(8, 0, 8)), ({}, Room(9, 8, 1), Room(8, 8, 0))],
)
def test_a_line_and_a_burst_take_turns_at_the_one_free_place(engine, work, one_place, only_the_other_kind):
    gated = job("gated", semaphores=["s"], **WAITS, **work)
    engine.apply(gated, job("plain", overlap="allow", **work), semaphores={"s": 1})
    for name in ["gated"] * 4 + ["plain"] * 20:
        engine.run(name)
    claimer, started = Claimer(engine.boot), []

    def claim_until_there_is_a_run(room):
        return next(runs[0] for runs in iter(lambda: claimer.claim(room), None) if runs)

    holder = claim_until_there_is_a_run(one_place)
    for _ in range(8):
        run = claim_until_there_is_a_run(one_place)
        started.append(run.job_name)
        for ended in filter(None, [holder, run]):
            engine.finish(ended)
            claimer.released(ended)
        holder = None
        assert not claimer.claim(only_the_other_kind)
    assert started.count("gated") == 3


def with_companies(engine, configure):
    """Each has a job at `sefaz` that waits, one that aborts, and a plain one."""
    configure(multi_tenant_enabled=True)
    Executor.objects.update(
        concurrency=AMPLE.total, processes=AMPLE.pool, booted_at=database_now() - timedelta(days=1)
    )
    engine.scheduler.save_semaphore("sefaz", 1, shared=True)
    for slug in ("acme", "globex", "initech"):
        engine.scheduler.add_company(slug)
        engine.apply(
            job(f"{slug}-sync", semaphores=["sefaz"], **WAITS),
            job(f"{slug}-once", semaphores=["SEFAZ"]),
            job(f"{slug}-plain", overlap="allow"),
            scheduler=Scheduler(slug),
        )
    return engine


@pytest.fixture
def cluster(engine, configure):
    return with_companies(engine, configure)


def ask(name, times=1):
    return [Scheduler(name.partition("-")[0]).run(name).id for _ in range(times)]


def start_all(cluster):
    return claim_for(cluster.boot, AMPLE)


def companies_of(runs):
    return [run.company for run in runs]


def view(slug, key):
    return Scheduler(slug).execution(key)


def test_companies_take_turns_however_long_one_has_waited(cluster):
    own = ask("acme-sync", 4)
    ask("globex-sync", 2)
    ask("initech-sync")
    runs = cluster.work()
    assert companies_of(runs) == ["acme", "globex", "initech", "acme", "globex", "acme", "acme"]
    assert [run.id for run in runs if run.company == "acme"] == own


def test_a_company_that_comes_late_goes_next(cluster):
    ask("globex-sync", 3)
    [holder] = start_all(cluster)
    ask("initech-sync")
    assert not start_all(cluster)
    cluster.finish(holder)
    assert companies_of(cluster.work()) == ["initech", "globex", "globex"]


def test_companies_that_come_together_each_get_some_of_the_places(cluster):
    cluster.scheduler.save_semaphore("sefaz", 10, shared=True)
    ask("acme-sync", 12)
    ask("globex-sync", 12)
    started = companies_of(start_all(cluster))
    assert len(started) == 10
    assert min(started.count("acme"), started.count("globex")) >= 4


def test_jobs_that_abort_take_turns_too(cluster):
    winners = []
    for _ in range(4):
        for slug in ("acme", "globex", "initech"):
            ask(f"{slug}-once")
        [run] = start_all(cluster)
        cluster.finish(run)
        winners.append(run.company)
    assert winners == ["acme", "globex", "initech", "acme"]


def test_the_turn_of_a_company_on_another_executor_is_kept(cluster):
    ask("acme-sync")
    cluster.work()
    ask("acme-sync")
    move_to_another_executor(*ask("globex-sync"))
    assert not start_all(cluster)
    assert [one.job for one in Overview("globex").semaphore_queues(9)["sefaz"].owed] == ["globex-sync"]
    assert not Overview("acme").semaphore_queues(9)["sefaz"].owed


def test_two_shared_semaphores_whose_turns_differ_do_not_wait_for_each_other(cluster):
    cluster.scheduler.save_semaphore("bank", 1, shared=True)
    for slug, first in (("acme", "bank"), ("globex", "sefaz")):
        both = job(f"{slug}-both", semaphores=["bank", "sefaz"], **WAITS)
        cluster.apply(both, job(f"{slug}-first", semaphores=[first]), scheduler=Scheduler(slug))
        ask(f"{slug}-first")
    cluster.work()
    waiting = ask("acme-both") + ask("globex-both")
    assert sorted(run.id for run in cluster.work()) == waiting


def test_a_company_learns_nothing_of_another(cluster):
    ask("globex-sync")
    start_all(cluster)
    [aborted], [waiting] = ask("acme-once"), ask("acme-sync")
    start_all(cluster)
    acme = Company.objects.get(slug="acme")
    member = Overview("acme", actor=Actor("ana", "api", grants={acme.pk: Grant("admin")}))
    own = Scheduler("acme", actor=member.actor)
    assert own.execution(aborted).reason == (
        "The shared semaphore sefaz was full, or it was other companies' turn."
    )
    assert own.execution(waiting).reason == "Waiting for the semaphore sefaz."
    [sefaz] = own.semaphores()
    assert (sefaz.shared, sefaz.in_use, sefaz.holders, sefaz.jobs) == (True, 1, (), 2)
    stored = list(Execution.objects.filter(company=acme).values())
    assert "globex" not in repr([stored, own.history(), own.audit(), member.semaphore_queues(9)])


def test_a_companys_limit_holds_back_its_own_runs_only_and_aborts_none(cluster):
    Scheduler("acme").set_concurrency(2)
    plain, [once] = ask("acme-plain", 5), ask("acme-once")
    ask("globex-plain", 3)
    runs = start_all(cluster)
    assert sorted(companies_of(runs)) == ["acme"] * 2 + ["globex"] * 3
    assert {view("acme", key).reason for key in [*plain[2:], once]} == {
        "Waiting: the company has as many runs as its concurrency allows."
    }
    for run in runs:
        cluster.finish(run)
    assert [run.id for run in cluster.work()] == [*plain[2:], once]


def test_runs_from_before_the_limit_and_on_other_executors_count_and_lifting_it_frees_all(cluster):
    ask("acme-plain", 2)
    move_to_another_executor(start_all(cluster)[0].id)
    Scheduler("acme").set_concurrency(3)
    ask("acme-plain", 4)
    assert len(start_all(cluster)) == 1
    Scheduler("acme").set_concurrency(None)
    assert len(start_all(cluster)) == 3


def test_a_run_of_steps_takes_no_place_and_each_step_does(cluster):
    Scheduler("acme").set_concurrency(1)
    steps = [{"name": name, "command": "true"} for name in "ab"]
    cluster.apply(job("acme-closing", steps=steps), scheduler=Scheduler("acme"))
    [whole] = ask("acme-closing")
    for _ in steps:
        [step] = start_all(cluster) + start_all(cluster)
        cluster.finish(step)
    assert view("acme", whole).status == "SUCCESS"


def test_one_offs_take_their_companys_places_and_can_be_moved_or_cancelled_in_its_line(cluster):
    acme = Scheduler("acme")
    acme.set_concurrency(1)
    ask("acme-plain")
    [holder] = start_all(cluster)
    moved, cancelled, bare = (
        acme.run(name, key=key).id for name, key in (("acme-once", "a"), ("acme-once", "b"), ("known", "c"))
    )
    prepare_due(database_now())
    assert not start_all(cluster)
    assert {view("acme", key).reason_code for key in (moved, cancelled, bare)} == {"company_limit"}
    assert acme.run("acme-once", key="a").id == moved
    assert acme.cancel("acme-once", key="b")
    prepare_due(database_now())
    cluster.finish(holder)
    for key in (bare, moved):
        [run] = start_all(cluster)
        assert run.id == key
        cluster.finish(run)


def test_a_claimer_that_has_shut_a_line_follows_a_limit_that_is_changed_or_removed(cluster):
    acme, globex, claimer = Scheduler("acme"), Scheduler("globex"), Claimer(cluster.boot)

    def started_at_its_next_survey():
        claimer.backlog.woken()
        for pace in (claimer.backlog._survey_pace, claimer.backlog.pool.pace, claimer.backlog.loop.pace):
            pace.rested_at = 0
        claimer.backlog.survey_if_due()
        return [run for runs in iter(lambda: claimer.claim(AMPLE), None) for run in runs]

    acme.set_concurrency(1)
    ask("acme-plain", 6)
    ask("globex-sync", 6)
    assert sorted(companies_of(started_at_its_next_survey())) == ["acme", "globex"]

    acme.set_concurrency(3)
    acme.save_semaphore("sefaz", 3, shared=True)
    more = started_at_its_next_survey()
    assert sorted(companies_of(more)) == ["acme", "acme", "globex", "globex"]

    acme.set_concurrency(1)
    acme.save_semaphore("sefaz", 1, shared=True)
    for run in more:
        cluster.finish(run)
        claimer.released(run)
    assert not started_at_its_next_survey()

    acme.set_concurrency(None)
    cluster.apply(job("globex-sync", overlap="allow"), job("globex-once"), scheduler=globex)
    for slug in ("acme", "initech"):
        Scheduler(slug).delete([f"{slug}-sync", f"{slug}-once"])
    acme.delete_semaphore("sefaz", shared=True)
    assert sorted(companies_of(started_at_its_next_survey())) == ["acme"] * 3 + ["globex"] * 3


def test_a_long_line_at_a_semaphore_keeps_none_of_its_companys_places(cluster):
    acme = Scheduler("acme")
    acme.set_concurrency(3)
    cluster.apply(job("acme-post", semaphores=["erp"], **WAITS), semaphores={"erp": 1}, scheduler=acme)
    _, *line = ask("acme-post", 6)
    [holder] = start_all(cluster)
    move_to_another_executor(*line)
    cluster.finish(holder)  # The other executor has yet to hear of it.
    plain = ask("acme-plain", 2)
    assert [run.id for run in start_all(cluster)] == plain


def test_a_semaphores_waiter_is_not_overtaken_for_ever_at_its_companys_limit(cluster):
    acme = Scheduler("acme")
    cluster.apply(job("acme-post", semaphores=["erp"], **WAITS), semaphores={"erp": 1}, scheduler=acme)
    _, waiter = ask("acme-post", 2)
    [running] = start_all(cluster)
    acme.set_concurrency(1)
    ask("acme-plain", 5)
    started = []
    for _ in range(2):
        assert not start_all(cluster)
        cluster.finish(running)
        [running] = start_all(cluster)
        started.append(running.id)
    assert waiter in started


def test_a_company_at_its_limit_keeps_no_shared_place_idle(cluster):
    Scheduler("acme").set_concurrency(1)
    ask("globex-sync", 2)
    [holder] = start_all(cluster)
    ask("acme-sync", 3)
    assert not start_all(cluster)
    ask("acme-plain")
    [plain] = start_all(cluster)  # Nor do those that wait for their turn keep the company's place.
    cluster.age(plain.id, 61)
    Execution.objects.filter(pk=plain.id).update(due_at=database_now())
    cluster.finish(holder)
    assert companies_of(start_all(cluster)) == ["globex"]
    assert Execution.objects.filter(gate__startswith="company:").count() == 1, "only the first is moved"


def test_a_slot_that_waits_for_its_company_is_not_late_and_a_deadline_says_why(cluster):
    acme = Scheduler("acme")
    acme.set_concurrency(1)
    cluster.apply(job("acme-urgent", start_deadline="1m"), scheduler=acme)
    ask("acme-plain")
    start_all(cluster)
    [key] = ask("acme-urgent")
    Execution.objects.filter(pk=key).update(late_at=database_now())
    expiry.excuse_waits(database_now())
    assert cluster.row(key).late_at is None
    start_all(cluster)
    cluster.age(key, 61)
    expiry.skip_overdue()
    assert view("acme", key).reason.endswith("the company had as many runs as its concurrency allows.")


def test_a_batch_under_a_limit_costs_as_many_statements_as_one_row(cluster, monkeypatch):
    Scheduler("acme").set_concurrency(100)
    statements, run = [], sql.run
    monkeypatch.setattr(sql, "run", lambda text, **values: statements.append(text) or run(text, **values))
    counts = []
    for rows in (1, 20):
        ask("acme-plain", rows)
        claimer = Claimer(cluster.boot)
        statements.clear()
        assert len(claimer.claim(AMPLE) + claimer.claim(AMPLE)) == rows
        counts.append(len(statements))
    assert counts == [5, 5]


@pytest.mark.skipif(connection.vendor != "postgresql", reason="PostgreSQL's row locks")
def test_racing_claimers_keep_both_limits_while_the_companys_row_is_locked(committing_engine, configure):
    cluster = with_companies(committing_engine, configure)
    cluster.scheduler.save_semaphore("sefaz", 3, shared=True)
    Scheduler("acme").set_concurrency(2)
    for name in ("acme-sync", "acme-plain", "globex-sync"):
        ask(name, 10)
    running, seen, lock = [], [], threading.Lock()

    def process():
        while Execution.objects.filter(status="PREPARING").exists():
            runs = claim_for(cluster.boot, Room(2, 2, 2))
            with lock:
                running.extend(runs)
                seen.append([run.job_name for run in running])
            for run in runs:
                database_now()  # Gives the others a turn.
                with lock:
                    running.remove(run)
                cluster.finish(run)
        connection.close()

    threads = [threading.Thread(target=process, daemon=True) for _ in range(3)]
    with transaction.atomic():
        list(Company.objects.select_for_update())
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(60)
    assert Execution.objects.filter(status="SUCCESS").count() == 30
    assert max(sum(name.startswith("acme") for name in names) for names in seen) <= 2
    assert max(sum(name.endswith("sync") for name in names) for names in seen) <= 3
