"""One-offs at the command line, in the API and on the screens."""

import json
import re
from datetime import datetime, timedelta

import pytest
from click.testing import CliRunner

from scheduler_project.cli import main
from tests.alerts.test_watching import OPS, told
from tests.api.conftest import caller  # noqa: F401
from tests.one_offs.conftest import known, make_due, tomorrow
from tests.support.engine import FAILURE, SUCCESS, job

LATER = "2100-01-01T15:00:00-03:00"
SCREENS = "/admin/c/default"


@pytest.fixture
def screens(engine, admin_client):
    engine.apply(job("a"))
    admin_client.defaults["HTTP_ACCEPT_LANGUAGE"] = "en"
    return admin_client


def agenda(*arguments, code=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.output


def test_the_command_line(engine):
    asked = agenda("run", "known", "--at", LATER, "--key", "user:7", "--data", "n=1", "--json")
    assert (asked["status"], asked["key"], asked["due_at"]) == ("PREPARING", "user:7", "2100-01-01T18:00:00Z")
    assert agenda("history", "known", "--json") == agenda("one-offs", "--key", "USER", "--json") == [asked]
    assert "user:7" in agenda("one-offs", "known")
    assert "Add an offset, as in 2100-01-01T15:00:00" in agenda("run", "known", "--at", LATER[:16], code=2)

    assert "Cancelled" in agenda("cancel", "known", "--key", "user:7")
    assert "No one-off run" in agenda("cancel", "known", "--key", "user:7", code=1)


def test_the_command_line_warns_of_a_time_that_has_passed(engine):
    assert "Warning" not in agenda("run", "known", "--at", LATER)
    past = agenda("run", "known", "--at", "2020-01-02T15:00Z")
    assert "Warning: 2020-01-02T15:00:00+00:00 has passed, so it is due now." in past


def times_suggested_in(message):
    found = re.findall(r"\d{4}-\d\d-\d\dT[-+:\d]+", message)
    assert found, message
    return found


@pytest.mark.parametrize(
    "command",
    [
        "run a --at",
        "history --since",
        "history --scheduled-until",
        "audit --until",
        "upcoming a --after",
        "next @daily --after",
    ],
)
def test_an_option_takes_each_time_that_its_error_suggests(command, engine):
    engine.apply(job("a"))
    for suggested in times_suggested_in(agenda(*command.split(), "tomorrow", code=2)):
        agenda(*command.split(), suggested)


@pytest.mark.parametrize("typed", ["tomorrow", "2100-01-01"])
def test_the_api_takes_each_time_that_its_error_suggests(typed, engine, caller):  # noqa: F811
    engine.apply(job("a"))
    api = caller("operator")
    for suggested in times_suggested_in(api("POST", "/jobs/a/run", {"at": typed}).text):
        assert api("POST", "/jobs/a/run", {"at": suggested}).status_code == 202


def test_a_run_by_hand_is_not_said_to_lack_a_place(engine, screens, caller):  # noqa: F811
    reason = f"Sent to {engine.boot.name}, which takes it up as soon as it has a free place."
    assert agenda("run", "a").endswith(f"PREPARING. {reason}\n")

    [sent] = caller("viewer")("GET", "/executions").json()["items"]
    assert (sent["reason_code"], sent["reason"]) == ("waiting_for_process", reason)
    assert reason in screens.get(f"{SCREENS}/executions/{sent['id']}/").text


@pytest.mark.parametrize("when", [(), ("--at", LATER), ("--at", LATER, "--all-companies")])
def test_the_command_line_warns_of_a_secret_that_is_not_set(when, engine, caplog):
    engine.apply({"name": "a", "python": "known"})
    reference = 'token={"secret": "erp"}'
    assert agenda("run", "a", *when, "--param", reference).count("The secret 'erp' is not set") == 1
    assert "Warning" not in agenda("run", "a", *when, "--data", reference)
    engine.scheduler.set_secret("ERP", "s3cret")
    assert "Warning" not in agenda("run", "a", *when, "--param", reference)
    assert "run.secret_not_set" not in caplog.messages


@pytest.mark.parametrize("path", ["history/to-come/new/", "job/run/?name=a"])
def test_the_screens_warn_of_a_secret_that_is_not_set(path, engine, screens):
    engine.apply({"name": "a", "python": "known"})
    form = {"job": "a", "at": "2100-01-01T15:00", "params": '{"token": {"secret": "ERP"}}'}
    page = screens.post(f"{SCREENS}/{path}", form, follow=True)
    assert page.context["execution"].live
    assert "is not set, so the run will fail" in page.text


def test_a_program_is_warned_in_the_log_once_for_each_call(engine, caplog):
    engine.apply({"name": "a", "python": "known"})
    params = {"token": {"secret": "ERP"}}
    engine.scheduler.run("a", params)
    engine.scheduler.run(known, params, at=tomorrow())
    engine.scheduler.run_many(known, [{"params": params}] * 3)
    assert [one.job for one in caplog.records if one.msg == "run.secret_not_set"] == ["a", "known", "known"]


@pytest.mark.parametrize("when", [{}, {"at": datetime.fromisoformat(LATER)}])
def test_a_repeated_call_starts_nothing_and_is_not_warned_again(when, engine, caplog):
    engine.apply({"name": "a", "python": "known"})
    for _ in range(2):
        engine.scheduler.run("a", {"token": {"secret": "ERP"}}, idempotency_key="once", **when)
    assert [one.company for one in caplog.records if one.msg == "run.secret_not_set"] == ["default"]


def test_the_api(engine, caller):  # noqa: F811
    engine.apply(job("reports/daily"))
    api, path = caller("operator"), "/jobs/reports/daily"
    asked = api("POST", f"{path}/run", {"at": LATER, "key": "a"}).json()
    many = {"job": "reports/daily", "runs": [{"at": LATER, "key": key} for key in "ab"]}
    assert api("POST", "/batch/run", many).json()["items"][0] == asked["id"]
    first = api("GET", "/one-offs?limit=1").json()
    second = api("GET", f"/one-offs?cursor={first['next']}").json()
    assert [[one["key"] for one in page["items"]] for page in (first, second)] == [["a"], ["b"]]

    assert api("POST", f"{path}/run", {"at": LATER[:16]}).status_code == 422
    assert api("POST", f"{path}/run", {"key": "c"}, Idempotency_Key="i").status_code == 400
    answers = [api("POST", "/one-offs/cancel", {"job": "reports/daily", "key": "a"}).json() for _ in range(2)]
    assert answers == [{"cancelled": True}, {"cancelled": False}]


def test_a_jobs_page_lists_them_with_a_search_and_cancels_only_what_has_not_begun(engine, screens):
    first, second = (engine.run("a", at=tomorrow(), key=key) for key in ("<b>user:1", "order:2"))
    page = screens.get(f"{SCREENS}/job/?name=a")
    assert ("&lt;b&gt;user:1" in page.text, page.context["executions"]) == (True, [])
    assert page.context["next_run"] == engine.row(first).due_at
    found = screens.get(f"{SCREENS}/history/to-come/?job=a&key=order")
    assert [one.id for one in found.context["one_offs"]] == [second]

    make_due(second)
    assert engine.claim()
    pages = [screens.post(f"{SCREENS}/executions/{key}/cancel/", follow=True).text for key in (first, second)]
    assert "nothing was cancelled" in pages[1]
    assert (engine.state(first)[0], engine.row(second).stop_request) == ("SKIPPED", None)


def test_a_bare_handlers_are_asked_for_seen_and_run_again(engine, screens):
    form = {"job": "known", "at": "2100-01-01T15:00", "key": "user:1", "params": '{"n": 1}'}
    assert "user:1" in screens.post(f"{SCREENS}/history/to-come/new/", form, follow=True).text
    assert "Did you mean" in screens.post(f"{SCREENS}/history/to-come/new/", form | {"job": "knwon"}).text
    [summary] = screens.get(f"{SCREENS}/history/to-come/").context["jobs"]
    [asked] = screens.get(f"{SCREENS}/job/?name=known", follow=True).context["one_offs"]
    assert (summary.job, summary.total, asked.params) == ("known", 1, {"n": 1})

    make_due(asked.id)
    engine.work(FAILURE)
    assert [one.id for one in screens.get(f"{SCREENS}/history/?job=known").context["executions"]] == [
        asked.id
    ]
    assert "Run again" in screens.get(f"{SCREENS}/executions/{asked.id}/").text
    assert [one.name for one, *_ in screens.get(f"{SCREENS}/jobs/").context["rows"]] == ["a"]


def test_the_companys_alert_rules_hear_of_a_bare_handler(engine):
    engine.apply(alerts=[{"to": OPS, "events": ["failed", "recovered"]}])
    for outcome, event in ((FAILURE, "failed"), (SUCCESS, "recovered")):
        engine.run(known)
        make_due()
        engine.work(outcome)
        assert [one[:2] for one in told(minutes=30 * (event == "recovered"))] == [(event, "known")]


def test_done_by_is_missed_if_any_of_those_with_one_time_is_not_done(engine):
    engine.apply(alerts=[{"to": OPS, "events": ["recovered"], "done_by": "1h"}])
    engine.run(known, at=tomorrow())
    engine.scheduler.run_many(known, [{"at": tomorrow() - timedelta(days=1)}] * 2)
    make_due()
    engine.finish(engine.claim())
    assert not told(minutes=1)
    assert [one[:2] for one in told(minutes=62)] == [("deadline_missed", "known")]
