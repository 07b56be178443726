"""The probe of Agenda's own broker. It asks the Celery app for a connection, so the two cannot disagree."""

from contextlib import suppress
from typing import Any

from celery import Celery
from kombu import Connection

from health.dependencies import probe_for_url
from health.drivers.amqp import open_channel
from health.probes import Probe, deadline_for


def broker_probe(url: str, app: Celery) -> Probe:
    if url.startswith("filesystem:"):
        return probe_for_url("filesystem", url)
    name = "rabbitmq" if url.startswith("amqp") else "redis"
    sample: Any = app.connection_for_write()
    # Celery uses the first of several servers that answers. kombu asks each of several Sentinels by itself.
    tries = 1 if url.startswith("sentinel") else len(sample.alt) or 1
    timeout = deadline_for(name) / tries
    limits = {} if name == "rabbitmq" else {"socket_timeout": timeout, "socket_connect_timeout": timeout}

    def ask(connection: Connection) -> None:
        return open_channel(connection, timeout) if name == "rabbitmq" else _write_nothing(connection)

    def run() -> None:
        connection = app.connection_for_write(connect_timeout=timeout, heartbeat=0, transport_options=limits)
        for _ in range(tries - 1):
            with suppress(Exception):
                return ask(connection)
            connection.maybe_switch_next()
        return ask(connection)

    return Probe(name, run, tls=bool(sample.ssl))


def _write_nothing(connection: Connection) -> None:
    """A full or read-only Redis still answers PING, but refuses even a push to a list that is not there."""
    from redis.exceptions import NoPermissionError  # Slow to import, and other brokers do without it.

    transport: Any = connection.transport
    try:
        client = transport.create_channel(transport).client
        with suppress(NoPermissionError):  # An account may be allowed only what Celery needs.
            client.lpushx("agenda.probe", "")
    finally:
        transport.close_connection(transport)
