"""Runs of steps on the screens, with the engine stepped by hand."""

import re
from datetime import timedelta
from functools import partial
from html import unescape

import pytest
from django.contrib.auth.models import User
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from orchestration.models import Execution
from tests.console import conftest
from tests.orchestration.test_steps import DIAMOND, claim_all, closing, returning, step, work
from tests.support.engine import FAILURE, Engine

url = partial(conftest.url, company="default")


@pytest.fixture
def engine(db):
    engine = Engine()
    engine.apply(closing(*DIAMOND, params={"ledger": "main"}))
    return engine


@pytest.fixture
def client(engine):
    client = Client(headers={"Accept-Language": "en"})
    client.force_login(User.objects.create(username="root", is_superuser=True))
    return client


@pytest.fixture
def failed(engine):
    run = engine.run("closing")
    work(engine, erp=returning({"note": "<b>12</b>"}), books=FAILURE)
    return run


def page_of(client, key):
    return client.get(url(f"executions/{key}/"))


def states(page):
    return {node.name: str(node.style.label) for node in page.context["drawing"].nodes}


def ids(engine, run):
    return {one.name: one.execution.id for one in engine.scheduler.steps(run) if one.execution}


def test_a_run_shows_its_steps_as_they_go_and_no_server_or_output(engine, client):
    run = engine.run("closing")
    waiting = page_of(client, run)
    engine.finish(claim_all(engine)["erp"])

    page = page_of(client, run)

    assert states(page) == {"erp": "Success", "bank": "Running", "books": "To come", "send": "To come"}
    for text in (waiting.text, page.text):
        assert 'id="timeline" data-live' in text
        assert "Why this server" not in text
        assert 'class="output"' not in text
    assert "Its steps were asked to stop" in client.post(url(f"executions/{run}/stop/"), follow=True).text


def test_a_step_has_its_reason_its_result_and_a_page_that_leads_back(engine, client, failed):
    erp = ids(engine, failed)["erp"]

    run, own = page_of(client, failed).text, page_of(client, erp).text

    assert "Not run, because the step books did not succeed." in run
    assert f'href="{url(f"executions/{erp}/")}"' in run
    assert f'href="{url(f"executions/{failed}/")}"' in own
    assert all("&lt;b&gt;12&lt;/b&gt;" in text for text in (run, own))
    assert "/again/" not in page_of(client, ids(engine, failed)["books"]).text


def test_resuming_shows_what_was_kept(engine, client, failed):
    assert 'title="Resume"' in page_of(client, failed).text

    page = client.post(url(f"executions/{failed}/again/"), follow=True)
    work(engine)
    page = page_of(client, page.context["execution"].id)

    assert states(page) == {"erp": "Kept", "bank": "Kept", "books": "Success", "send": "Success"}
    assert f"It succeeded in run #{failed}" in page.text
    assert page.context["timeline"].longest_path == ["books", "send"]
    assert 'title="Run again"' in page.text


@pytest.mark.parametrize(("done_by", "place"), [("50s", 0.5), ("200s", 1), ("6h", None)])
def test_the_timeline_marks_the_longest_path_and_the_deadline(done_by, place, engine, client):
    steps = (*DIAMOND, step("note", "erp"), step("warn", "send", when="failure"))
    engine.apply(closing(*steps, alerts=[{"to": "ops@example.com", "done_by": done_by}]))
    run = engine.run("closing")
    work(engine)
    start = engine.row(run).due_at
    seconds = {"erp": (0, 10), "bank": (5, 40), "note": (10, 70), "books": (50, 80), "send": (80, 100)}
    for name, key in {None: run, **ids(engine, run)}.items():
        began, ended = (start + timedelta(seconds=one) for one in seconds.get(name, (0, 100)))
        times = {"prepared_at": ended} if name == "warn" else {"started_at": began}
        Execution.objects.filter(pk=key).update(finished_at=ended, **times)

    page = page_of(client, run)

    timeline, scale = page.context["timeline"], 0.5 if place == 1 else 1
    assert timeline.longest_path == ["bank", "books", "send"]
    books = timeline.lines[2]
    assert (*books.waited, *books.ran) == pytest.approx([scale * one for one in (0.4, 0.1, 0.5, 0.3)])
    assert [one.place for one in timeline.deadlines] == [place]
    assert ("outside this timeline" in page.text) == (place is None)


@pytest.mark.parametrize(("decision", "told"), [("approve", "Approved: root"), ("reject", "not now")])
def test_a_waiting_step_is_decided_on_its_runs_page_by_those_who_may(decision, told, engine, client):
    engine.apply(closing(step("send", wait_for={"approval": "admin"}), step("tidy", "send")))
    run = engine.run("closing")
    claim_all(engine)
    operator, address = Client(), url(f"executions/{ids(engine, run)['send']}/{decision}/")
    operator.force_login(User.objects.create(username="operator"))
    engine.scheduler.set_member("operator", "operator")
    assert address not in page_of(operator, run).text
    assert address in page_of(client, run).text

    page = client.post(address, {"comment": "not now", "back": url(f"executions/{run}/")}, follow=True)

    assert page.context["execution"].id == run
    assert told in page.text
    assert address not in page.text


