"""Databases that cannot store every character, and a SQLite that is too old."""

import os
import sqlite3

import pytest

from scheduler_project.config import ConfigError, load_config
from tests.support.waiting import wait_until

JOBS = """
jobs:
  - {name: prints, command: ./prints.sh}
  - {name: raises, python: raises}
"""
HANDLERS = """
from scheduler_project import job

@job("raises")
def raises(ctx):
    ctx.progress(0.5, "metade ✓ da ação")
    raise ValueError("não ✓")
"""


def site_in(encoding, make_site, postgres):
    site = make_site(postgres, migrated=False)
    name = site.database_url.rpartition("/")[2]
    postgres.drop_database(site.database_url)
    postgres.execute(f"CREATE DATABASE {name} ENCODING '{encoding}' TEMPLATE template0")
    return site


def test_an_empty_database_that_is_not_utf8_is_refused_and_stays_empty(make_site, postgres):
    site = site_in("LATIN1", make_site, postgres)

    done = site.cli("up", check=False)

    assert done.returncode == os.EX_CONFIG
    assert "encoding is LATIN1" in done.stderr
    assert "ENCODING 'UTF8'" in done.stderr
    assert not site.query("SELECT 1 FROM pg_tables WHERE schemaname = 'public'")


@pytest.mark.parametrize(
    ("encoding", "output", "error"),
    [("LATIN1", "ação ?", "não ?"), pytest.param("SQL_ASCII", "ação ✓", "n?o ?", marks=pytest.mark.slow)],
)
def test_one_in_use_opens_with_a_warning_and_replaces_what_it_cannot_store(
    make_site, postgres, encoding, output, error
):
    site = site_in(encoding, make_site, postgres)
    site.cli("manage", "migrate")
    site.write("handlers.py", HANDLERS)
    site.write("prints.sh", "#!/bin/sh\necho ação ✓").chmod(0o755)
    site.env["AGENDA_JOB_MODULES"] = "handlers"
    site.apply(JOBS)
    up = site.up()
    assert "database.not_utf8" in up.log

    for name in ("prints", "raises"):
        site.cli("run", name)
    wait_until(lambda: not site.query("SELECT 1 FROM orchestration_execution WHERE finished_at IS NULL"))

    raised, printed = site.json("history")
    assert (printed["status"], site.cli("logs", printed["id"]).stdout.strip()) == ("SUCCESS", output)
    assert raised["status"] == "FAIL"
    assert error in raised["reason"]
    assert "result.not_stored" not in up.log

    refused = site.apply("jobs: [{name: other, command: ./prints.sh, env: {MARK: ✓}}]", check=False)
    assert refused.returncode == 1
    assert "cannot store" in refused.stderr
    assert len(site.query("SELECT 1 FROM triggers_job")) == 2
    if encoding == "LATIN1":
        token = {"Authorization": f"Bearer {site.json('tokens', 'create', 'reader')['token']}"}
        assert site.get("/api/v1/jobs?search=✓", headers=token).status_code == 400


def test_a_sqlite_without_returning_is_refused_before_anything_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    environ = {"AGENDA_CONFIG": os.devnull, "AGENDA_HOME": str(tmp_path / "home"), "AGENDA_TIMEZONE": "UTC"}

    with pytest.raises(ConfigError, match=r"has SQLite 3\.34\.1, and Agenda needs 3\.35 or later"):
        load_config(environ)

    assert not (tmp_path / "home").exists()
    assert load_config(environ | {"DATABASE_URL": "postgres://127.0.0.1/agenda"})
