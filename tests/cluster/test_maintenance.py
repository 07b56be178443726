"""Waiting for an executor's runs, the roles that come back afterwards, and retiring it."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from django.db import connection, transaction

from executors import primaries
from executors.clock import database_now
from executors.errors import Refused
from executors.models import Company, Executor
from executors.roster import load_executors
from orchestration.models import Execution
from scheduler_project import Scheduler
from tests.cluster.evidence import EACH_SECOND, UNTIL_RELEASED, function
from tests.cluster.rig import QUICK
from tests.support.engine import report


def begin_a_run(fleet, name="long"):
    fleet.define(name, tags=["A", "B"])
    fleet.scheduler.run(name)
    return fleet.claim("a")


def switch(fleet, *changes):
    """As "+a" for the beginning of a maintenance, and "-a" for its end. Returns the primary after each."""
    seen = ""
    for change in changes:
        fleet.scheduler.maintenance(change[1], change[0] == "+")
        fleet.settle()
        seen += fleet.primary_of()
    return seen


@pytest.mark.parametrize(
    ("changes", "holders"),
    [
        ("+a -a", "ba"),
        ("+a +a -a +b -b", "bbaaa"),
        ("+a +b -b -a", "bcba"),
        ("+a +b -a -b", "bcaa"),
        ("+a +b +c -c -b -a", "bcccba"),
    ],
)
def test_a_role_that_maintenance_cost_comes_back(fleet, changes, holders):
    assert switch(fleet, *changes.split()) == holders
    assert Company.objects.get().primary_owed_to is None


def test_it_comes_back_once_also_if_the_server_is_still_starting(fleet):
    switch(fleet, "+a")
    fleet.silence("a", 2000)
    assert switch(fleet, "-a") == "b"
    fleet.boot("a")
    fleet.define("untagged")
    assert fleet.scheduler.explain("untagged")[0].executor == "a"
    for _ in range(2):
        fleet.settle()
    assert fleet.primary_of() == "a"
    fleet.silence("a", 1000)
    fleet.settle()
    fleet.ping("a")
    fleet.settle()
    assert fleet.primary_of() == "b"


def test_a_choice_made_meanwhile_stands(fleet):
    switch(fleet, "+a")
    fleet.scheduler.make_primary("c")
    assert switch(fleet, "-a") == "c"


def test_an_election_that_has_not_seen_the_maintenance_yet_forgets_nothing(fleet):
    stale = list(load_executors(database_now()).values())
    switch(fleet, "+a")
    for _ in range(2):
        primaries.fill_vacancies(stale)
    fleet.settle()
    assert switch(fleet, "-a") == "a"


def test_waiting_counts_the_runs_of_every_boot(fleet):
    runs = [begin_a_run(fleet, "earlier")]
    fleet.boot("a")
    runs.append(begin_a_run(fleet, "later"))
    fleet.scheduler.run("later")
    with pytest.raises(TimeoutError, match="stays in maintenance"):
        fleet.scheduler.maintenance("a", wait=True, timeout=0)
    told = []
    fleet.scheduler.maintenance("a", wait=True, on_wait=lambda left: (told.append(left), report(runs.pop())))
    assert told == [2, 1]
    assert Execution.objects.get(status="PREPARING").executor_name == "b"


def test_waiting_fails_when_somebody_ends_the_maintenance(fleet):
    run = begin_a_run(fleet)
    with pytest.raises(Refused, match="ended the maintenance of a"):
        fleet.scheduler.maintenance(
            "a", wait=True, on_wait=lambda _: (Scheduler().maintenance("a", False), report(run))
        )


@pytest.mark.django_db(transaction=True)
def test_waiting_counts_a_claim_that_has_not_committed_yet(fleet):
    if connection.vendor == "sqlite":
        pytest.skip("A claim locks the whole database.")
    fleet.define("long", tags=["A", "B"])
    fleet.scheduler.run("long")
    claimed, may_commit = Event(), Event()

    def claim():
        with transaction.atomic():
            connection.cursor().execute("SELECT 1 FROM orchestration_execution FOR UPDATE")
            claimed.set()
            may_commit.wait(60)
        connection.close()

    with ThreadPoolExecutor(1) as threads:
        threads.submit(claim)
        try:
            assert claimed.wait(60)
            with pytest.raises(TimeoutError):
                fleet.scheduler.maintenance("a", wait=True, timeout=0)
        finally:
            may_commit.set()
    fleet.scheduler.maintenance("a", wait=True, timeout=60)


@pytest.fixture
def tenants(fleet, configure):
    """`a` is the acting primary of default, and the chosen one of acme, where it has the tag ERP."""
    configure(multi_tenant_enabled=True)
    fleet.scheduler.add_company("acme")
    Scheduler("acme").make_primary("a")
    Scheduler("acme").bind_tag("ERP", "a")
    return fleet


def holdings():
    return {
        one.name: (one.tags, one.primary_of, one.chosen_primary_of, one.maintenance)
        for one in Scheduler().executors()
    }


def test_retiring_moves_all_at_once_and_removes_it_only_after_its_last_run(tenants):
    run = begin_a_run(tenants)
    begun = tenants.scheduler.retire("a", to="c", wait=False)
    assert (begun.removed, begun.runs_left) == (False, 1)
    assert (begun.tags, begun.primary_of) == ({"default": ["A"], "acme": ["ERP"]}, ["acme", "default"])
    assert holdings()["a"] == ([], [], [], True)
    assert holdings()["c"] == (["A", "C", "ERP"], ["acme", "default"], ["acme"], False)

    def meanwhile(left):
        tenants.scheduler.bind_tag("LATE", "a")
        report(run)

    done = tenants.scheduler.retire("a", to="c", on_wait=meanwhile)
    assert (done.removed, done.tags) == (True, {"default": ["LATE"]})
    assert list(holdings()) == ["b", "c"]
    assert Execution.objects.get().status == "SUCCESS"


def test_the_roles_that_a_maintenance_had_cost_go_to_the_heir_too(tenants):
    tenants.scheduler.maintenance("a")
    tenants.scheduler.retire("a", to="c")
    assert holdings()["c"][1] == ["acme", "default"]


@pytest.mark.parametrize(
    ("heir", "refusal"),
    [("a", "from itself"), ("b", "b is not online"), ("c", "c does not serve acme"), ("d", "no executor")],
)
def test_an_heir_that_cannot_take_over_is_refused_and_nothing_changes(tenants, heir, refusal):
    tenants.silence("b", 1000)
    Executor.objects.filter(name="c").update(companies=["default"])
    before = holdings()
    with pytest.raises(Refused, match=refusal):
        tenants.scheduler.retire("a", to=heir)
    assert holdings() == before


@pytest.mark.slow
def test_a_server_is_replaced_and_then_retired_and_no_run_is_lost(make_cluster, own_postgres):
    cluster = make_cluster(2, own_postgres, links=False, **QUICK | {"AGENDA_OFFLINE_AFTER": 120})
    site, (a, b) = cluster.site, cluster.servers
    a.start().wait_until_ready()
    cluster.start()
    long_jobs = [function(name, UNTIL_RELEASED, tags=["A"]) for name in ("first", "second")]
    cluster.apply(*long_jobs, function("steady", overlap="allow", triggers=EACH_SECOND))

    def wait_through(job, *command):
        site.cli("run", job)
        cluster.wait_for_trace(job, executor="server-a")
        waiting = site.start(*command)
        waiting.wait_for_log("Waiting for 1 run")
        cluster.next_success("steady", executor_name="server-b")
        return waiting

    waiting = wait_through("first", "maintenance", "server-a", "on", "--wait")
    cluster.postgres.stop()
    waiting.wait_for_log("database.waiting")
    cluster.postgres.start()
    cluster.next_success("steady")
    assert waiting.running
    cluster.evidence.release("first")
    assert waiting.wait() == 0
    assert cluster.history("first")[0]["status"] == "SUCCESS"
    a.process.stop()
    a.start().wait_until_ready()
    site.cli("maintenance", "server-a", "off")
    cluster.next_success("steady", executor_name="server-a")

    waiting = wait_through("second", "retire", "server-a", "--to", "server-b")
    cluster.evidence.release("second")
    assert waiting.wait() == 0
    assert cluster.history("second")[0]["status"] == "SUCCESS"
    assert a.process.wait() == 78
    assert [(one["name"], one["tags"]) for one in site.json("executors")] == [(b.name, ["A", "B"])]


@pytest.mark.slow
def test_the_waiting_goes_on_across_a_reload_and_the_role_still_comes_back(make_cluster):
    cluster = make_cluster(2, links=False, **QUICK | {"AGENDA_OFFLINE_AFTER": 120})
    site, (a, _) = cluster.site, cluster.servers
    a.start().wait_until_ready()
    cluster.start().apply(
        *(function(name, UNTIL_RELEASED, tags=["A"]) for name in ("first", "second")),
        function("steady", overlap="allow", triggers=EACH_SECOND),
    )
    site.cli("run", "first")
    cluster.wait_for_trace("first", executor="server-a")
    a.site.cli("reload")
    site.cli("run", "second")
    cluster.wait_for_trace("second", executor="server-a")
    waiting = site.start("maintenance", "server-a", "on", "--wait")
    waiting.wait_for_log("Waiting for 2 runs")

    a.site.cli("reload")

    cluster.next_success("steady", executor_name="server-b")
    cluster.evidence.release("second")
    waiting.wait_for_log("Waiting for 1 run")
    assert [one["status"] for one in site.json("executors")] == ["MAINTENANCE", "ONLINE"]
    cluster.evidence.release("first")
    assert waiting.wait() == 0
    assert [cluster.history(job)[0]["status"] for job in ("first", "second")] == ["SUCCESS"] * 2
    site.cli("maintenance", "server-a", "off")
    cluster.next_success("steady", executor_name="server-a")
