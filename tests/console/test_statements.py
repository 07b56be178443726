"""What a screen says is so, and it leads on."""

import re
from datetime import datetime, timedelta
from html import unescape
from zoneinfo import ZoneInfo

import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

from executors import tokens
from executors.access import Actor
from executors.models import Token
from scheduler_project import Scheduler
from scheduler_project.console.views.forecast import _ticks
from tests.console.conftest import an_execution, an_executor, url
from tests.support.receivers import Webhook
from triggers.alert_urls import service_and_host


def test_a_token_is_listed_with_the_rights_that_it_has_now(acme, signed_in):
    made = {}
    for name in ("expired", "gone", "inactive", "shrunk", "whole"):
        user = User.objects.create(username=name)
        acme.set_member(name, "admin", server_access=True)
        made[name] = Scheduler("acme", actor=Actor.of_user(user)).create_token(name, "admin").token
    Token.objects.filter(name="expired").update(expires_at=timezone.now() - timedelta(days=1))
    acme.remove_member("gone")
    User.objects.filter(username="inactive").update(is_active=False)
    acme.set_member("shrunk", "viewer")

    page = signed_in("admin").get(url("tokens/"))

    listed = page.context["tokens"]
    assert [one.state for one in listed] == ["expired", "no_access", "no_access", "reduced", "working"]
    for one in listed:
        actor, _ = tokens.authenticate(made[one.name]) or (None, None)
        assert (one.rights and one.rights.role) == (actor and actor.grants[acme._company.pk].role)
    assert (page.text.count("does not work"), page.text.count("fewer rights")) == (3, 1)


def test_a_job_whose_triggers_are_all_paused_is_found_and_resumed_as_paused(acme, signed_in):
    hourly, paused = {"every": "1h"}, {"every": "2h", "paused": True}
    for name, triggers in (("stopped", [hourly | {"paused": True}, paused]), ("half", [hourly, paused])):
        acme.save_job({"name": name, "python": "f", "triggers": triggers})
    client = signed_in("operator")
    assert [job.name for job in acme.jobs(paused=True)] == ["backup", "stopped"]
    assert [job.name for job in acme.jobs(paused=False)] == ["half", "report"]
    assert 'title="Resume"' in client.get(url("job/?name=stopped")).text

    told = client.post(url("jobs/resume/"), {"job": ["stopped", "half"]}, follow=True).text

    assert "1 job resumed." in told
    assert [one.state for one in acme.job("stopped").triggers] == ["NORMAL", "NORMAL"]
    assert [one.state for one in acme.job("half").triggers] == ["NORMAL", "PAUSED"]


def test_pausing_and_resuming_a_job_leaves_its_paused_trigger_paused_and_says_so(acme, signed_in):
    acme.save_job({"name": "stopped", "python": "f", "triggers": [{"every": "1h", "paused": True}]})
    acme.pause("stopped")

    told = signed_in("operator").post(url("jobs/resume/"), {"job": "stopped"}, follow=True).text

    assert acme.job("stopped").state == "PAUSED"
    assert "Resume again" in told


@pytest.mark.parametrize(("overlap", "doomed"), [("forbid", 4), ("allow", 0)])
def test_a_backfills_preview_warns_of_the_start_deadline(acme, signed_in, overlap, doomed):
    daily = {"triggers": [{"cron": "0 6 * * *"}], "start_deadline": "25s", "overlap": overlap}
    acme.save_job({"name": "report", "python": "f", **daily})
    an_execution("report", took=10)
    week = {"start": "2020-01-01T00:00", "end": "2020-01-07T23:00", "limit": 10}

    page = signed_in("operator").post(url("job/backfill/?name=report"), week)

    assert [slot.likely_skipped for slot in page.context["slots"]] == [False] * (7 - doomed) + [True] * doomed
    assert "will run" not in page.text
    assert "has not started within 25\xa0s is skipped" in page.text


def test_the_forecasts_week_is_marked_at_midnights_also_when_the_clocks_change(signed_in):
    start = datetime.fromisoformat("2027-03-10T23:00Z")
    with timezone.override(ZoneInfo("America/New_York")):
        ticks = _ticks(start, start + timedelta(hours=168))
    assert [round(place * 168) for _, place in ticks] == [6, 30, 54, 78, 101, 125, 149]

    an_executor("server-a")
    client = signed_in("viewer")
    client.cookies["agenda_zone"] = "UTC"
    page = client.get(url("forecast/?hours=168"))
    assert f'title="{page.context["forecast"].start:%a %b %-d %H:%M} ·' in page.text


