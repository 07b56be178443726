"""No form overwrites what its sender has not seen, does its work twice, or locks them out."""

import re
from concurrent.futures import ThreadPoolExecutor
from html import unescape
from threading import Barrier

import pytest
from django.contrib.auth.models import User
from django.db import connection
from django.test import Client
from django.utils.html import strip_tags

from orchestration.models import Execution
from scheduler_project.console.submissions import SAVED_COOKIE
from tests.console.conftest import filled_in, url

EDITOR = url("job/edit/?name=report")
DAILY, HOURLY = {"cron": "0 6 * * *", "timezone": "UTC"}, {"every": "1h", "timezone": "UTC"}
REPORT = {"name": "report", "python": "reports.daily", "triggers": [DAILY]}
KEY = {"submission": "a" * 32}


def words(response):
    return " ".join(unescape(strip_tags(response.text.replace("><", "> <"))).split())


def keys(differences):
    return [one.key for one in differences]


def test_the_second_to_save_a_job_is_shown_the_firsts_work_and_both_are_kept(acme, signed_in):
    client = signed_in("admin", language="pt-br")
    typed = filled_in(client.get(EDITOR)) | {"description": "Mine"}
    theirs = REPORT | {"python": "reports.weekly", "triggers": [DAILY, HOURLY]}
    acme.save_job(theirs)

    shown = client.post(EDITOR, typed)

    assert acme.job("report").spec.as_data() == theirs
    assert "Função Antes: reports.daily Depois: reports.weekly Gatilho 2 Depois: A cada: 1h" in words(shown)
    assert keys(shown.context["conflict"].mine) == ["description"]
    assert client.post(EDITOR, filled_in(shown)).status_code == 302
    assert acme.job("report").spec.as_data() == theirs | {"description": "Mine"}


def test_a_pause_and_an_edit_stay_with_their_trigger_when_it_moves(acme, signed_in):
    acme.save_job(REPORT | {"triggers": [DAILY, HOURLY]})
    client = signed_in("admin")
    typed = filled_in(client.get(EDITOR)) | {"triggers-1-every": "2h"}
    acme.save_job(REPORT | {"triggers": [HOURLY | {"paused": True}, DAILY]})

    client.post(EDITOR, filled_in(client.post(EDITOR, typed)))

    assert acme.job("report").spec.as_data()["triggers"] == [HOURLY | {"every": "2h", "paused": True}, DAILY]


def test_what_the_editor_does_not_show_is_kept_without_asking(acme, signed_in):
    client = signed_in("admin")
    typed = filled_in(client.get(EDITOR)) | {"description": "Mine"}
    acme.pause("report")
    acme.pause("report", trigger=acme.job("report").triggers[0].id)
    acme.save_alerts(["dba@example.com"], job="report")

    assert client.post(EDITOR, typed).status_code == 302
    spec = acme.job("report").spec
    assert (spec.description, spec.paused, spec.triggers[0].paused, len(spec.alerts)) == (
        "Mine",
        True,
        True,
        1,
    )


@pytest.mark.parametrize(
    ("theirs", "replaced"),
    [({"python": "theirs"}, {"python"}), ({"python": None, "command": "true"}, {"python", "command"})],
)
def test_where_both_changed_one_thing_the_form_keeps_mine_and_says_what_it_replaces(
    acme, signed_in, theirs, replaced
):
    client = signed_in("superuser")
    typed = filled_in(client.get(EDITOR)) | {"python": "mine"}
    acme.save_job(REPORT | theirs)

    shown = client.post(EDITOR, typed)

    assert set(keys(shown.context["conflict"].mine)) == replaced
    acme.save_job(REPORT | theirs | {"timeout": "1m"})
    again = client.post(EDITOR, filled_in(shown))
    assert keys(again.context["conflict"].theirs) == ["timeout"]
    client.post(EDITOR, filled_in(again))
    assert acme.job("report").spec.as_data() == REPORT | {"python": "mine", "timeout": "1m"}


def test_open_forms_follow_a_renamed_job_though_another_takes_its_name(acme, signed_in):
    client, run, alerts = signed_in("admin"), url("job/run/?name=report"), url("alerts/edit/?job=report")
    forms = {address: filled_in(client.get(address)) for address in (EDITOR, run, alerts)}
    acme.save_job(REPORT | {"name": "renamed"}, rename_from="report")
    assert client.get(EDITOR).context["job"].name == "renamed"
    acme.save_job(REPORT)

    client.post(EDITOR, filled_in(client.post(EDITOR, forms[EDITOR] | {"description": "Mine"})))
    client.post(run, forms[run])
    client.post(alerts, forms[alerts] | {"form-0-to": "dba@example.com"})

    assert acme.job("report").spec.as_data() == REPORT
    assert acme.job("renamed").description == "Mine"
    assert len(acme.history("renamed")) == len(acme.alerts("renamed")) == 1


