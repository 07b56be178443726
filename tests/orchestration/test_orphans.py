"""A job that is deleted and made again while it runs does not run twice at once."""

from datetime import timedelta

import pytest

from orchestration.scheduling import declarations
from scheduler_project import Scheduler
from scheduler_project import job as declare
from tests.support.engine import job
from triggers import handlers


def apply(*jobs, prune=False, **sections):
    Scheduler().apply({"jobs": list(jobs), **sections}, prune=prune)


def rename(old, new):
    Scheduler().save_job(job(new), rename_from=old)


def delete(name):
    Scheduler().delete(name)


def start(engine, name):
    engine.run(name)
    return engine.claim()


WAYS = {
    "delete and apply": (lambda: (delete("a"), apply(job("a"))), "a"),
    "twice over": (lambda: (delete("a"), apply(job("a")), delete("a"), apply(job("a"))), "a"),
    "prune": (lambda: (apply(job("other"), prune=True), apply(job("a"))), "a"),
    "rename": (lambda: rename("a", "b"), "b"),
    "rename, delete and apply": (lambda: (rename("a", "b"), delete("b"), apply(job("b"))), "b"),
    "rename, and prune it back": (lambda: (rename("a", "b"), apply(job("a"), prune=True)), "a"),
    "rename another to it": (lambda: (delete("a"), rename("other", "a")), "a"),
    "clone another to it": (lambda: (delete("a"), Scheduler().clone("other", "a")), "a"),
}


@pytest.mark.parametrize("way", WAYS)
def test_the_run_still_forbids_an_overlap(engine, way):
    change, name = WAYS[way]
    apply(job("a"), job("other"))
    first = start(engine, "a")
    change()
    second = engine.run(name)
    assert engine.claim() is None
    assert engine.row(second).reason_values == {"execution": first.id}
    engine.finish(first)
    assert engine.state(first.id) == ("SUCCESS", "completed")
    assert start(engine, name)


def test_a_job_that_code_declares_again(engine, monkeypatch):
    def deploy(*names):
        monkeypatch.setattr(handlers, "_handlers", {})
        for name in names:
            declare(name, every="1h")(print)
        declarations.sync(engine.boot, watched_for=timedelta(hours=1))
        assert [view.name for view in engine.scheduler.jobs()] == list(names)

    deploy("known")
    assert start(engine, "known")
    deploy()
    deploy("known")
    assert start(engine, "known") is None


def test_a_job_with_a_run_of_its_own_waits_for_both(engine):
    apply(job("a"), job("other"))
    orphan, own = start(engine, "a"), start(engine, "other")
    delete("a")
    rename("other", "a")
    engine.finish(own)
    assert start(engine, "a") is None
    engine.finish(orphan)
    assert start(engine, "a")


def test_a_semaphore_that_was_pruned_with_the_job_is_held_again(engine):
    jobs = job("a", semaphores=["erp"]), job("b", semaphores=["erp"])
    apply(*jobs, semaphores={"erp": 1})
    first = start(engine, "a")
    apply(job("other"), prune=True)
    apply(*jobs, semaphores={"erp": 1})
    assert engine.scheduler.semaphores()[0].holders == (first.id,)
    assert start(engine, "b") is None


def test_another_companys_job_of_that_name_is_left_alone(engine, configure):
    configure(multi_tenant_enabled=True)
    apply(job("a"))
    first = start(engine, "a")
    delete("a")
    engine.scheduler.add_company("acme")
    Scheduler("acme").apply({"jobs": [job("a")]})
    assert engine.row(first.id).job_id == first.job_id
