import re
from urllib.parse import quote

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import OperationalError

from scheduler_project.api import access
from scheduler_project.api.errors import RateLimited
from scheduler_project.facade import Scheduler
from tests.support.engine import FAILURE, Engine, job
from triggers.models import Trigger

SYNC = {"name": "sync", "python": "sync", "triggers": [{"cron": "0 3 * * *", "timezone": "UTC"}]}


def pages(api, path):
    cursor = ""
    while cursor is not None:
        page = api("GET", f"{path}&cursor={cursor}").json()
        yield page["items"]
        cursor = page["next"]


@pytest.mark.parametrize("name", ["sync", "etl/conciliação diária", "50% ?#"])
def test_a_jobs_life(api, name):
    path = f"/jobs/{quote(name, safe='')}"
    assert api("POST", "/jobs", {**SYNC, "name": name}).status_code == 201
    assert api("POST", "/jobs", {**SYNC, "name": name}).status_code == 422
    spec = api("GET", path).json()["spec"]
    assert spec == {**SYNC, "name": name}
    assert api("PUT", path, spec).json()["changes"] == []
    upcoming = api("GET", f"{path}/upcoming?after=2030-01-01T06:00:00+02:00&count=1").json()
    assert upcoming == {"items": ["2030-01-02T03:00:00Z"], "next": None}
    assert api("POST", f"{path}/pause").json()["state"] == "PAUSED"
    assert api("PUT", path, {**spec, "name": "renamed"}).status_code == 200
    assert api("GET", path).status_code == 404
    assert api("DELETE", "/jobs/renamed").status_code == 204
    assert [(entry.actor, entry.via) for entry in Scheduler().audit(limit=1)] == [("token caller-1", "api")]


def test_an_idempotency_key_runs_once(api):
    api("POST", "/jobs", SYNC)
    first, again = (
        api("POST", "/jobs/sync/run", {"params": {"n": 1}}, Idempotency_Key="k") for _ in range(2)
    )
    assert (first.status_code, first.json()["id"]) == (202, again.json()["id"])
    assert api("POST", "/jobs/sync/run", {"params": {"n": 2}}, Idempotency_Key="k").status_code == 400
    assert len(Scheduler().history()) == 1


def test_pages_miss_and_repeat_nothing_while_rows_are_added(api):
    engine, names = Engine(), ["a", "b/c", "d?", "é"]
    engine.apply(*map(job, names))
    assert [[row["name"] for row in page] for page in pages(api, "/jobs?limit=2")] == [names[:2], names[2:]]
    ids = [engine.run(name) for name in names]
    engine.work(FAILURE)
    for path in ("/dead-letters?limit=3", "/executions?status=fail&status=skipped&limit=1"):
        seen = [row["id"] for page in pages(api, path) if engine.run("a") for row in page]
        assert seen == ids[::-1]
    assert sum(map(len, pages(api, "/audit?limit=3"))) == len(Scheduler().audit())


def test_a_file_is_applied_as_it_was_saved_and_exported_again(api):
    content = "\ufeffjobs:\r\n  - {name: ação, python: sync}\r\n".encode()
    assert api("POST", "/apply?dry_run=true", content).json()["changes"][0]["name"] == "ação"
    assert api("GET", "/export").json() == {}
    api("POST", "/apply", content)
    for exported in (api("GET", "/export"), api("GET", "/export?format=yaml")):
        assert api("POST", "/apply?prune=true", exported.content).json()["changes"] == []


def test_several_files_are_checked_and_applied_as_a_folder(db, client):
    token = Scheduler().create_token("deploy", "admin").token
    files = {
        "t.yaml": b"templates: {t: {jobs: [{name: a, python: a}]}}",
        "c.yaml": b"companies: {default: {use: t}}",
        "agenda.schema.json": b'{"type": "object"}',
    }

    def post(path):
        uploads = [SimpleUploadedFile(name, content) for name, content in files.items()]
        return client.post(f"/api/v1{path}", {"files": uploads}, headers={"Authorization": f"Bearer {token}"})

    assert post("/check").json() == {"companies": 1, "jobs": 1, "warnings": []}
    assert post("/apply").status_code == 200
    assert Scheduler().job("a").template == "t"


def test_a_body_that_did_not_arrive_whole_prunes_nothing(api):
    api("POST", "/jobs", SYNC)
    assert api("POST", "/apply?prune=true").status_code in (400, 422)
    assert api("POST", "/apply?prune=true", b"jobs: []", Transfer_Encoding="chunked").status_code == 411
    assert Scheduler().jobs()


def test_a_broken_row_can_be_seen(api):
    api("POST", "/jobs", SYNC)
    Trigger.objects.update(cron="0 0 31 2 *")
    assert api("GET", "/jobs").json()["items"][0]["spec"]["triggers"][0]["cron"] == "0 0 31 2 *"


def test_faults_name_their_key_and_line(api):
    [fault] = api("POST", "/jobs", {**SYNC, "triggers": [{"cron": "61 * * * *"}]}).json()["error"]["faults"]
    assert fault["key"] == "triggers[0].cron"
    [fault] = api("POST", "/apply", b"jobs:\n  - name: a\n    comand: x\n").json()["error"]["faults"]
    assert (fault["key"], fault["line"]) == ("jobs[0].comand", 3)