def test_a_step_in_its_wait_says_what_it_awaits(engine, client, tmp_path):
    waits = {"send": {"approval": "admin"}, "load": {"file": f"{tmp_path}/*"}, "probe": {"check": "false"}}
    engine.apply(closing(*(step(name, wait_for=wait) for name, wait in waits.items())))
    run = engine.run("closing")
    claim_all(engine)
    awaiting = {"send": "Awaiting approval", "load": "Awaiting a file", "probe": "Awaiting a check"}
    assert states(page_of(client, run)) == awaiting

    engine.scheduler.approve(ids(engine, run)["send"])
    engine.scheduler.stop(ids(engine, run)["load"])

    assert states(page_of(client, run)) == awaiting | {"send": "Preparing", "load": "Skipped"}


def test_a_run_keeps_its_graph_when_the_job_is_deleted(engine, client, failed):
    engine.scheduler.delete(["closing"])

    assert len(states(page_of(client, failed))) == 4
    assert len(client.get(url("history/?job=closing/books")).context["executions"]) == 1


def test_a_page_of_many_steps_takes_no_more_statements(engine, client, failed):
    engine.apply(closing(*(step(f"s{n}") for n in range(40))) | {"name": "wide"})
    wide, counts = engine.run("wide"), []
    work(engine)
    for path in (f"executions/{failed}/", f"executions/{wide}/", "job/?name=closing", "job/?name=wide"):
        with CaptureQueriesContext(connection) as statements:
            assert client.get(url(path)).status_code == 200
        counts.append(len(statements))

    assert counts[1] <= counts[0]
    assert counts[3] <= counts[2]


def test_a_jobs_page_draws_its_steps_and_runs_it_with_other_parameters(engine, client):
    page = client.get(url("job/?name=Closing/erp"), follow=True)

    assert list(states(page)) == ["erp", "bank", "books", "send"]
    [address] = re.findall(r'href="([^"]+)">Run with other parameters', page.text)
    assert (
        "'ledger'?" in client.post(address, {"params": '{"leger": 1}'}).context["form"].errors["__all__"][0]
    )
    run = client.post(address, {"params": '{"ledger": "x"}'}, follow=True).context["execution"]
    assert run.params == {"ledger": "x"}


def test_home_counts_whole_runs(engine, client, failed):
    run = engine.run("closing")
    claim_all(engine)

    home = client.get(url("")).context

    assert (home["total"], home["went_wrong"]) == (2, 1)
    assert [one.latest.id for one in home["troubles"].shown] == [failed]
    assert [(one.execution.id, one.steps) for one in home["runs"].shown] == [(run, ["bank", "erp"])]
    assert len(client.get(url(f"history/?{home['whole_day']}")).context["executions"]) == 2


def test_a_run_with_late_steps_is_late_once(engine, client):
    engine.apply(closing(*(step(name, semaphores=["erp"]) for name in "abc")), semaphores={"erp": 1})
    engine.run("closing")
    claim_all(engine)
    Execution.objects.update(due_at=timezone.now() - timedelta(hours=1))

    assert [(one.job, times) for one, times in client.get(url("")).context["late"].shown] == [
        ("closing/b", 1)
    ]


def test_history_lists_steps_only_when_asked_for_them(engine, client, failed):
    engine.run("closing")
    executor = engine.row(claim_all(engine)["erp"].id).executor_name

    def listed(**query):
        return sorted(one.job for one in client.get(url("history/"), query).context["executions"])

    assert listed() == listed(job="clos") == listed(job="closing") == ["closing"] * 2
    assert listed(status="went_wrong") == ["closing"]
    assert listed(job=" Closing/BOOKS") == ["closing/books"]
    running = ["closing", "closing/bank", "closing/erp"]
    assert listed(status="RUNNING") == listed(job="closing", status="RUNNING") == running
    assert listed(executor=executor, status="FAIL") == ["closing/books"]
    [address] = re.findall(r'id="job-names" data-from="([^"]+)"', client.get(url("history/")).text)
    assert client.get(f"{address}&q=closing/b").json()["names"] == ["closing/bank", "closing/books"]
    engine.scheduler.save_job(closing(*DIAMOND) | {"name": "month-end"}, rename_from="closing")
    assert listed(job="closing/books") == ["closing/books"]


@pytest.mark.exhaustive
def test_every_link_on_the_screens_that_show_steps_leads_somewhere(engine, client):
    engine.apply(closing(*(step(name, semaphores=["erp"]) for name in "ab")), semaphores={"erp": 1})
    run = engine.run("closing")
    [held] = claim_all(engine).values()
    [executor] = engine.scheduler.executors()
    pages = {
        path: client.get(url(path))
        for path in (
            *("", "jobs/", "job/?name=closing", "history/?status=PREPARING", "history/grid/", "semaphores/"),
            *("executors/", f"executors/{executor.uuid}/moves/", "forecast/"),
            *(f"executions/{run}/", f"executions/{held.id}/"),
        )
    }

    assert {page.status_code for page in pages.values()} == {200}
    assert "Used by 1 job<" in pages["semaphores/"].text
    preview = pages[f"executors/{executor.uuid}/moves/"].context
    assert (len(preview["moves"]) > 1, preview["moved"] + preview["stranded"]) == (True, 1)
    assert executor.running == 1
    links = {link for page in pages.values() for link in re.findall(r'href="(/admin/c/[^"]+)"', page.text)}
    assert url("job/?name=closing%2Fa") in links
    for link in links:
        assert "since=" in link or client.get(unescape(link), follow=True).status_code == 200, link
