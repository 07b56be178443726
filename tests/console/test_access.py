"""Every route, as each role and as another company's user."""

from datetime import timedelta

import pytest
from django.contrib.auth.models import Permission, User
from django.db import transaction
from django.test import Client

from executors.models import Executor, FeatureFloor
from scheduler_project import Scheduler
from scheduler_project.console.routes import ALL_COMPANIES_ROUTES, ROUTES
from tests.console.conftest import an_execution, url
from tests.support.contents import stored
from triggers.models import Job, Semaphore

RANKS = ("viewer", "operator", "admin", "server", "superuser")
NO_TRIGGERS = {"triggers-TOTAL_FORMS": 0, "triggers-INITIAL_FORMS": 0}
PAGES = {
    **dict.fromkeys(
        (
            *("now", "jobs", "job_names", "job", "history", "export", "grid", "dead_letters", "execution"),
            *("output", "executors", "maintenance_preview", "tags", "semaphores", "calendars", "companies"),
            *("forecast", "alerts", "deliveries", "silences", "audit", "export_file", "one_offs"),
        ),
        "viewer",
    ),
    **dict.fromkeys(("run_with", "run_later", "backfill", "hold", "end_hold", "silence"), "operator"),
    **dict.fromkeys(("new_job", "edit_job", "edit_calendar", "edit_alerts", "tokens"), "admin"),
    **dict.fromkeys(("versions", "make_calendar", "make_semaphore", "make_secret"), "admin"),
    "apply_file": "admin",
    "import": "server",
    **dict.fromkeys(("shared_alerts", "shared_deliveries", "edit_shared_alerts"), "superuser"),
    "retire_preview": "superuser",
    "delete_company": "superuser",
}


@pytest.fixture
def things(things):
    approval = {"approval": "operator"}
    Job.objects.filter(company__slug="acme", name="backup").update(wait_for=approval)
    things.to_approve = an_execution("backup", "PREPARING", gate="wait:approval", wait_for=approval).pk
    things.to_come = an_execution("report", "PREPARING", one_off_key="acme's key").pk
    FeatureFloor.objects.get_or_create(level=1)  # The fixture's executors pass for version 0.1.0.
    acme = Scheduler("acme")
    acme.hold(timedelta(hours=1))
    acme.silence(duration=timedelta(hours=1), reason="For acme's upgrade")
    acme.save_shared_alerts(["oncall@example.com"])
    acme.set_shared_secret("HOOK", "the-value-of-the-secret")
    for name in ("sefaz", "unused"):
        acme.save_semaphore(name, 1, shared=True)
    acme.save_job({"name": "backup-taxes", "python": "taxes", "semaphores": ["sefaz"]})
    acme.set_group("staff", "viewer", all_companies=True)
    an_execution("report", "NO_JOBINFO", dead_letter=True)
    return things


def changes(things):
    """For each route that takes a POST: the least role that may use it, and a form that changes something."""
    python = {"kind": "python", "python": "other", **NO_TRIGGERS}
    calendar = {"name": "us", "workweek": "mon", "blackouts-TOTAL_FORMS": 0, "blackouts-INITIAL_FORMS": 0}
    rule = {
        "form-TOTAL_FORMS": 1,
        "form-INITIAL_FORMS": 0,
        "form-0-to": "a@b.example",
        "form-0-events": "failed",
    }
    day = {"start": "2020-01-01T00:00", "end": "2020-01-02T00:00", "limit": 5, "confirm": ""}
    return {
        "run": ("operator", {"job": "report"}),
        "run_with": ("operator", {"params": '{"region": "sul"}'}),
        "run_later": ("operator", {"job": "report", "at": "2100-01-01T00:00"}),
        "cancel_one_off": ("operator", {}),
        "backfill": ("operator", day),
        "pause": ("operator", {"job": "report"}),
        "resume": ("operator", {"job": "backup"}),
        "hold": ("operator", {"duration": "2h"}),
        "end_hold": ("operator", {}),
        "stop": ("operator", {}),
        "approve": ("operator", {"comment": "Checked"}),
        "reject": ("operator", {}),
        "run_again": ("operator", {}),
        "replay": ("operator", {"execution": things.dead}),
        "replay_no_handler": ("operator", {}),
        "dismiss": ("operator", {"execution": things.dead}),
        "test_alert": ("operator", {}),
        "silence": ("operator", {"job": "report", "duration": "2h", "reason": "Upgrade"}),
        "end_silence": ("operator", {}),
        "new_job": ("admin", {"name": "new", **python}),
        "edit_job": ("admin", {"name": "report", **python}),
        "make_calendar": ("admin", calendar),
        "make_semaphore": ("admin", {"name": "bank", "limit": 2}),
        "make_secret": ("admin", {"name": "OTHER", "value": "another-value"}),
        "restore_version": ("admin", {"version": 1}),
        "clone": ("admin", {"job": "report"}),
        "delete_jobs": ("admin", {"job": "report"}),
        "save_semaphore": ("admin", {"name": "erp", "limit": 3}),
        "delete_semaphore": ("admin", {"name": "spare"}),
        "edit_calendar": ("admin", calendar),
        "delete_calendar": ("admin", {"name": "spare"}),
        "edit_alerts": ("admin", rule),
        "rename_company": ("admin", {"name": "Acme"}),
        "set_member": ("admin", {"user": "colleague", "role": "operator"}),
        "remove_member": ("admin", {"user": "colleague"}),
        "set_group": ("admin", {"group": "oncall", "role": "operator"}),
        "remove_group": ("admin", {"group": "oncall"}),
        "set_secret": ("admin", {"name": "OTHER", "value": "another-value"}),
        "delete_secret": ("admin", {"name": "KEY"}),
        "tokens": ("admin", {"name": "second", "role": "viewer"}),
        "revoke_token": ("admin", {"name": "deployer"}),
        "apply_file": ("admin", {"text": "companies: {acme: {name: Acme}}", "confirm": ""}),
        "import": ("server", {"kind": "crontab", "text": "0 6 * * * true", "confirm": ""}),
        "edit_shared_alerts": ("superuser", rule),
        "test_shared_alert": ("superuser", {}),
        "set_shared_secret": ("superuser", {"name": "OTHER", "value": "another-value"}),
        "delete_shared_secret": ("superuser", {"name": "HOOK"}),
        "rekey_secrets": ("superuser", {}),
        "set_concurrency": ("superuser", {"limit": 5}),
        "add_company": ("superuser", {"slug": "initech"}),
        "delete_company": ("superuser", {"slug": "acme"}),
        "maintenance": ("superuser", {"on": 1}),
        "make_primary": ("superuser", {}),
        "describe_executor": ("superuser", {"description": "Rack 3"}),
        "remove_executor": ("superuser", {}),
        "retire": ("superuser", {"to": "server-a"}),
        "bind_tag": ("superuser", {"name": "NEW", "executor": "server-a"}),
        "delete_tag": ("superuser", {"name": "FAST"}),
    }


