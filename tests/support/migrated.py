"""Databases as `agenda migrate` leaves them. Tests copy them, and migrate only after a change."""

import os
import re
import sqlite3
import sys
from contextlib import closing
from functools import cache
from hashlib import sha256
from pathlib import Path
from subprocess import run  # By its own name, since `pytest --quick` replaces the module's.
from typing import NamedTuple

from scheduler_project.config.loading import DATABASE_FILE
from tests.support.environment import SECRET_KEY, clean_environment
from tests.support.once import made_once
from tests.support.servers import postgres_programs

_MADE_FROM = (
    *("*/migrations/*.py", "requirements.txt", "tests/support/migrated.py"),
    *("scheduler_project/settings.py", "scheduler_project/processes/migration.py"),
)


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

    folder = made_once(f"postgres-{_digest(postgres_programs())}", make, kept=True)
    return Template(postgres.restore(folder / "dump"), (folder / "password").read_text())


@cache
def sqlite_template():
    """Its `database` is a file's path."""

    def make(folder):
        _migrate(f"sqlite:///{folder / DATABASE_FILE}", folder)
        with closing(sqlite3.connect(folder / DATABASE_FILE)) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    folder = made_once(f"sqlite-{_digest(sqlite3.sqlite_version)}", make, kept=True)
    return Template(str(folder / DATABASE_FILE), (folder / "password").read_text())


def _digest(version):
    """A model cannot change without a migration, and a newer PostgreSQL reads an older one's dump."""
    root, digest = Path(__file__).parents[2], sha256(str(version).encode())
    for path in sorted(path for pattern in _MADE_FROM for path in root.glob(pattern)):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _migrate(url, folder):
    settings = {
        "AGENDA_CONFIG": os.devnull,
        "AGENDA_HOME": str(folder / "home"),
        "AGENDA_SECRET_KEY": SECRET_KEY,
        "AGENDA_TIMEZONE": "UTC",
        "DATABASE_URL": url,
    }
    command = [sys.executable, "-m", "scheduler_project", "migrate"]
    done = run(command, cwd=folder, env=clean_environment() | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (folder / "password").write_text(admin_password_in(done.stdout))
