"""RabbitMQ: log in to the virtual host and open a channel."""

import ssl
from contextlib import suppress
from urllib.parse import SplitResult, parse_qsl

from kombu import Connection

from health.drivers.address import refuse_split_password, split_address
from health.probes import Probe, deadline_for


def probe(name: str, url: str) -> Probe:
    # Celery takes several brokers, separated by semicolons, and uses the first that answers.
    brokers = [split_address(each) for each in url.split(";") if each]
    for broker in brokers:
        refuse_split_password(broker)
    timeout = deadline_for(name) / len(brokers)

    def run() -> None:
        for broker in brokers[:-1]:
            with suppress(Exception):
                return _log_in(broker, timeout)
        return _log_in(brokers[-1], timeout)

    return Probe(name, run, tls=all(broker.scheme == "amqps" for broker in brokers))


def _log_in(broker: SplitResult, timeout: float) -> None:
    # Through kombu, so that the defaults and the virtual host are what they are to Celery.
    client = Connection(broker._replace(query="").geturl(), connect_timeout=timeout, ssl=_tls_options(broker))
    open_channel(client, timeout)


def open_channel(client: Connection, timeout: float) -> None:
    connection = client.transport.establish_connection()
    try:
        connection.sock.settimeout(timeout)  # The library's waits for an answer have no limit of their own.
        connection.channel()
        connection.close()
    finally:
        connection.collect()


def _tls_options(broker: SplitResult) -> dict[str, object] | bool:
    """The options of a rediss:// URL. kombu would hand them on under names that its AMQP client refuses."""
    if broker.scheme != "amqps":
        return False
    query = dict(parse_qsl(broker.query))
    unverified = query.get("ssl_cert_reqs", "").lower().removeprefix("cert_") == "none"
    return {
        "cert_reqs": ssl.CERT_NONE if unverified else ssl.CERT_REQUIRED,
        **({} if unverified else {"server_hostname": broker.hostname}),
        **{option: query.get(f"ssl_{option}") for option in ("ca_certs", "certfile", "keyfile")},
    }
