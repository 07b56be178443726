"""Oracle: log in to a service and ping it. It needs none of Oracle's client libraries."""

import asyncio
from urllib.parse import unquote

import oracledb

from health.drivers.address import MALFORMED, split_address
from health.drivers.options import Options
from health.phrases import phrase
from health.probes import Probe, deadline_for


def probe(name: str, url: str) -> Probe:
    parts = split_address(url)
    options = Options(parts, ("service_name", "sid", "protocol", "wallet_location", "wallet_password"))
    service = unquote(parts.path.strip("/")) or options.text("service_name")
    if not (parts.username and parts.password) or bool(service) == bool(options.text("sid")):
        raise ValueError(
            phrase("an Oracle URL is oracle://user:password@host:1521/service, or ends in /?sid=SID")
        )
    if {"(", ")"} & set(f"{parts.hostname}{service}{options.text('sid')}"):  # They go into a descriptor.
        raise ValueError(MALFORMED)
    protocol = options.choice(
        "protocol", ("tcp", "tcps"), "tcps" if options.text("wallet_location") else "tcp"
    )
    timeout = deadline_for(name)
    params = oracledb.ConnectParams(
        user=unquote(parts.username),
        password=unquote(parts.password),
        protocol=protocol,
        host=parts.hostname,
        port=parts.port or 1521,
        service_name=service or None,
        sid=options.text("sid") or None,
        wallet_location=options.text("wallet_location") or None,
        wallet_password=options.text("wallet_password") or None,
        tcp_connect_timeout=timeout,
        retry_count=0,
    )

    def run() -> None:
        if oracledb.is_thin_mode():
            # The blocking call has no limit on a login, and would wait for a frozen server for ever.
            asyncio.run(asyncio.wait_for(_ping(params, timeout), timeout))
        else:  # A job module has loaded Oracle's client libraries, which have no asyncio.
            with oracledb.connect(params=params) as connection:
                connection.call_timeout = round(timeout * 1000)
                connection.ping()

    return Probe(name, run, tls=protocol == "tcps")


async def _ping(params: oracledb.ConnectParams, timeout: float) -> None:
    async with oracledb.connect_async(params=params) as connection:
        connection.call_timeout = round(timeout * 1000)  # Also for the logoff, which follows a cancellation.
        await connection.ping()
