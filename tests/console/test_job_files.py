"""Applying and exporting job files on the screens and through the API, and what a template's job shows."""

import yaml
from django.core.files.uploadedfile import SimpleUploadedFile

from scheduler_project import Scheduler
from tests.console.conftest import url

TEMPLATES = "templates: {<i>erp: {vars: {code: null}, jobs: [{name: sync, task: a, args: [{var: code}]}]}}\n"
COMPANIES = "companies:\n  acme: {use: <i>erp, vars: {code: 1}}\n  globex: {use: <i>erp, vars: {code: 2}}\n"


def uploads(companies=COMPANIES):
    return [
        SimpleUploadedFile("erp.yaml", TEMPLATES.encode()),
        SimpleUploadedFile("customers.yaml", companies.encode()),
    ]


def test_several_files_are_previewed_applied_and_downloaded_again(signed_in):
    client = signed_in("superuser")

    preview = client.post(url("jobs/apply/"), {"uploads": uploads()})
    assert [slugs for change, slugs, _ in preview.context["changes"] if change.name == "sync"] == [
        "acme, globex"
    ]
    assert not Scheduler("globex").jobs()

    client.post(url("jobs/apply/"), {"uploads": uploads(), "confirm": ""})
    assert Scheduler("globex").job("sync").spec.args == (2,)
    assert list(yaml.safe_load(client.get(url("jobs/export/?all_companies=1")).text)["templates"]) == [
        "<i>erp"
    ]


def test_a_fault_is_shown_with_its_file_line_and_company_in_the_viewers_language(signed_in):
    faulty = uploads(COMPANIES.replace(", vars: {code: 2}", ""))

    page = signed_in("superuser", language="pt-br").post(url("jobs/apply/"), {"uploads": faulty}).text

    assert all(words in page for words in ("customers.yaml", "Linha 3", "(globex)", "precisa da variável"))
    assert "<i>erp" not in page


def test_a_warning_is_shown_with_its_line_in_the_viewers_language(signed_in):
    text = TEMPLATES.replace("[{var: code}]", "['{var: code}']") + COMPANIES

    page = signed_in("superuser", language="pt-br").post(url("jobs/apply/"), {"text": text}).text

    assert "linha 1, templates." in page
    assert "As letras {var: code} são repassadas" in page


def test_an_admin_of_one_company_reaches_no_other(signed_in):
    Scheduler().apply(TEMPLATES + COMPANIES)
    client = signed_in("admin")

    page = client.post(url("jobs/apply/"), {"text": TEMPLATES + COMPANIES.replace("1", "3"), "confirm": ""})

    assert "There is no company" in page.text
    assert Scheduler("acme").job("sync").spec.args == (1,)
    assert "globex" not in client.get(url("jobs/export/?all_companies=1")).text


def test_a_jobs_page_names_its_template_and_the_editor_warns(signed_in):
    Scheduler().apply(TEMPLATES + COMPANIES)
    client = signed_in("admin")

    assert "Template: &lt;i&gt;erp" in client.get(url("job/?name=sync")).text
    assert (
        "“&lt;i&gt;erp” made this job, so the next apply undoes"
        in client.get(url("job/edit/?name=sync")).text
    )
    assert "next apply" not in client.get(url("job/edit/?name=report")).text
    assert "next apply" not in client.get(url("job/?name=sync")).text
    Scheduler("acme").save_job({"name": "sync", "task": "b"})
    assert "has been edited since" in client.get(url("job/?name=sync")).text


def test_the_api_reads_several_files_as_a_folder(acme, client):
    token = {"Authorization": f"Bearer {Scheduler().create_token('ci', 'admin', superuser=True).token}"}

    refused = client.post("/api/v1/apply", {"file": uploads(COMPANIES.replace("code: 2", ""))}, headers=token)
    confined = client.post("/api/v1/apply", {"file": uploads()}, headers=token | {"Agenda-Company": "acme"})
    applied = client.post("/api/v1/apply", {"file": uploads()}, headers=token).json()

    [fault] = refused.json()["error"]["faults"]
    assert (fault["file"], fault["line"], fault["companies"]) == ("customers.yaml", 3, ["globex"])
    assert confined.status_code == 422
    assert [one["company"] for one in applied["changes"] if one["kind"] == "job"] == applied["companies"]
    assert applied["companies"] == ["acme", "globex"]