def test_the_forecast_gives_a_daily_burst_its_own_time_and_counts_the_jobs_that_it_leaves_out(
    acme, signed_in
):
    an_executor("server-a")
    burst = {"command": "true", "semaphores": ["erp"], "triggers": [{"cron": "7 4 * * *", "timezone": "UTC"}]}
    acme.apply({"jobs": [burst | {"name": name} for name in "abcdef"]})

    page = signed_in("viewer").get(url("forecast/?hours=168")).text

    times = re.findall('class="muted period">(.*?)</span>', page)
    assert len(times) >= 6
    assert all("04:07:00" in time and "–" not in time for time in times)  # noqa: RUF001
    assert page.count("And 1 more.") == len(times)


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("json://user:hunter22@127.0.0.1:1/t0ken?key=1", "JSON, 127.0.0.1"),
        ("slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ", "Slack"),
        (
            "https://hooks.slack.com/services/T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ",
            "Slack, hooks.slack.com",
        ),
        ("tgram://123456789:abcdefg_hijklmnop/1", "Telegram"),
        ("ntfy://a-secret-topic", "ntfy"),
        ("ntfys://ntfy.example.com/a-secret-topic", "ntfy, ntfy.example.com"),
    ],
)
def test_a_destination_is_described_without_its_token(address, shown):
    assert service_and_host(address) == shown


def test_the_alerts_screens_show_each_destinations_service_and_host(acme, signed_in):
    with Webhook() as webhook:
        acme.save_alerts([webhook.url])
        acme.test_alert()
    client = signed_in("admin")

    for path in ("alerts/", "alerts/deliveries/", "alerts/edit/"):
        assert "JSON, 127.0.0.1" in client.get(url(path)).text, path


def test_a_jobs_page_names_its_calendar_and_what_a_full_semaphore_does(acme, signed_in):
    trigger = {"cron": "0 6 * * *", "calendar": "br", "on_closed_day": "next"}
    acme.save_job({"name": "pay", "python": "f", "semaphores": ["erp"], "triggers": [trigger]})

    page = signed_in("viewer").get(url("job/?name=pay")).text

    assert ">br</a> · On a closed day: Move to the next open day" in page
    assert "If a semaphore is full: Abort" in page


def test_import_shows_a_refused_line_without_its_passwords_and_names_no_flag(signed_in):
    client = signed_in("admin", server_access=True)
    client.cookies["agenda_zone"] = "America%2FSao_Paulo"
    lines = (
        "TZ=UTC",
        'DB="hunter22',
        "0 25 * * * DB_PASS='hunter22 x' ./dump.sh https://me:hunter22%40@example.com",
        "@reboot mysql -phunter22 erp %hunter22",
        "0 6 * * * root ./sync.sh",
    )
    assert client.get(url("jobs/import/")).context["form"]["timezone"].value() == "America/Sao_Paulo"

    for extra in ({}, {"timezone": "Mars"}):
        page = client.post(url("jobs/import/"), {"kind": "crontab", "text": "\n".join(lines), **extra})
        verdicts = unescape(page.text.partition('id="verdicts"')[2].partition("</form>")[0])
        assert "“Time zone of the old server”" in verdicts
        assert "--" not in verdicts
        assert "hunter22" not in verdicts
        assert extra or "0 25 * * * DB_PASS=*** ./dump.sh https://***@example.com" in verdicts


def test_every_error_page_leads_somewhere(signed_in):
    member, forged = signed_in("admin"), signed_in("admin", enforce_csrf_checks=True)
    pages = [member.get("/admin/auth/user/"), forged.post(url("jobs/pause/")), member.get("/nowhere/")]
    pages.append(member.get(url("jobs/pause/")))

    assert [(page.status_code, 'href="/admin/"' in page.text) for page in pages] == [
        (403, True),
        (403, True),
        (404, True),
        (405, True),
    ]
    for _ in range(5):
        locked = Client().post("/admin/login/", {"username": "somebody", "password": "wrong"})
    assert (locked.status_code, 'href="/admin/login/"' in locked.text) == (429, True)
