"""Every route, as each role, with no token, and as another company."""

import inspect
import re
from datetime import timedelta
from functools import wraps

import pytest
from django.contrib.auth.models import User
from django.db import transaction
from django.urls import resolve

from executors.models import Executor, FeatureFloor
from scheduler_project.api.urls import api as ninja
from scheduler_project.facade import Scheduler
from tests.support.contents import stored
from tests.support.engine import FAILURE, Engine, job

RANKS = ("viewer", "operator", "admin", "server", "superuser")
PYTHON = {"name": "private-job", "python": "known", "description": "edited"}
RANGE = {"start": "2025-01-01", "end": "2025-01-02"}
READS = (
    *("/me", "/companies", "/jobs", "/jobs/private-job", "/jobs/private-job/upcoming", "/export"),
    *("/jobs/private-job/explain", "/placements?job=private-job", "/executions?job=private-job"),
    *("/executions", "/executions/{failed}", "/executions/{failed}/attempts", "/executions/{failed}/output"),
    "/executions/{failed}/steps",
    *("/dead-letters", "/audit", "/semaphores", "/calendars", "/secrets", "/alerts", "/alerts/deliveries"),
    *("/executors", "/executors/server-a/moves", "/tags", "/forecast", "/silences", "/hold", "/approvals"),
    *("/silences?job=private-job", "/one-offs", "/one-offs?job=private-job&key=private"),
)
READS_ACROSS = (
    "export",
    *("jobs", "executions", "executions?job=private-job", "dead-letters", "approvals", "audit", "grid"),
    *("hold", "silences", "semaphores", "alerts", "alerts/deliveries", "secrets", "one-offs"),
    *("silences?job=private-job", "grid?job=private", "audit?job=private-job"),
)
# The least rank that may make each call. All that the company has is named private-something.
CALLS = [
    *(("viewer", "GET", path, None) for path in READS),
    ("viewer", "POST", "/jobs/private-job/backfill", {**RANGE, "dry_run": True}),
    ("viewer", "GET", "/schema", None),
    (
        "viewer",
        "POST",
        "/apply?dry_run=true&diff=true",
        {"jobs": [{"name": "private-job", "command": "true"}]},
    ),
    ("admin", "POST", "/apply?diff=true", {"jobs": [PYTHON]}),
    ("admin", "POST", "/apply?dry_run=true", {"jobs": [PYTHON]}),
    ("viewer", "POST", "/check", {"jobs": [PYTHON]}),
    ("operator", "POST", "/jobs/private-job/backfill", RANGE),
    *(("operator", "POST", f"/jobs/private-job/{verb}", None) for verb in ("run", "pause", "resume")),
    *(("operator", "POST", f"/batch/{verb}", {"jobs": ["private-job"]}) for verb in ("pause", "resume")),
    *(("operator", "POST", f"/batch/{verb}", {"ids": ["{failed}"]}) for verb in ("replay", "dismiss")),
    ("operator", "POST", "/jobs/private-job/run", {"at": "2100-01-01T00:00Z", "key": "new"}),
    ("operator", "POST", "/batch/run", {"job": "private-job", "runs": [{"key": "private-key"}]}),
    ("operator", "POST", "/one-offs/cancel", {"job": "private-job", "key": "private-key"}),
    ("admin", "POST", "/jobs/known/run", None),
    ("operator", "POST", "/executions/{waiting}/stop", None),
    ("operator", "POST", "/executions/{to_approve}/approve", {"comment": "Checked"}),
    ("operator", "POST", "/executions/{to_approve}/reject", None),
    ("operator", "POST", "/dead-letters/replay", {"status": ["FAIL"]}),
    ("operator", "PUT", "/hold", {"duration": "2h"}),
    ("operator", "DELETE", "/hold", None),
    ("operator", "POST", "/silences", {"job": "private-job", "duration": "2h", "reason": "Upgrade"}),
    ("operator", "DELETE", "/silences?job=private-job", None),
    ("operator", "POST", "/alerts/test?destination=private@example.com", None),
    *(("viewer", "GET", f"/all-companies/{path}", None) for path in READS_ACROSS),
    *(
        ("operator", "POST", f"/all-companies/jobs/private-job/{verb}", None)
        for verb in ("run", "pause", "resume")
    ),
    *(
        ("operator", "POST", f"/all-companies/batch/{verb}", {"ids": ["{failed}"]})
        for verb in ("replay", "dismiss")
    ),
    ("operator", "POST", "/all-companies/dead-letters/replay", {"status": ["FAIL"]}),
    ("operator", "PUT", "/all-companies/hold", {"duration": "2h"}),
    ("operator", "DELETE", "/all-companies/hold", None),
    ("operator", "POST", "/all-companies/silences", {"duration": "2h", "reason": "Upgrade"}),
    ("operator", "DELETE", "/all-companies/silences?job=private-job", None),
    ("operator", "POST", "/all-companies/one-offs/cancel", {"job": "private-job", "key": "private-key"}),
    *(("admin", "GET", f"/all-companies/{path}", None) for path in ("tokens", "members", "groups")),
    ("admin", "POST", "/jobs", {**PYTHON, "name": "new"}),
    ("admin", "PUT", "/jobs/private-job", PYTHON),
    ("admin", "POST", "/jobs/private-job/clone", {"name": "copy"}),
    ("admin", "GET", "/versions?job=private-job", None),
    ("admin", "POST", "/versions/restore", {"job": "private-job", "version": 1}),
    ("admin", "DELETE", "/jobs/private-job", None),
    ("admin", "POST", "/batch/delete", {"jobs": ["private-job"]}),
    (
        "admin",
        "POST",
        "/apply",
        {"templates": {"t": {"jobs": [PYTHON]}}, "companies": {"default": {"use": "t"}}},
    ),
    ("admin", "POST", "/apply", {"jobs": [PYTHON]}),
    ("admin", "PUT", "/semaphores/private-semaphore", {"limit": 5}),
    ("admin", "DELETE", "/semaphores/private-semaphore", None),
    ("admin", "PUT", "/calendars/private-calendar", {"closed": ["2030-01-02"]}),
    ("admin", "DELETE", "/calendars/private-calendar", None),
    ("admin", "PUT", "/secrets/private-secret", {"value": "new"}),
    ("admin", "DELETE", "/secrets/private-secret", None),
    ("admin", "PUT", "/alerts", {"alerts": ["ana@example.com"]}),
    ("admin", "PUT", "/alerts?job=private-job", {"alerts": ["ana@example.com"]}),
    ("admin", "PATCH", "/company", {"name": "New"}),
    ("admin", "GET", "/members", None),
    ("admin", "PUT", "/members/private-user", {"role": "operator"}),
    ("admin", "DELETE", "/members/private-user", None),
    ("admin", "GET", "/groups", None),
    ("admin", "PUT", "/groups//private-group", {"role": "operator"}),
    ("admin", "DELETE", "/groups//private-group", None),
    ("admin", "POST", "/apply", {"members": [{"group": "new", "role": "admin"}]}),
    ("admin", "GET", "/tokens", None),
    ("admin", "POST", "/tokens", {"name": "new", "role": "admin"}),
    ("admin", "DELETE", "/tokens/private-token", None),
    ("server", "POST", "/jobs", {"name": "new", "command": "true"}),
    ("server", "POST", "/apply", {"jobs": [{"name": "new", "http": "http://127.0.0.1:1"}]}),
    ("server", "PUT", "/jobs/private-job", {**PYTHON, "wait_for": {"file": "/in/*"}}),
    ("server", "POST", "/jobs", {**PYTHON, "name": "new", "wait_for": {"check": "true"}}),
    ("server", "POST", "/imports/crontab", b"0 3 * * * true\n"),
    ("server", "PUT", "/alerts", {"alerts": [{"secret": "hook"}]}),
    ("server", "PUT", "/secrets/erp", {"value": "redis://127.0.0.1:1", "connection": True}),
    ("server", "POST", "/tokens", {"name": "new", "role": "admin", "server_access": True}),
    ("superuser", "POST", "/tokens", {"name": "new", "superuser": True}),
    ("superuser", "POST", "/apply", {"shared": {}, "companies": {"default": {"name": "New"}}}),
    ("superuser", "POST", "/apply", {"tags": {"new": "server-a"}}),
    ("superuser", "POST", "/imports/celery-beat", None),
    ("superuser", "PUT", "/members/private-user", {"role": "admin", "server_access": True}),
    ("superuser", "PUT", "/groups/new", {"role": "admin", "server_access": True}),
    ("superuser", "PUT", "/groups/new?all_companies=true", {"role": "viewer"}),
    ("superuser", "DELETE", "/groups/staff?all_companies=true", None),
    ("superuser", "POST", "/apply", {"members": [{"group": "new", "role": "admin", "server_access": True}]}),
    *(("superuser", "GET", f"/shared/{path}", None) for path in ("alerts", "alerts/deliveries", "secrets")),
    ("superuser", "PUT", "/shared/alerts", {"alerts": ["ana@example.com"]}),
    ("superuser", "POST", "/shared/alerts/test", None),
    ("superuser", "PUT", "/shared/secrets/private-hook", {"value": "new"}),
    ("superuser", "DELETE", "/shared/secrets/private-hook", None),
    ("superuser", "POST", "/rekey", {"check": True}),
    ("superuser", "PUT", "/company/concurrency", {"limit": 5}),
    ("superuser", "PUT", "/semaphores/for-all?shared=true", {"limit": 5}),
    ("superuser", "DELETE", "/semaphores/for-all?shared=true", None),
    ("superuser", "POST", "/apply", {"shared": {"semaphores": {"for-all": 5}}}),
    ("superuser", "POST", "/apply", {"shared": {"alerts": ["ana@example.com"]}}),
    ("superuser", "POST", "/apply", {"shared": {"members": [{"group": "new", "role": "viewer"}]}}),
    ("superuser", "POST", "/apply", {"companies": {"default": {"concurrency": 5}}}),
    ("superuser", "POST", "/companies", {"slug": "new"}),
    ("superuser", "DELETE", "/companies/other?dry_run=true", None),
    ("superuser", "DELETE", "/companies/other", None),
    ("superuser", "PUT", "/executors/server-a/maintenance", {"on": True}),
    ("superuser", "PATCH", "/executors/server-a", {"description": "Rack 2"}),
    ("superuser", "DELETE", "/executors/gone", None),
    ("superuser", "POST", "/executors/gone/retire", {"to": "server-a"}),
    ("superuser", "PUT", "/primary", {"executor": "server-a"}),
    ("superuser", "PUT", "/tags/new", {"executor": "server-a"}),
    ("superuser", "DELETE", "/tags/private-tag", None),
]
NO_ROUTE = {
    "wait": "It would hold a web thread. Poll /executions/{id}/attempts.",
    "follow": "It would hold a web thread. Poll /executions/{id}/output.",
    **{f"a{name}": f"It is the async twin of {name}." for name in ("run", "run_many", "cancel")},
    "logs": "It is the text of /executions/{id}/output.",
    "param_warnings": "It follows from /secrets.",
}


