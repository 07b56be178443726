import csv
import io
import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from orchestration.models import Execution, OutputChunk
from scheduler_project.console.routes import ROUTES
from scheduler_project.facade import activity
from tests.console.conftest import an_execution, an_executor, url
from triggers.models import Trigger

LISTS = (
    *(
        "",
        "jobs/",
        "job/?name=report",
        "history/",
        "history/grid/",
        "history/dead-letters/",
        "history/export/",
    ),
    *("executors/", "tags/", "semaphores/", "calendars/", "companies/", "audit/", "tokens/", "forecast/"),
    *("alerts/", "alerts/deliveries/"),
)


def test_now_raises_the_alarm_only_when_nothing_fires_or_nobody_executes(signed_in):
    client = signed_in("viewer")
    assert "This company has no executor." in client.get(url("")).text
    an_executor("server-a")
    assert "banner alarm" not in client.get(url("")).text
    Trigger.objects.update(next_fire_at=timezone.now() - timedelta(minutes=5))
    assert "Nothing is firing." in client.get(url("")).text


def test_now_tells_trouble_from_what_was_asked_for(signed_in):
    an_execution("backup", "SKIPPED", reason="holiday", ago=500)
    an_execution("backup", "INTERRUPTED", reason="stopped", ago=400)
    an_execution("report", "FAIL", ago=300)
    missed = an_execution("report", "SKIPPED", reason="missed", ago=200)
    an_execution("report", ago=150, took=4)
    an_execution("report", "RUNNING", ago=100)
    late = an_execution("report", "PREPARING", ago=90)

    now = signed_in("viewer").get(url("")).context

    assert [(one.latest.id, one.times, one.recovered) for one in now["troubles"].shown] == [
        (missed.pk, 2, True)
    ]
    assert [one.first.id for one in now["late"].shown] == [late.pk]
    assert [(run.usual, run.overdue) for run in now["runs"].shown] == [(4, True)]
    assert (now["total"], now["went_wrong"]) == (7, 2)


def test_now_counts_a_replay_by_its_slot_and_the_dead_letters(signed_in):
    an_execution("report", "FAIL", dead_letter=True)
    replayed = [an_execution("report", status).pk for status in ("FAIL", "SUCCESS", "SUCCESS")]
    Execution.objects.filter(pk__in=replayed).update(scheduled_at=timezone.now() - timedelta(hours=5))

    now = signed_in("viewer").get(url("")).context

    assert [(one.total, one.went_wrong) for one, _ in now["periods"] if one.total] == [(3, 1), (1, 1)]
    assert now["dead_letters"] == 1


def test_the_strip_and_the_grid_read_only_a_jobs_newest(signed_in, monkeypatch):
    monkeypatch.setattr(activity, "MOST_IN_GRID", 22)
    rows = [an_execution("report", "FAIL" if ago == 25 else "SUCCESS", ago=ago) for ago in range(25, 0, -1)]
    client = signed_in("viewer")

    _, strip, _ = client.get(url("jobs/?q=report")).context["rows"][0]
    _, cells = client.get(url("history/grid/?q=report")).context["rows"][0]

    assert [one.id for one in strip] == [row.pk for row in rows[-20:]]
    assert {cell.worst for cell in cells} == {"", "SUCCESS"}


def test_history_is_filtered_and_paged(signed_in):
    failures = [an_execution("report", "FAIL", ago=ago).pk for ago in range(1, 53)]
    an_execution("report")
    an_execution("backup", "FAIL")
    client, wanted = signed_in("viewer"), {"job": "REPORT ", "status": "unsuccessful"}

    first = client.get(url("history/"), wanted).context
    second = client.get(url("history/"), wanted | {"before": first["following"]}).context

    assert [one.id for one in first["executions"] + second["executions"]] == failures
    assert second["following"] is None


def test_a_search_by_executor_finds_its_ended_and_its_live_rows(signed_in):
    rows = [an_execution("report", ago=ago, executor_name="ab"[ago % 2]) for ago in range(6)]
    type(rows[2]).objects.filter(pk=rows[2].pk).update(status="RUNNING", finished_at=None)

    found = signed_in("viewer").get(url("history/?executor=a")).context["executions"]

    assert [one.id for one in found] == [rows[0].pk, rows[2].pk, rows[4].pk]


def test_times_are_in_the_viewers_zone_which_is_named(signed_in):
    row, client = an_execution("report"), signed_in("viewer")
    client.cookies["agenda_zone"] = "Asia%2FTokyo"

    page = client.get(url(f"executions/{row.pk}/")).text

    assert f"{row.due_at + timedelta(hours=9):%H:%M:%S}</time>" in page
    assert "Asia/Tokyo" in page


def test_the_export_holds_no_formula(acme, signed_in):
    for name in ("=1+1", "@SUM(A1)", "x;-2+3"):
        acme.save_job({"name": name, "python": "f"})
        an_execution(name, exit_code=-9)

    rows = list(csv.DictReader(io.StringIO(signed_in("viewer").get(url("history/export/")).text[1:])))

    assert {(row["job"], row["exit_code"]) for row in rows} == {
        (name, "-9") for name in ("'=1+1", "'@SUM(A1)", "x;'-2+3")
    }


