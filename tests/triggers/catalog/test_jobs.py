from uuid import uuid4

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from executors.errors import NotFound, Refused
from executors.models import Executor, Tag
from tests.triggers.catalog.conftest import at, job
from triggers import catalog
from triggers.models import Calendar, Job, Link, Semaphore, Trigger
from triggers.specs import Invalid

HOURLY = {"cron": "0 * * * *"}
DECLARED = {"name": "a", "python": "a", "triggers": [HOURLY]}


def names(model=Job):
    return sorted(model.objects.values_list("name", flat=True))


def executor(name):
    times = ("booted_at", "pinged_at", "responsive_until", "alive_until", "earlier_boots_alive_until")
    return Executor.objects.create(
        uuid=uuid4(), boot_id=uuid4(), name=name, **dict.fromkeys(times, at("12:00"))
    )


@pytest.mark.parametrize(
    ("keys", "stored"),
    [
        ({"command": "ls"}, ("command", "ls", {})),
        (
            {"command": "ls", "env": {"A": 1, "B": {"secret": "S"}}, "cwd": "/tmp"},
            ("command", "ls", {"env": {"A": "1", "B": {"secret": "S"}}, "cwd": "/tmp"}),
        ),
        ({"python": "f", "args": [1, "x"]}, ("python", "f", {"args": [1, "x"]})),
        ({"task": "t"}, ("task", "t", {})),
        ({"http": "http://h/"}, ("http", "http://h/", {"method": "GET"})),
        ({"http": {"url": "http://h/", "body": {}}}, ("http", "http://h/", {"method": "POST", "body": {}})),
        ({"http": {"url": "http://h/", "method": "put"}}, ("http", "http://h/", {"method": "PUT"})),
    ],
)
def test_each_kind_is_stored_as_the_engine_reads_it(apply, keys, stored):
    apply({"name": "a", **keys})
    assert Job.objects.values_list("kind", "target", "options").get() == stored


def test_a_parameter_that_changes_only_in_type_is_a_change(apply):
    apply(job(params={"n": 1}))
    assert apply(job(params={"n": True})).changes[0].keys == ("params",)
    assert Job.objects.get().params["n"] is True


def test_a_semaphores_limit_is_changed_in_place(apply):
    apply(job(semaphores="erp"), semaphores={"erp": 1})
    assert [change.keys for change in apply(semaphores={"erp": 3}).changes] == [("limit",)]
    assert Job.objects.get().semaphores.get().capacity == 3


def test_references_match_exactly_first_then_in_any_case(apply, company):
    apply(job(name="Ação"), job(name="b"), job(name="B"), semaphores={"ERP": 1})
    apply(job(name="z", after=["AC\u0327A\u0303O ", "B"], semaphores=["erp", "Erp"]))
    spec = catalog.spec_of(catalog.find_job(company, " Z"))
    assert (spec.after, spec.semaphores) == (("Ação", "B"), ("ERP",))
    apply(job(name="cd"), job(name="CD"))
    with pytest.raises(NotFound, match="could be 'CD' or 'cd'"):
        catalog.find_job(company, "Cd")
    with pytest.raises(NotFound, match="Did you mean 'Ação'"):
        catalog.find_job(company, "açãoo")
    with pytest.raises(NotFound):
        catalog.find_job(company, "\0\udc80")


def test_a_cycle_is_named_also_when_part_of_it_is_stored(apply):
    apply(job(name="a"), job(name="b", after="a"), job(name="c", after="b"))
    with pytest.raises(Invalid, match=r"jobs\[0\].after: .*'a' after 'c' after 'b' after 'a'"):
        apply(job(name="a", after="c"))
    with pytest.raises(Invalid, match="'d' after 'd'"):
        apply(job(name="d", after="d"))
    assert (names(), Link.objects.count()) == (["a", "b", "c"], 2)


def test_a_link_that_stays_keeps_its_noted_success(apply):
    apply(job(name="z", after=["a", "b"]), job(name="a"), job(name="b"), job(name="c"))
    Link.objects.update(succeeded_execution_id=7)
    apply(job(name="z", after=["c", "a"]))
    assert dict(Link.objects.values_list("after__name", "succeeded_execution_id")) == {"a": 7, "c": None}


def test_a_job_that_another_follows_goes_only_with_it(apply):
    apply(job(name="a"), job(name="b", after="a"))
    with pytest.raises(Refused, match="'b' runs after it"):
        catalog.delete_jobs(Job.objects.filter(name="a"), at("13:00"))
    catalog.delete_jobs(Job.objects.all(), at("13:00"))
    assert names() == []