@pytest.fixture
def engine(db, configure):
    configure(ha_enabled=True, multi_tenant_enabled=True)
    return Engine()


@pytest.fixture
def calls(engine):
    scheduler = engine.scheduler
    Executor.objects.update(name="server-a")
    gone = Executor.objects.get()
    gone.pk, gone.name, gone.uuid, gone.alive_until = None, "gone", gone.boot_id, gone.booted_at
    gone.save()
    scheduler.make_primary("server-a")
    engine.apply(
        job("private-job", {"cron": "0 3 * * *"}, python="known", description="private-text"),
        job("private-payment", python="known", wait_for={"approval": "operator"}),
        tags={"private-tag": "server-a"},
        semaphores={"private-semaphore": 1},
        calendars={"private-calendar": {"workweek": "mon-sat"}},
        alerts=["private@example.com"],
    )
    ids = {"failed": engine.run("private-job")}
    engine.work(FAILURE)
    ids["to_approve"] = engine.run("private-payment")
    engine.work()
    ids["waiting"] = engine.run("private-job")
    engine.run("private-job", key="private-key")
    scheduler.test_alert()
    scheduler.silence("private-job", duration=timedelta(hours=1), reason="private-reason")
    scheduler.save_shared_alerts(["private@oncall.example"])
    scheduler.set_shared_secret("private-hook", "private-value")
    scheduler.test_shared_alert()
    scheduler.set_secret("private-secret", "private-value")
    scheduler.create_token("private-token")
    scheduler.set_member(User.objects.create(username="private-user").username, "viewer")
    scheduler.set_group("/private-group", "viewer")  # Keycloak names a group by its path.
    scheduler.set_group("staff", "viewer", all_companies=True)
    scheduler.add_company("other")
    scheduler.save_semaphore("for-all", 1, shared=True)
    FeatureFloor.objects.get_or_create(level=1)  # It is shared, and any company's hold would set it.
    return [
        (least, method, path.format(**ids), {"ids": [ids["failed"]]} if "{failed}" in str(body) else body)
        for least, method, path, body in CALLS
    ]


