"""The package, away from the checkout."""

import re
import subprocess
import tomllib
from pathlib import PurePosixPath
from zipfile import ZipFile

import httpx
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.migrated import admin_password_in
from tests.support.waiting import wait_until

JOB_MODULE = """
    from scheduler_project import job

    @job("greet", cron="* * * * * ?")
    def greet(ctx):
        import orchestration
        ctx.log.info("running from %s", orchestration.__file__)
"""


@pytest.mark.parametrize(("lock", "extras"), [("requirements.txt", []), ("requirements-dev.txt", ["dev"])])
def test_the_lock_pins_what_the_project_requires_and_names_no_index(pytestconfig, lock, extras):
    project = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())["project"]

    def required_by(extras):
        for extra in extras:
            for one in map(Requirement, project["optional-dependencies"][extra]):
                yield from required_by(one.extras) if one.name == project["name"] else [one]

    wanted = [*map(Requirement, project["dependencies"]), *required_by(extras)]
    text = (pytestconfig.rootpath / lock).read_text()
    pins = dict(re.findall(r"^([\w.-]+)==(\S+)", text, re.MULTILINE))

    for requirement in wanted:
        pin = pins.get(canonicalize_name(requirement.name))
        assert pin, f"{requirement} is not in {lock}: run `make lock`"
        assert requirement.specifier.contains(pin, prereleases=True), f"{requirement}: run `make lock`"
    assert "://" not in text


def test_the_wheel_has_the_licence_every_translation_compiled_and_no_tests(wheel):
    with ZipFile(wheel) as archive:
        files = set(map(PurePosixPath, archive.namelist()))

    assert "LICENSE" in {file.name for file in files}
    assert {file.with_suffix(".mo") for file in files if file.suffix == ".po"} <= files
    assert not [file for file in files if file.parts[0] == "tests"]


def test_the_installation_sees_neither_the_checkout_nor_the_test_tools(installed):
    script = "import health, importlib.util as u; print(health.__file__, u.find_spec('pytest'))"

    shown = subprocess.check_output([installed / "python", "-I", "-c", script], text=True)

    assert re.fullmatch(rf"{re.escape(str(installed.parent))}/\S+ None\n", shown)


def test_up_in_an_empty_folder_serves_its_screens_and_runs_a_job(installed, make_site):
    site = make_site(migrated=False, AGENDA_HOME=None, AGENDA_SECRET_KEY=None, AGENDA_EXECUTOR_UUID=None)
    site.program = installed / "agenda"
    site.write("my_jobs.py", JOB_MODULE)

    up = site.up(AGENDA_JOB_MODULES="my_jobs")

    assert f"Agenda is starting at {site.url}/" in up.log
    with httpx.Client(base_url=site.url, follow_redirects=True, trust_env=False, timeout=60) as browser:
        login = browser.get("/", headers={"Accept-Language": "pt-BR"})
        assert "Senha" in login.text
        assert "Password" in browser.get("/", headers={"Accept-Language": "en"}).text
        form = {
            "username": "admin",
            "password": admin_password_in(up.log),
            "csrfmiddlewaretoken": browser.cookies["csrftoken"],
        }
        home = browser.post(login.url, data=form)
        assert home.status_code == 200
        assert "login" not in home.url.path
        statics = set(re.findall(r'(?:href|src)="(/static/[^"]+)"', login.text + home.text))
        assert {browser.get(path).status_code for path in statics} == {200}

    up.wait_until(lambda: site.query("SELECT 1 FROM orchestration_execution WHERE status = 'SUCCESS'"))
    run = next(run for run in site.json("history", "greet") if run["status"] == "SUCCESS")
    assert f"running from {installed.parent}/" in site.cli("logs", run["id"]).stdout

    assert up.stop() == 0
    wait_until(lambda: not up.tree())
    assert "Traceback" not in up.log
    assert "role.died" not in up.log
    assert "role.killed" not in up.log