def test_pruning_deletes_what_is_left_out_but_not_what_code_declares(apply):
    shared = {"semaphores": {"used": 1, "idle": 1}, "calendars": {"used": {}, "idle": {}}}
    apply(job(name="kept"), job({**HOURLY, "calendar": "idle"}, name="old", semaphores="idle"), **shared)
    apply({**DECLARED, "semaphores": "used", "triggers": {**HOURLY, "calendar": "used"}}, in_code=True)
    applied = apply(job(name="kept", after="a"), prune=True)
    deleted = [(change.kind, change.name) for change in applied.changes if change.action == "deleted"]
    assert deleted == [("job", "old"), ("semaphore", "idle"), ("calendar", "idle")]
    assert (names(), names(Semaphore), names(Calendar)) == (["a", "kept"], ["used"], ["used"])


def test_a_pruning_file_cannot_lean_on_what_it_would_delete(apply):
    apply(job(name="old"), semaphores={"erp": 1})
    with pytest.raises(Invalid, match="Pruning keeps only") as refusal:
        apply(job(after="old", semaphores="erp"), prune=True)
    assert len(refusal.value.faults) == 2


def test_code_updates_its_job_and_leaves_an_operators_pause(apply, company):
    apply(DECLARED, in_code=True)
    catalog.set_paused(Job.objects.all(), True, at("12:30"))
    apply({**DECLARED, "timeout": 5, "paused": False, "triggers": [{"every": 9}]}, in_code=True)
    assert Job.objects.values_list("paused", "timeout", "declared_in_code").get() == (True, 5, True)
    assert Trigger.objects.values_list("every", "state", "declared_in_code").get() == (9, "PAUSED", True)
    assert catalog.export(company).jobs == ()


def test_a_file_and_code_share_a_job_without_undoing_each_other(apply, company):
    apply(DECLARED, in_code=True)
    from_file = {**DECLARED, "timeout": 5, "triggers": [{"every": 9}]}
    apply(from_file)
    assert apply(DECLARED, in_code=True).changes == apply(from_file).changes == []
    assert "not pruned" in apply(prune=True).warnings[0]
    assert Trigger.objects.count() == 2
    assert len(catalog.export(company).jobs[0].triggers) == 1
    catalog.retire_declared(Job.objects.get(), at("12:30"))
    assert Trigger.objects.get().every == 9


@pytest.mark.parametrize(("reason", "left"), [(None, []), ("paused", ["a"]), ("followed", ["a", "z"])])
def test_a_retired_job_goes_unless_something_holds_it(apply, reason, left):
    apply(DECLARED, in_code=True)
    if reason == "paused":
        catalog.set_paused(Job.objects.all(), True, at("12:30"))
    if reason == "followed":
        apply(job(name="z", after="a"))
    overtaken = catalog.retire_declared(Job.objects.get(name="a"), at("13:30"))
    assert (names(), Trigger.objects.count(), len(overtaken)) == (left, 0, reason != "paused")


def test_without_ha_bindings_are_ignored_and_job_tags_are_kept(apply):
    applied = apply(job(tags=["B", "A"]), tags={"A": "nobody"})
    assert (len(applied.warnings), names(Tag), Job.objects.get().tags) == (1, [], ["B", "A"])


def test_with_ha_tags_are_bound_by_name_or_uuid(apply, company, configure):
    configure(ha_enabled=True)
    first, twin, _ = executor("one"), executor("twin"), executor("twin")
    applied = apply(job(tags=["erp", "SPARE"]), tags={"ERP": "One"})
    assert (Tag.objects.get().executor, Job.objects.get().tags) == (first, ["ERP", "SPARE"])
    assert ["'SPARE' is not bound" in warning for warning in applied.warnings] == [True]
    Tag.objects.update(consumer_boot_id=first.boot_id)
    assert apply(tags={"ERP": "one"}).changes == []
    for reference, message in (("twin", "Use the UUID"), ("onee", "Did you mean 'one'")):
        with pytest.raises(Invalid, match=message):
            apply(tags={"ERP": reference})
    apply(tags={"erp": str(twin.uuid).upper()})
    assert Tag.objects.values_list("executor", "consumer_boot_id").get() == (twin.id, None)
    assert catalog.export(company).tags == {"ERP": str(twin.uuid)}


def test_queries_do_not_grow_with_the_jobs(apply):
    def queries(prefix, count, every):
        trigger = {"every": every, "calendar": "week"}
        jobs = [job(trigger, name=f"{prefix}{n}", semaphores="erp", after="a") for n in range(count)]
        with CaptureQueriesContext(connection) as captured:
            apply(*jobs)
        return len(captured)

    apply(job(), semaphores={"erp": 1}, calendars={"week": {}})
    for every in (5, 6):
        assert queries("few", 2, every) == queries("many", 30, every)
