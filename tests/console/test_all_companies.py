"""The screens of all companies, for someone whose role differs from one company to the next."""

import re
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.db import connection, transaction
from django.test import Client
from django.test.utils import CaptureQueriesContext

from executors.models import Company, Executor, FeatureFloor, Tag
from orchestration.models import Execution
from scheduler_project import Scheduler
from scheduler_project.console.routes import ALL_COMPANIES_ROUTES
from tests.console.conftest import JOBS, an_execution, an_executor, url
from tests.console.test_portuguese import english_in
from tests.console.test_saving import words
from tests.support.contents import stored

ALL = "/admin/all-companies/"
SUPERUSERS = [route for route in ALL_COMPANIES_ROUTES if "/shared/" in route.path]
MEMBERS = [route for route in ALL_COMPANIES_ROUTES if route not in SUPERUSERS]
PAGES = [route for route in MEMBERS if "GET" in route.methods]


@pytest.fixture
def dead(acme):
    """The same jobs in acme, globex and initech, and in each a dead letter and a run."""
    Scheduler().add_company("initech")
    an_executor("initech-server")
    Executor.objects.update(companies=["initech"])
    FeatureFloor.objects.get_or_create(level=1)  # That executor passes for version 0.1.0.
    letters = {}
    for slug in ("acme", "globex", "initech"):
        Scheduler(slug).apply(JOBS)
        letters[slug] = an_execution("report", "NO_JOBINFO", company=slug, dead_letter=True).pk
        an_execution("backup", "RUNNING", company=slug)
    Scheduler("initech").save_job({"name": "secret-plan", "python": "f"})
    return letters


def member(language="en", **roles):
    user = User.objects.create(username=f"user-{User.objects.count()}")
    for slug, role in roles.items():
        Scheduler(slug).set_member(user.username, role)
    client = Client(headers={"Accept-Language": language})
    client.force_login(user)
    return client


def forms(execution):
    return {
        "run": {"job": "report"},
        "pause": {"job": "report"},
        "resume": {"job": "backup"},
        "hold": {"duration": "2h"},
        "end_hold": {},
        "silence": {"job": "report", "duration": "2h", "reason": "Upgrade"},
        "end_silence": {},
        "replay": {"execution": execution},
        "dismiss": {"execution": execution},
        "replay_no_handler": {},
    }


def changed_companies(before):
    """The slugs of those whose rows differ. Each change is audited, so none escapes this."""
    slugs = set()
    for model, rows in stored().items():
        if hasattr(model, "company"):
            place = [field.name for field in model._meta.concrete_fields].index("company")
            ids = {row[place] for row in rows if row not in before[model]}
            ids |= {row[place] for row in before[model] if row not in rows}
            slugs.update(Company.objects.filter(pk__in=ids).values_list("slug", flat=True))
    return slugs


def test_whoever_has_several_companies_lands_on_all_of_them(dead, signed_in):
    superuser = signed_in("superuser")
    superuser.get(url("jobs/", "default"))

    for client, count in ((superuser, 3), (member(acme="viewer", globex="viewer"), 2)):
        home = client.get("/admin/")
        assert home.context["title"] == "All companies"
        assert f"report in {count} of {count} companies" in " ".join(words(home).split())
    Execution.objects.update(status="SUCCESS")
    assert "No job is broken in any company." in superuser.get("/admin/").text
    alone = member(globex="viewer").get("/admin/")
    assert (alone.context["title"], alone.context["company"].slug) == ("Now", "globex")
    assert ALL not in alone.text


@pytest.mark.parametrize("role", ["viewer", "operator", "admin"])
def test_the_pages_show_only_ones_own_companies_and_change_nothing(dead, role):
    client = member("pt-br", acme=role, globex="viewer")
    Scheduler("initech").hold()
    Scheduler().all_companies().silence(duration=timedelta(hours=1), reason="Migração")
    before = stored()

    for route in PAGES:
        response = client.get(ALL + route.path)
        assert response.status_code == (403 if "POST" in route.methods and role == "viewer" else 200), (
            route.name
        )
        assert not re.search("initech|secret-plan", response.text), route.name
        if route.name in ("now", "grid", "history", "dead_letters"):
            for slug in ("acme", "globex"):
                assert url(f"executions/{dead[slug]}/", slug) in response.text, route.name
            assert english_in(words(response)) == [], route.name
    assert "secret-plan" not in client.get(ALL + "jobs/?q=secret").text
    assert client.get(ALL + "history/?job=secret-plan").context["executions"] == []
    assert stored() == before