@pytest.mark.parametrize(
    ("status", "method", "path", "body"),
    [
        (400, "POST", "/jobs", b"{not json"),
        (400, "POST", "/jobs", b"[" * 100_000),
        (400, "POST", "/jobs", b'{"name": "\\ud800"}'),
        (400, "POST", "/jobs/a/run", b'{"params": {"n": NaN}}'),
        (400, "GET", "/executions?cursor=nonsense", None),
        (400, "GET", "/jobs?" + "a=1&" * 200_000, None),
        (400, "PUT", "/secrets/a", {"value": "\0"}),
        (400, "PUT", "/secrets/a", {"value": "hunter22", "connection": True}),
        (404, "GET", "/nothing", None),
        (404, "GET", "/jobs/a%00%0Ab", None),
        (405, "DELETE", "/jobs", None),
        (413, "POST", "/jobs", b" " * 3_000_000),
        (413, "POST", "/imports/crontab", b" " * 5_000_001),
        (422, "GET", "/jobs?limit=501", None),
        (422, "GET", f"/executions/{2**63}", None),
        (422, "GET", "/executions?since=2027-01-01T00:00", None),
        (422, "PUT", "/secrets/a", {"valor": "hunter22"}),
        (422, "POST", "/jobs", None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_every_error_has_one_shape(api, status, method, path, body):
    response = api(method, path, body)
    assert response.status_code == status, response.content
    assert response.json()["error"].keys() == {"code", "message", "faults"}
    assert b"hunter22" not in response.content


@pytest.mark.parametrize(("failure", "status"), [(OperationalError, 503), (ZeroDivisionError, 500)])
def test_a_failure_of_the_server_has_that_shape_too_and_no_details(api, monkeypatch, failure, status):
    def fail(self):
        raise failure("internal detail")

    monkeypatch.setattr(Scheduler, "tags", fail)
    response = api("GET", "/tags")
    assert (response.status_code, response.json()["error"]["faults"]) == (status, [])
    assert b"internal detail" not in response.content


def test_answers_are_in_english_whatever_the_client_prefers(api):
    api("POST", "/jobs", SYNC)
    assert (
        api("GET", "/jobs/sync", Accept_Language="pt-BR").json()
        == api("GET", "/jobs/sync", Accept_Language="en").json()
    )
    response = api("POST", "/jobs/sync/run", Accept_Language="pt-BR")
    assert (response["Content-Language"], response.json()["reason"][:7]) == ("en", "Waiting")


def test_each_token_has_its_own_rate(caller, configure, monkeypatch):
    configure(api_rate_limit=2)
    monkeypatch.setattr(access, "allowance", access.Allowance())
    busy, other = caller(), caller()
    responses = [call("GET", "/me") for call in (busy, busy, busy, other)]
    assert [response.status_code for response in responses] == [200, 200, 429, 200]
    assert 1 <= int(responses[2]["Retry-After"]) <= 60

    allowance = access.Allowance()
    allowance.spend(1, 0), allowance.spend(1, 1)
    with pytest.raises(RateLimited):
        allowance.spend(1, 59)
    allowance.spend(1, 60)


def test_the_docs_page_needs_nothing_from_the_internet(client):
    page = client.get("/api/v1/", follow=True).content.decode()
    links = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert "/static/ninja/swagger-ui-bundle.js" in links
    assert [
        link for link in links if not link.startswith("/static/") or client.get(link).status_code != 200
    ] == []
    assert '"validatorUrl": null' in page


def test_a_surprising_value_is_saved_with_a_warning(api):
    job = {"name": "monthly", "command": "x", "triggers": [{"every": "1M"}]}
    for method, path, body in (("POST", "/jobs", job), ("POST", "/apply", {"jobs": [job]})):
        (warning,) = api(method, path, body).json()["warnings"]
        assert "'1M' is read as 1m" in warning


def test_an_unknown_key_in_a_body_hides_no_other_fault(api):
    answer = api("POST", "/jobs", {"name": "a", "command": "x", "note": "y", "timeout": "soon"})
    assert answer.status_code == 422
    assert "Unknown key 'note'" in answer.text
    assert "is not a duration" in answer.text


def test_a_stale_save_is_refused_on_request_and_a_version_is_restored(api):
    api("POST", "/jobs", SYNC)
    guarded = f"/jobs/sync?if_revision={api('GET', '/jobs/sync').json()['revision']}"

    assert api("PUT", guarded, SYNC | {"timeout": "1m"}).status_code == 200
    stale = api("PUT", guarded, SYNC | {"description": "late"})
    assert (stale.status_code, stale.json()["error"]["code"]) == (409, "stale")
    assert api("GET", "/audit?job=sync&limit=1").json()["items"][0]["differences"] == [
        {"path": ["timeout"], "before": None, "after": "1m"}
    ]
    assert [[one["number"] for one in page] for page in pages(api, "/versions?job=sync&limit=1")] == [
        [2],
        [1],
    ]
    api("POST", "/versions/restore", {"job": "sync", "version": 1})
    assert api("GET", "/jobs/sync").json()["spec"] == SYNC


@pytest.mark.parametrize("path", ["/apply?prune=true", "/check"])
def test_a_body_that_is_not_the_multipart_that_it_claims_to_be_is_refused(api, path):
    answer = api("POST", path, b"jobs: []", Content_Type="multipart/form-data")
    assert (answer.status_code, answer.json()["error"]["code"]) == (400, "refused")
    assert "multipart/form-data" in answer.json()["error"]["message"]
