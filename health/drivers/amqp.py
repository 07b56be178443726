"""RabbitMQ: log in to the virtual host and open a channel."""

from contextlib import suppress

from kombu import Connection

from health.drivers.address import refuse_split_password, split_address
from health.probes import Probe, deadline_for


def probe(name: str, url: str) -> Probe:
    # Celery takes several brokers, separated by semicolons, and uses the first that answers.
    urls = [each for each in url.split(";") if each]
    for each in urls:
        refuse_split_password(split_address(each))
    timeout = deadline_for(name) / len(urls)

    def run() -> None:
        for each in urls[:-1]:
            with suppress(Exception):
                return _open_channel(each, timeout)
        return _open_channel(urls[-1], timeout)

    return Probe(name, run, tls=all(each.startswith("amqps:") for each in urls))


def _open_channel(url: str, timeout: float) -> None:
    # Through kombu, so that the URL and its TLS options mean what they mean to Celery.
    connection = Connection(url, connect_timeout=timeout).transport.establish_connection()
    try:
        connection.sock.settimeout(timeout)  # The library's waits for an answer have no limit of their own.
        connection.channel()
        connection.close()
    finally:
        connection.collect()
