"""SQLite: read the schema of a file that must already exist."""

import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

from health.drivers.address import split_url
from health.phrases import phrase
from health.probes import Probe, deadline_for


def probe(name: str, url: str) -> Probe:
    # As in DATABASE_URL: three slashes before a relative path, four before an absolute one.
    parts = split_url(url)
    path = unquote(parts.path.removeprefix("/"))
    if parts.netloc or path in ("", ":memory:"):
        raise ValueError(phrase("a SQLite URL names a file, as in sqlite:////var/lib/agenda/agenda.sqlite3"))
    existing_file = f"{Path(path).absolute().as_uri()}?mode=rw"

    def run() -> None:
        with closing(sqlite3.connect(existing_file, uri=True, timeout=deadline_for(name))) as connection:
            connection.execute("SELECT count(*) FROM sqlite_master").fetchone()

    return Probe(name, run)