def posts(things):
    """Each of `changes`, and the same routes with a form that asks for what is shared by all companies."""
    shared = [
        ("save_semaphore", {"name": "sefaz", "limit": 3, "shared": "on"}),
        ("delete_semaphore", {"name": "unused", "shared": "on"}),
        ("set_group", {"group": "staff", "role": "operator", "all_companies": "on"}),
        ("remove_group", {"group": "staff", "all_companies": "on"}),
    ]
    routes = {route.name: route for route in ROUTES}
    return [
        *((routes[name], needed, form) for name, (needed, form) in changes(things).items()),
        *((routes[name], "superuser", form) for name, form in shared),
    ]


def address(route, things, company="acme"):
    keys = {"stop": things.running, "approve": things.to_approve, "reject": things.to_approve}
    keys["cancel_one_off"] = things.to_come
    key = keys.get(route.name, things.dead)
    uuid = things.offline if route.name in ("remove_executor", "retire") else things.online
    path = route.path.replace("<int:key>", str(key)).replace("<uuid:uuid>", str(uuid))
    return url(path, company) + ("?name=report" if path.startswith("job/") else "")


def client_of(rank, signed_in, **options):
    return (
        signed_in("admin", server_access=True, **options) if rank == "server" else signed_in(rank, **options)
    )


def test_no_route_is_left_out(things):
    assert {route.name for route in ROUTES if "GET" in route.methods} == PAGES.keys()
    assert {route.name for route in ROUTES if "POST" in route.methods} == {*changes(things), "preview"}


@pytest.mark.parametrize("rank", RANKS)
def test_a_role_sees_its_pages_and_no_get_changes_anything(rank, signed_in, things):
    client = client_of(rank, signed_in, language="pt-br" if rank == "superuser" else "en")
    before = stored()
    for route in ROUTES:
        response = client.get(address(route, things))
        needed = PAGES.get(route.name)
        expected = 405 if needed is None else 200 if RANKS.index(rank) >= RANKS.index(needed) else 403
        assert response.status_code == expected, route.name
        assert "the-value-of-the-secret" not in response.text
    assert stored() == before


@pytest.mark.parametrize("rank", RANKS)
@pytest.mark.exhaustive
def test_a_role_changes_only_what_it_may(rank, signed_in, things):
    client = client_of(rank, signed_in)
    before = stored()
    for route, needed, form in posts(things):
        with transaction.atomic():
            status = client.post(address(route, things), form).status_code
            may = RANKS.index(rank) >= RANKS.index(needed)
            assert status in ((200, 201, 302) if may else (403,)), route.name
            assert (stored() != before) == may, route.name
            transaction.set_rollback(True)


@pytest.mark.exhaustive
def test_to_another_companys_admin_it_does_not_exist(signed_in, things):
    outsider = signed_in("admin", "globex", server_access=True)
    before, forms = stored(), changes(things)
    for route in ROUTES:
        for method in {"GET", "POST"}.intersection(route.methods):
            form = forms.get(route.name, (None, {}))[1] if method == "POST" else None
            response = getattr(outsider, method.lower())(address(route, things), form)
            assert response.status_code == 404, route.name
    assert stored() == before


