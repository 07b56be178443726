"""Redis and Valkey: log in and PING."""

from urllib.parse import parse_qsl, unquote

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from health.drivers.address import refuse_split_password, split_address
from health.phrases import phrase
from health.probes import Probe, deadline_for


def probe(name: str, url: str) -> Probe:
    parts = split_address(url)
    refuse_split_password(parts)
    query = dict(parse_qsl(parts.query))
    database = parts.path.strip("/") or query.get("db", "0")
    if not database.isdecimal():
        raise ValueError(
            phrase("the path of a Redis URL is the number of a database, as in redis://host:6379/0")
        )
    tls = parts.scheme in ("rediss", "valkeys")
    # Celery spells it CERT_NONE, and redis-py none.
    verification = query.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")
    timeout = deadline_for(name)

    def run() -> None:
        with redis.Redis(
            host=parts.hostname or "",
            port=parts.port or 6379,
            db=int(database),
            username=unquote(parts.username or "") or query.get("username"),
            password=unquote(parts.password or "") or query.get("password"),
            socket_timeout=timeout,
            socket_connect_timeout=timeout,
            retry=Retry(NoBackoff(), 0),
            protocol=2,
            ssl=tls,
            ssl_cert_reqs=verification,
            ssl_check_hostname=query.get("ssl_check_hostname", "").lower() not in ("false", "no", "0"),
            ssl_ca_certs=query.get("ssl_ca_certs"),
            ssl_certfile=query.get("ssl_certfile"),
            ssl_keyfile=query.get("ssl_keyfile"),
        ) as client:
            client.ping()

    return Probe(name, run, tls)
