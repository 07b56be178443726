"""Runs this version of Agenda for a moment, and keeps the database that it wrote."""

import json
import sqlite3
from contextlib import closing
from importlib.metadata import version

from scheduler_project.config.loading import DATABASE_FILE
from tests.support.receivers import Webhook
from tests.support.site import Site
from tests.upgrade.installation import DATABASES, SETTINGS, ask


def make():
    with Site(migrated=False, **SETTINGS) as site, Webhook() as webhook:
        running = site.up()
        token = ask(site, f"inside.use({webhook.url!r})")
        running.stop()
        ask(site, "inside.leave_work()")
        reading, tables = ask(site, f"[inside.read({token!r}), inside.tables()]")
        empty = [table for table in tables if not site.query(f"SELECT 1 FROM {table}")]
        assert not empty, f"Make inside.use() write to {empty}."
        with closing(sqlite3.connect(site.home / DATABASE_FILE)) as database:
            dump = "".join(f"{statement}\n" for statement in database.iterdump())
    name = version("agenda-scheduler")
    (DATABASES / f"{name}.sql").write_text(dump, "utf-8")
    (DATABASES / f"{name}.json").write_text(json.dumps(reading, indent=1, ensure_ascii=False) + "\n", "utf-8")


if __name__ == "__main__":
    make()