@pytest.mark.exhaustive
def test_what_users_wrote_stays_text(acme, signed_in):
    markup, client = "\"'><img src=x>", signed_in("superuser")
    acme.apply({"semaphores": {markup: 1}, "calendars": {markup: {}}})
    acme.save_job({"name": markup, "description": markup, "command": markup, "triggers": [{"every": "1h"}]})
    acme.rename_company(markup)
    acme.create_token(markup)
    an_executor(markup)
    acme.bind_tag(markup, markup)
    row = an_execution(
        markup,
        "FAIL",
        output=markup,
        reason="raised",
        reason_values={"error": markup},
        params={markup: markup},
    )

    for path in (*LISTS, f"executions/{row.pk}/", "job/", "job/edit/", "job/backfill/"):
        response = client.get(url(path), {} if "?" in path else {"name": markup})
        assert response.status_code == 200, path
        assert "<img src=x>" not in response.text or "export" in path, path


@pytest.mark.parametrize("typed", ["\0", "9" * 30, "-1", "0001-01-01T00:00"])
@pytest.mark.exhaustive
def test_no_query_breaks_a_page(typed, signed_in):
    client, row = signed_in("superuser"), an_execution("report")
    groups = ("name job q kind state without", "before after position hours", "since until executor")
    for route in ROUTES:
        if "GET" in route.methods and "uuid" not in route.path:
            for keys in groups if route.name in ("history", "export", "forecast") else [" ".join(groups)]:
                path = url(route.path.replace("<int:key>", str(row.pk)))
                assert client.get(path, dict.fromkeys(keys.split(), typed)).status_code in (200, 400, 404)


@pytest.mark.exhaustive
def test_no_lists_queries_grow_with_its_rows(acme, signed_in):
    client = signed_in("superuser")
    for _ in range(10):  # The forecast asks for one more of each job's last few runs while any job has one.
        an_execution("report")

    def queries_with(numbers):
        for name in (f"n{number}" for number in numbers):
            executor = an_executor(name)
            acme.bind_tag(name, name)
            acme.create_token(name)
            acme.set_secret(name, "a-secret-value")
            signed_in("viewer")
            job = {"name": name, "python": "f", "tags": [name], "semaphores": [name], "after": ["report"]}
            job |= {"triggers": [{"every": "1h", "calendar": name}], "alerts": [f"{name}@example.com"]}
            acme.apply({"semaphores": {name: 1}, "calendars": {name: {}}, "jobs": [job]})
            an_execution("report")
            an_execution(name, "FAIL", dead_letter=True)
            an_execution(name, "RUNNING", executor=executor, held=[1])
            an_execution(name, "PREPARING", ago=900)
        for path in LISTS:  # What a boot offers is read only once.
            client.get(url(path))
        counts = {}
        for path in LISTS:
            with CaptureQueriesContext(connection) as queries:
                assert client.get(url(path)).status_code == 200
            counts[path] = len(queries)
        return counts

    assert queries_with([0]) == queries_with(range(1, 5))


def test_a_token_is_shown_once(signed_in):
    client = signed_in("admin")

    made = client.post(url("tokens/"), {"name": "deployer", "role": "viewer", "expires_in": 30})

    assert made.context["made"].token in made.text
    assert "no-store" in made["Cache-Control"]
    assert made.context["made"].token not in client.get(url("tokens/")).text


def test_a_preview_of_a_backfill_or_an_import_saves_nothing(acme, signed_in):
    client = signed_in("admin", server_access=True)
    days = {"start": "2020-01-01T00:00", "end": "2020-01-04T00:00", "limit": 5}

    slots = client.post(url("job/backfill/?name=report"), days).context["slots"]
    report = client.post(url("jobs/import/"), {"kind": "crontab", "text": "0 6 * * * a\r\n@reboot b\r\n"})

    assert len(slots) == 3
    assert report.context["verdicts"] == [("imported", 1), ("refused", 1)]
    assert (acme.history(), len(acme.jobs())) == ([], 2)


def test_a_bulk_run_is_all_or_nothing_and_its_refusal_is_translated(acme, signed_in):
    client = signed_in("operator", language="pt-br")

    page = client.post(url("jobs/run/"), {"job": ["report", "gone"]}, follow=True).text

    assert "Não existe job nem função com o nome &#x27;gone&#x27;." in page
    assert acme.history() == []


def test_with_ha_off_executors_and_tags_are_read_only_and_say_why(signed_in, configure):
    configure(ha_enabled=False)
    an_executor("server-a")
    client = signed_in("superuser")

    for path in ("executors/", "tags/"):
        page = client.get(url(path)).text
        assert "High availability is off" in page
        assert not re.search('action="/admin/c/', page)


def test_output_is_shown_as_on_a_terminal_also_while_it_comes(acme, signed_in):
    key, client = acme.run("backup").id, signed_in("viewer")

    def news(position, text, **query):
        OutputChunk.objects.create(execution_id=key, position=position, text=text)
        return client.get(url(f"executions/{key}/output/"), {"position": position, **query}).json()

    assert news(0, "10%") == {"text": "10%", "position": 3, "complete": False}
    assert news(3, "\r99%\r")["html"] == "99%"
    assert news(8, "<ok>", styled=1)["html"] == "&lt;ok&gt;"
    assert 'data-styled="1">\n&lt;ok&gt;</pre>' in client.get(url(f"executions/{key}/")).text
    assert acme.logs(key) == "10%\r99%\r<ok>"
