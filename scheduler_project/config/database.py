"""How Django connects to each kind of database."""

from pathlib import Path
from typing import Any

import dj_database_url

from scheduler_project.config.schema import Config

SQLITE_OPTIONS = {
    # A deferred transaction that later writes fails at once when another holds the lock. This one waits.
    "transaction_mode": "IMMEDIATE",
    "timeout": 60,
    "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL",
}
# A server that vanishes without closing its sockets is noticed in about ten seconds, idle or not.
POSTGRES_OPTIONS = {
    "application_name": "agenda",
    "connect_timeout": 5,
    "keepalives": 1,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}


def database_settings(config: Config) -> dict[str, Any]:
    """Django's entry for `database_url`. Options in the URL's query win over ours."""
    database: dict[str, Any] = dict(
        dj_database_url.parse(
            config.database_url,
            conn_max_age=None,
            conn_health_checks=True,
            # They live in a session, which PgBouncer in transaction mode does not keep.
            disable_server_side_cursors=True,
        )
    )
    if config.database_url.startswith("sqlite:"):
        database["NAME"] = str(Path(database["NAME"]).absolute())
        options = SQLITE_OPTIONS
    else:
        options = POSTGRES_OPTIONS | ({"prepare_threshold": 2} if config.prepared_statements else {})
    database["OPTIONS"] = options | database.get("OPTIONS", {})
    return database