@pytest.mark.exhaustive
def test_a_companys_things_cannot_be_reached_from_anothers_pages(signed_in, things):
    outsider = signed_in("admin", "globex", server_access=True)
    words = (
        "acme",
        "backup",
        "colleague",
        "deployer",
        "oncall",
        "FAST",
        "ops@example.com<",
        "reports.daily<",
    )
    pages = [address(route, things, "globex") for route in ROUTES if route.name in PAGES]
    pages += [f"/admin/all-companies/{route.path}" for route in ALL_COMPANIES_ROUTES if route.name in PAGES]
    for path in (*pages, url("history/to-come/?key=key", "globex")):
        page = outsider.get(path).text.replace('placeholder="./backup', "").replace("/opt/backup", "")
        assert [word for word in words if word in page] == [], path

    before, across = stored(not_of="globex"), {route.name for route in ALL_COMPANIES_ROUTES}
    for route, _, form in posts(things):
        paths = [address(route, things, "globex")]
        paths += [f"/admin/all-companies/{route.path}"] if route.name in across else []
        for path in paths:
            with transaction.atomic():
                assert outsider.post(path, form).status_code < 500, path
                assert stored(not_of="globex") == before, path
                transaction.set_rollback(True)


@pytest.mark.exhaustive
def test_no_page_tells_who_else_holds_a_shared_semaphore_or_waits_for_it(signed_in, things):
    FeatureFloor.objects.get_or_create(level=1)
    Scheduler("acme").save_semaphore("sefaz", 2, shared=True)
    sefaz = Semaphore.objects.get(name="sefaz").pk
    server = Executor.objects.get(uuid=things.online)
    for slug, name in (("acme", "report"), ("globex", "payroll")):
        triggers = [{"every": "1m"}]
        Scheduler(slug).save_job(
            {"name": name, "command": "true", "semaphores": ["sefaz"], "triggers": triggers}
        )
        Scheduler(slug).set_concurrency(5)
        an_execution(name, "PREPARING", company=slug, executor=server, gate=f"shared:{sefaz}")
    an_execution("payroll", "RUNNING", company="globex", executor=server, held=[sefaz])
    member = signed_in("admin", server_access=True)
    pages = {route.name: member.get(address(route, things)).text for route in ROUTES if route.name in PAGES}
    assert all("sefaz" in pages[name] for name in ("semaphores", "forecast"))
    assert [name for name, page in pages.items() if "globex" in page.lower() or "payroll" in page] == []


@pytest.mark.exhaustive
def test_every_change_needs_a_session_and_a_csrf_token(signed_in, things):
    forged = signed_in("superuser", enforce_csrf_checks=True)
    for route in ROUTES:
        assert Client().get(address(route, things))["Location"].startswith("/admin/login/")
        if "POST" in route.methods:
            assert forged.post(address(route, things)).status_code == 403


@pytest.mark.exhaustive
def test_accounts_and_celery_beat_are_for_superusers_whatever_the_model_permissions(signed_in):
    member, superuser = signed_in("admin"), signed_in("superuser")
    user = User.objects.get(username__startswith="admin-")
    user.user_permissions.set(Permission.objects.all())
    for model in ("auth/user", "django_celery_beat/periodictask", "django_celery_beat/crontabschedule"):
        for path in (f"/admin/{model}/", f"/admin/{model}/add/"):
            assert (member.get(path).status_code, superuser.get(path).status_code) == (403, 200), path
    password = f"/admin/auth/user/{user.pk}/password/"
    assert (member.get(password).status_code, superuser.get(password).status_code) == (403, 200)
    assert member.get("/admin/password_change/").status_code == 200


def test_only_a_superuser_grants_server_access(signed_in, things):
    form = {"user": "colleague", "role": "admin", "server_access": "on"}
    assert signed_in("admin", server_access=True).post(url("members/save/"), form).status_code == 403
    signed_in("superuser").post(url("members/save/"), form)
    signed_in("admin").post(url("members/save/"), {"user": "colleague", "role": "operator"})
    [member] = [one for one in Scheduler("acme").members() if one.user == "colleague"]
    assert (member.role, member.server_access) == ("operator", True)


def test_only_a_superuser_gives_a_group_a_role_in_all_companies(signed_in):
    form = {"group": "staff", "role": "viewer", "all_companies": "on"}
    admin, superuser = signed_in("admin", server_access=True), signed_in("superuser")

    assert admin.post(url("groups/save/"), form).status_code == 403
    superuser.post(url("groups/save/"), form)
    assert admin.post(url("groups/remove/"), form).status_code == 403
    assert [one.group for one in Scheduler("globex").groups()] == ["staff"]
    assert "in all companies" in admin.get(url("companies/")).text
    superuser.post(url("groups/remove/"), form)
    assert Scheduler("globex").groups() == []


def test_a_button_leads_back_only_to_this_site(signed_in):
    client = signed_in("operator")
    for back, expected in (("//elsewhere.example/", url("")), (url("jobs/?q=r"), url("jobs/?q=r"))):
        assert client.post(url("jobs/pause/"), {"job": "report", "back": back})["Location"] == expected