def test_what_was_deleted_meanwhile_is_made_anew_only_after_saying_so(acme, signed_in):
    client, calendar = signed_in("admin"), url("calendar/?name=br")
    forms = {address: filled_in(client.get(address)) for address in (EDITOR, calendar)}
    acme.delete("report")
    acme.delete_calendar("br")

    for address, form in forms.items():
        shown = client.post(address, form)
        assert "deleted meanwhile" in shown.text
        assert client.post(address, filled_in(shown)).status_code == 302
    assert acme.job("report").spec.as_data() == REPORT
    assert acme.calendars()[0].spec.country == "BR"


def test_two_edits_of_a_calendar_are_merged(acme, signed_in):
    window = {"start": "2099-03-06T22:00-03:00", "end": "2099-03-07T04:00-03:00"}
    acme.save_calendar("br", {"country": "BR", "closed": ["2099-01-01"], "blackouts": [window]})
    client, editor = signed_in("admin"), url("calendar/?name=br")
    typed = filled_in(client.get(editor)) | {"closed": "2099-01-01\n2099-01-02"}
    acme.save_calendar("br", {"country": "BR", "closed": ["2099-01-03"]})

    shown = client.post(editor, typed)
    assert keys(shown.context["conflict"].theirs) == ["closed", "blackouts[0]"]
    client.post(editor, filled_in(shown))

    assert acme.calendars()[0].spec.as_data() == {"country": "BR", "closed": ["2099-01-02", "2099-01-03"]}


@pytest.mark.parametrize("job", [None, "report"])
def test_two_edits_of_alert_rules_are_merged(acme, signed_in, job):
    acme.save_alerts(["ops@example.com"], job=job)
    client, editor = signed_in("admin"), url(f"alerts/edit/?job={job or ''}")
    typed = filled_in(client.get(editor)) | {"form-1-to": "mine@example.com"}
    acme.save_alerts(["theirs@example.com"], job=job)

    shown = client.post(editor, typed)
    assert "theirs@example.com" in words(shown)
    client.post(editor, filled_in(shown))

    assert [rule.destinations for rule in acme.alerts(job)] == [["theirs@example.com"], ["mine@example.com"]]


def test_two_edits_of_one_rule_leave_one_rule_without_the_destination_that_was_removed(acme, signed_in):
    acme.save_alerts([{"to": ["ops@example.com", "gone@example.com"]}])
    client, editor = signed_in("admin"), url("alerts/edit/")
    typed = filled_in(client.get(editor)) | {"form-0-running_longer_than": "1h"}
    acme.save_alerts(["ops@example.com"])

    client.post(editor, filled_in(client.post(editor, typed)))

    [rule] = acme.alerts()
    assert rule.spec.as_data() == {"to": ["ops@example.com"], "running_longer_than": "1h"}


def test_a_workweek_that_is_set_back_to_its_default_is_not_taken_for_an_empty_one(acme, signed_in):
    acme.save_calendar("br", {"workweek": "mon-sat"})
    client, editor = signed_in("admin"), url("calendar/?name=br")
    typed = filled_in(client.get(editor)) | {"workweek": ["mon", "tue", "wed", "thu", "fri"]}
    acme.save_calendar("br", {"workweek": "mon-sun"})

    client.post(editor, filled_in(client.post(editor, typed)))

    assert list(acme.calendars()[0].spec.workweek) == typed["workweek"]


