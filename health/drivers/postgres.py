"""PostgreSQL: log in and run a query, since a pooler accepts logins while its database is down."""

import selectors
import time
from contextlib import closing
from typing import Any
from urllib.parse import quote, unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGconn

from health.drivers.address import MALFORMED, refuse_split_password, split_url
from health.phrases import phrase
from health.probes import Check, Probe, deadline_for

_TLS_MODES = ("require", "verify-ca", "verify-full")
# A DATABASE_URL may carry these for Django; libpq would refuse them.
_DJANGO_OPTIONS = ("assume_role", "currentSchema", "isolation_level", "pool", "server_side_binding")


def probe(name: str, url: str) -> Probe:
    """With `target_session_attrs=read-write` in the URL, a standby is down."""
    options = {"application_name": "agenda-probe", **_options(url), "connect_timeout": "2"}
    timeout = deadline_for(name)
    must_write = options.get("target_session_attrs") == "read-write"
    several = "," in options.get("host", "")
    if must_write and not several:
        del options["target_session_attrs"]  # libpq would trust what a pooler remembers of an earlier server.

    def run() -> Check:
        with closing(psycopg.connect(make_conninfo(**options))) as connection:
            if several and "hostaddr" not in options:
                hosts, ports = with_its_host_first(connection, options["host"], options.get("port", ""))
                options.update(host=hosts, port=ports)
            if _is_read_only(connection.pgconn, timeout) and must_write:
                raise psycopg.OperationalError("the database is read-only, as a standby is")
            # With the default sslmode, only the connection knows whether it is encrypted.
            return Check("up", tls=connection.pgconn.ssl_in_use)

    return Probe(name, run, tls=options.get("sslmode") in _TLS_MODES)


def with_its_host_first(connection: psycopg.Connection[Any], hosts: str, ports: str) -> tuple[str, str]:
    """libpq's lists of hosts and of ports, beginning with the server that this connection has reached."""
    names = hosts.split(",")
    pairs = list(zip(names, ports.split(",") if "," in ports else [ports] * len(names), strict=True))
    host, port = connection.info.host, str(connection.info.port)
    pairs.sort(key=lambda pair: (pair[0] != host, pair[1] not in (port, "")))
    return ",".join(name for name, _ in pairs), ",".join(number for _, number in pairs)


def _options(url: str) -> dict[str, str]:
    parts = split_url(url)
    refuse_split_password(parts)
    # libpq ends the password at its first @, and Django at its last.
    credentials, at, hosts = parts.netloc.rpartition("@")
    credentials = ":".join(quote(unquote(part), safe="") for part in credentials.split(":", 1))
    query = "&".join(pair for pair in parts.query.split("&") if pair.partition("=")[0] not in _DJANGO_OPTIONS)
    try:
        options = conninfo_to_dict(f"postgresql://{credentials}{at}{hosts}{parts.path or '/'}?{query}")
    except (psycopg.Error, UnicodeError):
        raise ValueError(
            phrase("the URL is malformed, or has an option that PostgreSQL does not know")
        ) from None
    if not all(port.isdecimal() for port in str(options.get("port", "")).split(",") if port):
        raise ValueError(MALFORMED)
    return {key: str(value) for key, value in options.items()}


def _is_read_only(connection: PGconn, timeout: float) -> bool:
    # execute() has no timeout on the client's side, and a frozen server enforces none of its own.
    give_up_at = time.monotonic() + timeout
    connection.send_query(b"SELECT current_setting('transaction_read_only')")
    with selectors.DefaultSelector() as selector:
        selector.register(connection.socket, selectors.EVENT_READ)
        while connection.is_busy():
            if not selector.select(give_up_at - time.monotonic()):
                raise TimeoutError("connected, but a query got no answer")
            connection.consume_input()
    result = connection.get_result()
    if result is None or result.status != ExecStatus.TUPLES_OK:
        raise psycopg.OperationalError(connection.get_error_message())
    return result.get_value(0, 0) == b"on"
