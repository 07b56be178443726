"""History is searched by what it shows."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner
from django.utils import timezone

from orchestration.models import Execution
from scheduler_project.cli.history import history as command
from tests.console.conftest import an_execution, url

SLOT = datetime(2026, 3, 2, 7, 19, tzinfo=UTC)


def a_slot(scheduled_at, delay, status="SKIPPED", **fields):
    """Its row was written `delay` seconds after it."""
    key, prepared_at = an_execution("report", status, **fields).pk, scheduled_at + timedelta(seconds=delay)
    Execution.objects.filter(pk=key).update(scheduled_at=scheduled_at, prepared_at=prepared_at)
    return key


@pytest.fixture
def client(signed_in):
    client = signed_in("operator")
    client.cookies["agenda_zone"] = "UTC"
    return client


def found(client, path="history/", **query):
    return [one.id for one in client.get(url(path), query).context["executions"]]


@pytest.mark.parametrize("delay", [-86400, -0.0001, 0, 600, 3600, 3600.0001, 3601, 30 * 86400])
def test_from_and_until_go_by_the_slot_however_late_its_row_was_written(acme, client, delay):
    rows = [a_slot(SLOT + timedelta(seconds=offset), delay) for offset in (-1, 0, 180, 210, 240)]

    assert found(client, since="2026-03-02T07:19", until="2026-03-02T07:22") == rows[3:0:-1]
    assert found(client, since="2026-03-02T07:22", job="report") == rows[:1:-1]
    assert found(client, until="2026-03-02T07:18") == rows[:1]
    bounds = ["--scheduled-since", "2026-03-02T07:19Z", "--scheduled-until", "2026-03-02T07:22Z"]
    listed = CliRunner().invoke(command, ["--company", "acme", "--json", *bounds]).stdout
    assert [one["id"] for one in json.loads(listed)] == [rows[2], rows[1]]


def test_since_and_until_of_the_facade_still_go_by_when_a_row_was_written(acme):
    key = a_slot(SLOT, 600)

    assert acme.history(until=SLOT) == []
    assert [one.id for one in acme.history(since=SLOT + timedelta(seconds=600))] == [key]


def test_any_slot_of_a_missed_span_finds_it(client):
    values = {"count": 300, "first": SLOT.isoformat(), "last": "2026-03-02T09:18:00-03:00"}
    span = a_slot(SLOT, 6 * 3600, reason="missed_span", reason_values=values)

    assert found(client, since="2026-03-02T12:18", until="2026-03-02T12:30") == [span]
    assert found(client, since="2026-03-02T12:19") == []


def test_a_cell_of_the_grid_and_a_bar_of_the_chart_hold_what_their_links_list(client):
    hour = timezone.now().replace(minute=0, second=0, microsecond=0) - timedelta(hours=9)
    rows = [a_slot(hour + timedelta(minutes=50), delay, reason="missed") for delay in (1200, 5 * 3600)]
    a_slot(hour + timedelta(hours=1), 0, "SUCCESS")

    [(_, cells)] = client.get(url("history/grid/?q=report")).context["rows"]
    bars = [bar for bar in client.get(url("")).context["periods"] if bar[0].total]

    missed, ran = (cell for cell in cells if cell.worst)
    assert (missed.summary, ran.summary) == ("Skipped: 2", "Success: 1")
    assert [(bar.start, bar.total, bar.went_wrong, link) for bar, link in bars] == [
        (hour, 2, 2, missed.bounds),
        (hour + timedelta(hours=1), 1, 0, ran.bounds),
    ]
    assert found(client, f"history/?{missed.bounds}") == rows[::-1]


def test_a_part_of_a_name_finds_its_jobs_also_for_the_export(acme, client):
    acme.apply({"jobs": [{"name": name, "python": "f"} for name in ("report-2", "relatório", "re")]})
    first, second, third, gone = (an_execution(name).pk for name in ("report", "report-2", "relatório", "re"))
    acme.delete("re")

    assert found(client, job="EPO") == [second, first]
    assert found(client, job="ÓRIO") == [third]
    assert found(client, job="Report") == [first]
    assert found(client, job="re") == [gone]
    for typed, lines in (("epo", 3), ("no such job", 1)):
        export = client.get(url("history/export/"), {"job": typed})
        assert (export.status_code, len(export.text.splitlines())) == (200, lines)


def test_dead_letters_are_filtered_and_a_deleted_job_holds_back_no_other(acme, client):
    failed = an_execution("report", "FAIL", dead_letter=True).pk
    lost = an_execution("backup", "UNABLE_TO_DETERMINE", dead_letter=True).pk
    an_execution("report", "FAIL")
    acme.delete("backup")
    path = "history/dead-letters/"
    assert (found(client, path, job="back"), found(client, path, status="FAIL")) == ([lost], [failed])
    assert "There are no dead letters" not in client.get(url(path), {"job": "other"}).text

    told = client.post(url("history/replay/"), {"execution": [failed, lost]}, follow=True).text

    assert "1 execution will run again." in told
    assert "its job, backup, was deleted" in told
    assert found(client, path) == [lost]


@pytest.mark.parametrize("scope", ["/admin/c/acme/", "/admin/all-companies/"])
@pytest.mark.parametrize("path", ["history/", "history/dead-letters/"])
def test_a_renamed_jobs_rows_are_found_by_the_name_that_they_show(acme, client, scope, path):
    def by_the_old_name():
        return [one.id for one in client.get(scope + path, {"job": "report"}).context["executions"]]

    failed = an_execution("report", "FAIL", dead_letter=True).pk
    an_execution("backup", "FAIL", dead_letter=True)
    acme.save_job({"name": "summary", "python": "reports.daily"}, rename_from="report")
    acme.save_job({"name": "digest", "python": "reports.daily"}, rename_from="summary")
    assert by_the_old_name() == [failed]
    acme.delete(["digest"])
    assert by_the_old_name() == [failed]


def test_an_old_link_follows_a_rename_also_after_an_old_failure_was_dismissed(acme, client):
    failed = an_execution("report", "FAIL", dead_letter=True).pk
    acme.save_job({"name": "summary", "python": "reports.daily"}, rename_from="report")
    acme.dismiss(failed)

    assert client.get(url("job/?name=report")).url == url("job/?name=summary")
    assert found(client, job="report") == [failed]
