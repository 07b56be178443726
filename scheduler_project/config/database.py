"""How Django connects to each kind of database."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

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
    url, addresses = _apart_from_several_hosts(config.database_url)
    database: dict[str, Any] = dict(
        dj_database_url.parse(
            url,
            conn_max_age=None,
            conn_health_checks=True,
            # They live in a session, which PgBouncer in transaction mode does not keep.
            disable_server_side_cursors=True,
        )
    )
    database |= addresses
    if config.database_url.startswith("sqlite:"):
        database["NAME"] = str(Path(database["NAME"]).absolute())
    elif config.prepared_statements:
        database.setdefault("OPTIONS", {}).setdefault("prepare_threshold", 2)
    database["OPTIONS"] = usual_options(config, database) | database.get("OPTIONS", {})
    return database


def usual_options(config: Config, database: Mapping[str, Any]) -> dict[str, Any]:
    """What Agenda adds to Django's entry for a database. Of several hosts, it wants the primary."""
    if config.database_url.startswith("sqlite:"):
        return SQLITE_OPTIONS
    hosts = database.get("HOST") or database.get("OPTIONS", {}).get("host") or ""
    return POSTGRES_OPTIONS | ({"target_session_attrs": "read-write"} if "," in hosts else {})


def url_to_probe(config: Config) -> str:
    """Agenda cannot work on a standby, so its own probe asks for a server that takes writes."""
    if config.database_url.startswith("sqlite:"):
        return config.database_url
    address, _, query = config.database_url.partition("?")
    # Of an option that is given twice, libpq takes the last.
    return f"{address}?{'&'.join(filter(None, [query, 'target_session_attrs=read-write']))}"


def _apart_from_several_hosts(url: str) -> tuple[str, dict[str, str]]:
    """dj-database-url reads one host. Gives the URL without its list of them, and the list for Django."""
    parts = urlsplit(url)
    credentials, at, listed = parts.netloc.rpartition("@")
    if "," not in listed:
        return url, {}
    hosts = [urlsplit(f"//{host}") for host in listed.split(",")]
    return parts._replace(netloc=f"{credentials}{at}localhost").geturl(), {
        "HOST": ",".join(unquote(host.hostname or "") for host in hosts),
        "PORT": ",".join(str(host.port or "") for host in hosts),
    }
