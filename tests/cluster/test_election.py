from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from django.db import connection

from executors import primaries
from executors.access import Actor, Grant
from executors.clock import database_now
from executors.errors import Forbidden, Refused
from executors.models import Company
from executors.roster import load_executors
from scheduler_project import Scheduler


def test_the_oldest_boot_takes_a_vacant_role_and_keeps_it_when_the_last_holder_returns(fleet):
    assert fleet.primary_of() == "a"
    fleet.silence("a", 1000)
    fleet.settle()
    assert fleet.primary_of() == "b"
    fleet.ping("a")
    fleet.settle()
    assert fleet.primary_of() == "b"


@pytest.mark.parametrize("report", [{"consuming": False}, {"draining": True}])
def test_a_primary_that_pings_but_takes_no_work_loses_the_role(fleet, report):
    fleet.ping("a", **report)
    fleet.settle()
    assert fleet.primary_of() == "b"


def test_an_operators_choice_takes_the_role_back(fleet):
    fleet.scheduler.make_primary("c")
    assert fleet.primary_of() == "c"
    fleet.scheduler.maintenance("c")
    assert fleet.primary_of() == "a"
    fleet.scheduler.maintenance("c", on=False)
    assert fleet.primary_of() == "c"


def test_with_nobody_available_the_holder_stays(fleet):
    for name in "abc":
        fleet.silence(name, 2000)
    fleet.settle()
    assert fleet.primary_of() == "a"


def test_an_excused_holder_keeps_the_role(fleet):
    fleet.silence("a", 1000)
    executors = list(load_executors(database_now()).values())
    assert primaries.fill_vacancies(executors, excused=executors[:1]) == 0
    assert primaries.fill_vacancies(executors) == 1


def test_each_company_gets_a_primary_that_serves_it(fleet, configure):
    configure(multi_tenant_enabled=True)
    fleet.boot("a", companies=("default",))
    fleet.boot("b", companies=("acme",))
    fleet.boot("c", companies=("default",))
    for slug in ("acme", "unserved"):
        Scheduler().add_company(slug)
    assert [fleet.primary_of(slug) for slug in ("default", "acme", "unserved")] == ["a", "b", None]
    with pytest.raises(Refused, match="a does not serve acme"):
        Scheduler("acme").make_primary("a")
    fleet.boot("a", companies=("acme",))
    fleet.settle()
    assert [fleet.primary_of(slug) for slug in ("default", "acme")] == ["c", "b"]


@pytest.mark.django_db(transaction=True)
def test_of_several_that_see_a_vacancy_together_one_fills_it(fleet):
    fleet.silence("a", 1000)
    _, b, c = load_executors(database_now()).values()
    together = Barrier(6)

    def elect(executors):
        together.wait()
        try:
            return primaries.fill_vacancies(executors)
        finally:
            connection.close()

    with ThreadPoolExecutor(6) as threads:
        assert sum(threads.map(elect, [[b, c], [c, b]] * 3)) == 1
    assert fleet.primary_of() in ("b", "c")


def test_only_a_superuser_manages_executors(fleet):
    admin = Scheduler(actor=Actor("ana", "api", grants={Company.objects.get().pk: Grant("admin", True)}))
    for change in (admin.maintenance, admin.make_primary, admin.remove_executor, admin.delete_tag):
        with pytest.raises(Forbidden):
            change("a")


def test_with_ha_off_executors_and_tags_cannot_be_edited(fleet, configure):
    configure(ha_enabled=False)
    scheduler = fleet.scheduler
    for change in (scheduler.maintenance, scheduler.make_primary, lambda name: scheduler.bind_tag("X", name)):
        with pytest.raises(Refused, match="needs HA"):
            change("a")


def test_an_executor_is_removed_only_when_offline_and_without_tags(fleet):
    with pytest.raises(Refused, match="not offline"):
        fleet.scheduler.remove_executor("a")
    fleet.silence("a", 2000)
    with pytest.raises(Refused, match="still has the tag A"):
        fleet.scheduler.remove_executor("a")
    fleet.scheduler.delete_tag("a")
    fleet.scheduler.remove_executor("a")
    assert [view.name for view in fleet.scheduler.executors()] == ["b", "c"]
    assert fleet.primary_of() == "b"