def as_rank(caller, rank, of=None):
    role = rank if rank in RANKS[:3] else "admin"
    return caller(role, of=of, server_access=rank == "server", superuser=rank == "superuser")


def undone(call, method, *request, inspect=lambda: None):
    """A change that was accepted is inspected, and then taken back. What a refusal left, stays."""
    with transaction.atomic():
        response = call(method, *request)
        if method != "GET" and response.status_code < 300:
            inspect()
            transaction.set_rollback(True)
    return response


def everything():
    """All that the default company has. A token's last use is the only thing that reading changes."""
    return stored(of="default", but="last_used_at")


@pytest.mark.parametrize("rank", RANKS)
def test_each_rank_may_do_its_own_part_and_no_more(calls, caller, rank):
    call, before = as_rank(caller, rank), everything()
    for least, *request in calls:
        if RANKS.index(rank) >= RANKS.index(least):
            response = undone(call, *request)
            assert response.status_code < 300, (request, response.content)
            assert b"private-value" not in response.content
        else:
            response = call(*request)
            assert response.status_code == 403, (request, response.content)
    assert everything() == before


@pytest.mark.parametrize("rank", ["viewer", "server"])
@pytest.mark.exhaustive
def test_another_companys_token_is_shown_nothing_and_changes_nothing(calls, caller, rank):
    call, before = as_rank(caller, rank, of="other"), everything()

    def nothing_changed():
        assert everything() == before

    for _, *request in calls:
        assert call(*request, Agenda_Company="default").status_code == 404, request
        response = undone(call, *request, inspect=nothing_changed)
        assert response.status_code < 500
        # A refusal repeats the name that was asked for.
        assert set(re.findall(r"private[-@]\w+", response.content.decode())) <= set(
            re.findall(r"private[-@]\w+", str(request))
        ), request
        if request[0] == "GET" and re.search(r"/private-job|/\d", request[1]):
            assert response.status_code == 404, request
    nothing_changed()