def hidden_fields(page, action):
    """Of each of the page's forms that is sent there, in order."""
    forms = re.findall(f'<form[^>]*action="{url(action)}".*?</form>', page.text, re.S)
    return [dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', form)) for form in forms]


@pytest.mark.parametrize(
    ("screen", "action", "listing", "name", "first", "second"),
    [
        ("semaphores/", "semaphores/save/", "semaphores", {"name": "ERP"}, {"limit": 5}, {"limit": 7}),
        ("tags/", "tags/bind/", "tags", {"name": "fast"}, {"executor": "server-b"}, {"executor": "server-a"}),
        (
            "companies/",
            "members/save/",
            "members",
            {"user": "colleague"},
            {"role": "admin"},
            {"role": "operator"},
        ),
        ("companies/", "secrets/save/", "secrets", {"name": "key"}, {"value": "one"}, {"value": "two"}),
    ],
)
def test_neither_a_new_form_nor_a_stale_row_overwrites(
    acme, things, signed_in, screen, action, listing, name, first, second
):
    def stored():
        return [one.revision for one in getattr(acme, listing)()]

    client = signed_in("superuser")
    row, *_, new = hidden_fields(client.get(url(screen)), action)
    before = stored()

    assert "already exists" in client.post(url(action), new | name | first, follow=True).text
    assert stored() == before
    client.post(url(action), row | first)
    saved = stored()
    assert "changed meanwhile" in client.post(url(action), row | second, follow=True).text
    assert stored() == saved != before


def test_a_name_and_a_description_are_not_overwritten_unseen(acme, things, signed_in):
    client = signed_in("superuser")
    for screen, action, field in (
        ("companies/", "companies/rename/", "name"),
        ("executors/", f"executors/{things.online}/describe/", "description"),
    ):
        [form] = hidden_fields(client.get(url(screen)), action)
        client.post(url(action), form | {field: "The first's"})
        shown = words(client.post(url(action), form | {field: "The second's"}, follow=True))
        assert "changed meanwhile" in shown
        assert "The first's" in shown


def test_a_short_hold_does_not_replace_one_that_was_begun_meanwhile(acme, signed_in):
    def send(page):
        revision = re.search(r'name="revision" value="(\w+)"', page.text)[1]
        return client.post(url("hold/"), {"duration": "10m", "revision": revision})

    client = signed_in("operator")
    opened = client.get(url("hold/"))
    acme.hold()

    shown = send(opened)

    assert "already exists" in shown.text
    assert (acme.hold_state().until, shown.context["form"]["duration"].value()) == (None, "10m")
    assert send(shown).status_code == 302
    assert acme.hold_state().until


def test_an_old_page_of_an_account_does_not_give_back_its_rights(signed_in):
    client, bia = signed_in("superuser"), User.objects.create_superuser("bia")
    page = f"/admin/auth/user/{bia.pk}/change/"
    typed = {"username": "bia", "first_name": "Bia", "is_active": "on", "is_superuser": "on"}

    def revision(response):
        return {"revision": re.search(r'name="revision" value="(\w+)"', response.text)[1]}

    opened = revision(client.get(page))
    User.objects.filter(pk=bia.pk).update(is_superuser=False)
    shown = client.post(page, typed | opened)

    assert "Superuser status: No" in shown.text
    assert not User.objects.get(pk=bia.pk).is_superuser
    assert client.post(page, typed | revision(shown)).status_code == 302


def test_a_connection_that_is_given_a_new_url_is_still_probed(acme, signed_in):
    acme.set_secret("ERP", "redis://127.0.0.1:1", connection=True)
    client = signed_in("superuser")
    row, _ = hidden_fields(client.get(url("companies/")), "secrets/save/")

    assert (
        "Saved."
        in client.post(url("secrets/save/"), row | {"value": "redis://127.0.0.1:2"}, follow=True).text
    )
    assert acme.secrets()[0].is_connection


@pytest.mark.parametrize(
    ("path", "form"),
    [
        ("jobs/run/", {"job": "report"}),
        ("job/run/?name=report", {"params": '{"a": 1}'}),
        (
            "job/backfill/?name=report",
            {"start": "2020-01-01T00:00", "end": "2020-01-02T00:00", "limit": 5, "confirm": ""},
        ),
    ],
)
def test_a_form_that_is_sent_twice_runs_once(acme, signed_in, path, form):
    client = signed_in("operator")
    first = client.post(url(path), form | KEY)
    acme.stop(Execution.objects.get().pk)

    second = client.post(url(path), form | KEY)

    assert (second.url, Execution.objects.count()) == (first.url, 1)
    assert second.cookies[SAVED_COOKIE].value == KEY["submission"]
    client.post(url(path), form | {"submission": "b" * 32})
    assert Execution.objects.count() == 2


@pytest.mark.django_db(transaction=True)
def test_a_form_that_arrives_several_times_at_once_runs_once(acme, signed_in):
    if connection.vendor == "sqlite":
        pytest.skip("The test database is in memory, where threads do not wait for each other's locks.")
    cookies, together = signed_in("operator").cookies, Barrier(4)

    def send(_):
        client = Client()
        client.cookies.update(cookies)
        together.wait(30)
        try:
            return client.post(url("jobs/run/"), {"job": "report"} | KEY).url
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(send, range(4)))) == Execution.objects.count() == 1


def test_a_refused_form_can_be_sent_again(acme, signed_in):
    client, form = signed_in("operator"), {"job": "later"} | KEY
    assert SAVED_COOKIE not in client.post(url("jobs/run/"), form).cookies
    acme.save_job(REPORT | {"name": "later"})

    client.post(url("jobs/run/"), form)

    assert len(acme.history("later")) == 1


@pytest.mark.parametrize("has_lost_its_cookies", [False, True])
def test_a_button_pressed_after_expiry_leads_back_to_its_page(acme, has_lost_its_cookies):
    client = Client(enforce_csrf_checks=has_lost_its_cookies, headers={"Accept-Language": "en"})

    login = client.post(url("jobs/run/"), {"job": "report", "back": url("jobs/?q=r")}, follow=True)

    assert "sign-in had expired" in login.text
    assert login.context["next"] == url("jobs/?q=r")
    assert not Execution.objects.exists()


