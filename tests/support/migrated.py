"""Databases as `agenda migrate` leaves them. A test run migrates once for each storage, and copies that."""

import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import cache
from typing import NamedTuple

from scheduler_project.config.loading import DATABASE_FILE
from tests.support.environment import SECRET_KEY, clean_environment
from tests.support.once import made_once


class Template(NamedTuple):
    database: str
    admin_password: str


def admin_password_in(output):
    found = re.search(r"^ *Password: +(\S+)$", output, re.MULTILINE)
    return found and found[1]


@cache
def postgres_template(postgres):
    """Its `database` is the URL of one on that server."""

    def make(folder):
        url = postgres.new_database()
        _migrate(url, folder)
        postgres.dump(url, folder / "dump")
        postgres.drop_database(url)

    folder = made_once("postgres-template", make)
    return Template(postgres.restore(folder / "dump"), (folder / "password").read_text())


@cache
def sqlite_template():
    """Its `database` is a file's path."""

    def make(folder):
        _migrate(f"sqlite:///{folder / DATABASE_FILE}", folder)
        with closing(sqlite3.connect(folder / DATABASE_FILE)) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    folder = made_once("sqlite-template", make)
    return Template(str(folder / DATABASE_FILE), (folder / "password").read_text())


def _migrate(url, folder):
    settings = {
        "AGENDA_CONFIG": os.devnull,
        "AGENDA_HOME": str(folder / "home"),
        "AGENDA_SECRET_KEY": SECRET_KEY,
        "AGENDA_TIMEZONE": "UTC",
        "DATABASE_URL": url,
    }
    command = [sys.executable, "-m", "scheduler_project", "migrate"]
    done = subprocess.run(
        command, cwd=folder, env=clean_environment() | settings, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    (folder / "password").write_text(admin_password_in(done.stdout))