def test_a_shared_semaphore_shows_another_company_nothing_of_its_holder(calls, engine, caller):
    other = Scheduler("other")
    other.make_primary("server-a")
    engine.work()
    for one, name in ((engine.scheduler, "private-holder"), (other, "own")):
        one.save_job(job(name, python="known", semaphores=["for-all"], when_full="wait"))
    holder = engine.run("private-holder")
    engine.claim()
    waiter = other.run("own").id
    engine.claim()
    call = as_rank(caller, "server", of="other")

    [seen] = call("GET", "/semaphores").json()["items"]
    assert (seen["in_use"], seen["holders"]) == (1, [])
    assert Scheduler().execution(holder).status == "RUNNING"
    assert "for-all" in call("GET", f"/executions/{waiter}").json()["reason"]
    for path in (f"/executions/{waiter}", "/jobs/own", "/forecast", "/all-companies/semaphores", "/audit"):
        assert b"private" not in call("GET", path).content, path


def test_a_job_file_cannot_name_another_company(calls, caller):
    response = as_rank(caller, "server", of="other")(
        "POST", "/apply", {"company": "default", "jobs": [PYTHON]}
    )
    assert response.status_code == 422
    assert Scheduler().job("private-job").description == "private-text"


@pytest.mark.exhaustive
def test_no_route_answers_without_a_token_not_even_to_a_signed_in_superuser(calls, caller, client):
    client.force_login(User.objects.create(username="root", is_superuser=True, is_staff=True))
    call = caller(token="agenda_unknown")
    for _, *request in calls:
        assert call(*request).status_code == call(*request, Authorization="").status_code == 401, request


def test_the_calls_above_cover_every_route():
    def route(path):
        return re.sub(r"<(path:)?(\w+)>", r"{\2}", resolve(f"/api/v1{path.partition('?')[0]}").route)

    paths = ninja.get_openapi_schema()["paths"]
    offered = {(method.upper(), path[1:]) for path, methods in paths.items() for method in methods}
    assert {(method, route(path)) for _, method, path, _ in CALLS} == offered


@pytest.mark.exhaustive
def test_the_routes_cover_the_facade(calls, caller, monkeypatch):
    call, reached = as_rank(caller, "superuser"), set()
    public = {
        name: member for name, member in inspect.getmembers(Scheduler, inspect.isfunction) if name[0] != "_"
    }

    def noting(method):
        @wraps(method)
        def noted(*args, **kwargs):
            if inspect.currentframe().f_back.f_globals["__name__"].startswith("scheduler_project.api"):
                reached.add(method.__name__)
            return method(*args, **kwargs)

        return noted

    for name, method in public.items():
        monkeypatch.setattr(Scheduler, name, noting(method))
    for _, *request in calls:
        undone(call, *request)
    assert public.keys() - reached == NO_ROUTE.keys()