@pytest.mark.parametrize("has_lost_its_cookies", [False, True])
def test_the_pages_of_accounts_and_logging_out_mind_expiry_too(acme, has_lost_its_cookies):
    client = Client(enforce_csrf_checks=has_lost_its_cookies, headers={"Accept-Language": "en"})

    for page in ("/admin/auth/user/add/", "/admin/password_change/"):
        login = client.post(page, follow=True)
        assert ("sign-in had expired" in login.text, login.context["next"]) == (True, page)
    login = client.post("/admin/logout/", follow=True)
    assert ("sign-in had expired" in login.text, login.context["next"]) == (False, "/admin/")


def test_a_button_of_someone_who_was_removed_meanwhile_leads_back_to_its_page(acme, signed_in):
    client = signed_in("operator")
    acme.remove_member(acme.members()[0].user)

    login = client.post(url("jobs/run/"), {"job": "report", "back": url("jobs/")}, follow=True)

    assert login.context["next"] == url("jobs/")


def test_the_only_superuser_cannot_lock_everyone_out(acme):
    root, client = (
        User.objects.create_superuser("root", password="x"),
        Client(headers={"Accept-Language": "en"}),
    )
    User.objects.create_superuser("no-password")
    client.force_login(root)
    page = f"/admin/auth/user/{root.pk}/"
    attempts = [
        (f"{page}change/", {"username": "root", "is_active": "on"}),
        (f"{page}change/", {"username": "root", "is_superuser": "on"}),
        (f"{page}password/", {"usable_password": "false", "unset-password": "1"}),
        (f"{page}delete/", {"post": "yes"}),
        ("/admin/auth/user/", {"action": "delete_selected", "_selected_action": root.pk, "post": "yes"}),
    ]

    for address, form in attempts:
        assert "no superuser who can sign in" in client.post(address, form, follow=True).text, form
    assert User.objects.filter(pk=root.pk, is_superuser=True, is_active=True, password=root.password).exists()
    User.objects.create_superuser("second", password="x")
    client.post(*attempts[0])
    assert not User.objects.get(pk=root.pk).is_superuser


def test_accounts_and_their_rights_are_in_the_audit_of_superusers(acme, signed_in):
    client, password = signed_in("superuser", language="pt-br"), "a long pass phrase"
    passwords = {"password1": password, "password2": password, "usable_password": "true"}
    client.post("/admin/auth/user/add/", {"username": "bia", **passwords})
    page = f"/admin/auth/user/{User.objects.get(username='bia').pk}/"
    client.post(f"{page}change/", {"username": "bia", "is_active": "on", "is_superuser": "on"})
    client.post(f"{page}password/", passwords)
    bia = Client()
    bia.force_login(User.objects.get(username="bia"))
    bia.post(
        "/admin/password_change/",
        {"old_password": password, "new_password1": "another phrase", "new_password2": "another phrase"},
    )
    User.objects.create_superuser("stays", password="x")
    client.post(f"{page}delete/", {"post": "yes"})

    verbs = [entry.action.removeprefix("account.") for entry in acme.audit() if entry.subject == "bia"]
    assert verbs == ["deleted", "password_changed", "password_changed", "updated", "created"]
    assert "alterou a conta bia Superusuário Antes: Não Depois: Sim" in words(client.get(url("audit/")))
    assert "bia" not in words(signed_in("admin").get(url("audit/"))).split()


@pytest.mark.parametrize("role", ["viewer", "admin"])
def test_the_audits_details_are_in_portuguese(acme, things, signed_in, role):
    acme.save_job(
        REPORT
        | {
            "name": "novo",
            "overlap": "queue",
            "retries": {"attempts": 2},
            "triggers": [DAILY | {"misfire": "skip"}],
        },
        rename_from="report",
    )
    acme.save_job({"name": "web", "http": "https://ana:hunter2@erp.example/"})
    acme.set_member("colleague", "operator", server_access=True)
    acme.set_secret("ERP", "redis://127.0.0.1:1", connection=True)

    shown = words(signed_in(role, language="pt-br").get(url("audit/")))

    assert "Nome anterior: report" in shown
    assert "hunter2" not in shown
    english = "role|operator|server_access|connection|was|overlap|queue|retries|triggers|misfire|skip|True"
    assert re.findall(rf"\b({english})\b", shown.partition("Filtrar")[2]) == []


def test_a_page_that_refreshes_itself_leaves_the_answer_to_a_form_for_the_window_that_sent_it(signed_in):
    client = signed_in("operator")
    refused = client.post(url("jobs/run/"), {"job": "gone"})

    in_another_window = client.get(url("jobs/"), headers={"X-Refresh": "1"})

    assert "named 'gone'" not in words(in_another_window)
    assert "named 'gone'" in words(client.get(refused.url))