def test_a_button_changes_only_the_companies_where_one_is_an_operator(dead):
    operator, viewer = member(acme="operator", globex="viewer"), member(acme="viewer", globex="viewer")
    Scheduler().all_companies().hold()
    Scheduler().all_companies().silence(duration=timedelta(hours=1), reason="Upgrade")
    before, filled = stored(), forms(dead["acme"])
    posts = [route for route in MEMBERS if "POST" in route.methods]
    assert {route.name for route in posts} == filled.keys()
    forged = Client(enforce_csrf_checks=True)
    forged.cookies = operator.cookies

    for route in posts:
        address = ALL + route.path
        for refused in (viewer, forged):
            assert refused.post(address, filled[route.name]).status_code == 403, route.name
        assert Client().get(address)["Location"].startswith("/admin/login/")
        assert stored() == before
        with transaction.atomic():
            assert operator.post(address, filled[route.name]).status_code == 302, route.name
            assert changed_companies(before) == {"acme"}, route.name
            transaction.set_rollback(True)
    for slug in ("globex", "initech"):
        for path in ("history/replay/", "history/dismiss/"):
            operator.post(ALL + path, {"execution": dead[slug]})
    assert stored() == before


def test_the_shared_rules_are_for_a_superuser_alone(dead, signed_in):
    admin, superuser = member(default="admin", acme="admin"), signed_in("superuser")
    Scheduler().save_shared_alerts(["oncall@example.com"])
    Scheduler().set_shared_secret("HOOK", "value")
    before, form = stored(), {"name": "HOOK", "value": "other"}

    for route in SUPERUSERS:
        method = "get" if "GET" in route.methods else "post"
        assert getattr(admin, method)(ALL + route.path, form).status_code == 403, route.name
        assert admin.post(ALL + route.path, form).status_code in (403, 405), route.name
    assert stored() == before
    for route in SUPERUSERS:
        method = "get" if "GET" in route.methods else "post"
        assert getattr(superuser, method)(ALL + route.path, form, follow=True).status_code == 200, route.name
    assert Scheduler().shared_secrets() == []


def test_a_page_says_what_was_passed_over_and_offers_only_what_may_be_done(dead):
    client = member(acme="operator", globex="viewer")

    told = client.post(ALL + "jobs/pause/", {"job": "report"}, follow=True)

    assert [str(one) for one in told.context["messages"]] == [
        "Nothing was changed where you are only a viewer: globex.",
        "Paused in 1 company.",
    ]
    assert re.findall(r"/c/(\w+)/executions/\d+/stop/", told.text) == ["acme"]
    ticks = re.findall(r'name="execution" value="(\d+)"', client.get(ALL + "history/dead-letters/").text)
    assert ticks == [str(dead["acme"])]


def test_a_jobs_name_stays_text(dead):
    name = '<i>"a&b"</i>'
    Scheduler("acme").save_job({"name": name, "python": "f"})
    an_execution(name, "FAIL")
    client = member(acme="operator", globex="viewer")

    for path in ("", "grid/", "jobs/", "history/"):
        page = client.get(ALL + path).text
        assert "&lt;i&gt;&quot;a&amp;b&quot;" in page
        assert '<i>"a' not in page
        assert "&amp;lt;" not in page


@pytest.mark.exhaustive
def test_the_number_of_queries_does_not_grow_with_the_companies(dead, signed_in):
    client = signed_in("superuser")

    def counts():
        found = {}
        for route in PAGES:
            with CaptureQueriesContext(connection) as queries:
                client.get(ALL + route.path)
            found[route.name] = len(queries)
        return found

    few = counts()
    for slug in "abcd":
        Scheduler().add_company(slug)
        Scheduler(slug).apply(JOBS)
        an_execution("report", "FAIL", company=slug, dead_letter=True)
        an_execution("backup", "RUNNING", company=slug)
    assert Execution.objects.count() == 14
    assert counts() == few


def test_an_executors_card_sums_up_300_companies(acme, signed_in):
    server = an_executor("server-a")
    made = Company.objects.bulk_create(Company(slug=f"customer-{n}", primary=server) for n in range(300))
    Tag.objects.bulk_create(Tag(company=company, name="ERP", executor=server) for company in made)

    card = words(signed_in("superuser").get(url("executors/"))).partition("server-a")[2]

    assert re.search(r"300 companies:\s+ERP", card)
    assert "and 295 more" in card
