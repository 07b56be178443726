import json
import sqlite3
from contextlib import closing

import pytest

from scheduler_project.config.loading import DATABASE_FILE
from tests.upgrade.installation import DATABASES, SETTINGS, ask


def as_far_as(kept, found):
    """`found` without the keys that later versions have added."""
    if isinstance(kept, dict) and isinstance(found, dict):
        return {key: as_far_as(kept[key], found[key]) for key in kept if key in found}
    if isinstance(kept, list) and isinstance(found, list) and len(kept) == len(found):
        return [as_far_as(*pair) for pair in zip(kept, found, strict=True)]
    return found


@pytest.mark.parametrize("dump", sorted(DATABASES.glob("*.sql")), ids=lambda dump: dump.stem)
def test_a_database_of_an_earlier_version_opens_whole_and_runs_its_jobs(make_site, dump):
    kept = json.loads(dump.with_suffix(".json").read_text("utf-8"))
    site = make_site(migrated=False, **SETTINGS)
    site.home.mkdir(mode=0o700)
    with closing(sqlite3.connect(site.home / DATABASE_FILE)) as database:
        database.executescript(dump.read_text("utf-8"))
    known = {row["name"] for row in site.query("SELECT name FROM sqlite_master")}

    site.cli("migrate")

    found, tables = ask(site, f"[inside.read({kept['token']['text']!r}), inside.tables()]")
    assert as_far_as(kept, found) == kept
    assert [table for table in tables if table in known and not site.query(f"SELECT 1 FROM {table}")] == []
    assert site.query("PRAGMA foreign_key_check") == []

    # No Beat: it would send alerts to a port that is no longer ours.
    site.wait_for_worker(site.start("worker"))
    assert "olá, ***" in site.cli("run", "fetch", "--wait").stdout
