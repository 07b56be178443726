"""SQL Server: log in and run a query."""

import math
from urllib.parse import unquote

import pymssql

from health.drivers.address import split_address
from health.drivers.options import Options
from health.phrases import phrase
from health.probes import Probe, deadline_for


def probe(name: str, url: str) -> Probe:
    parts = split_address(url)
    options = Options(parts, ("database", "encrypt", "TrustServerCertificate"))
    host = parts.hostname or ""
    if not parts.username or {";", "\\", ",", "%"} & set(host):
        raise ValueError(phrase("a SQL Server URL is sqlserver://user:password@host:1433/database"))
    encrypt = options.flag("encrypt")
    if options.text("TrustServerCertificate") and not options.flag("TrustServerCertificate"):
        raise ValueError(
            phrase("the URL asks for the server's certificate to be verified, which this probe cannot do")
        )
    seconds = math.ceil(deadline_for(name))  # The driver takes whole seconds, and 0 for no limit.

    def run() -> None:
        try:
            with (
                pymssql.connect(
                    server=f"[{host}]:{parts.port or 1433}"
                    if ":" in host
                    else f"{host}:{parts.port or 1433}",
                    user=unquote(parts.username or ""),
                    password=unquote(parts.password or ""),
                    database=unquote(parts.path.strip("/")) or options.text("database"),
                    login_timeout=seconds,
                    timeout=seconds,
                    encryption="require" if encrypt else "request",
                    tds_version="7.4",  # Left to choose, it would try each version in turn.
                    autocommit=True,
                    conn_properties="",
                    appname="agenda-probe",
                ) as connection,
                connection.cursor() as cursor,
            ):
                cursor.execute("SELECT 1")
        except pymssql.Error as error:
            raise ConnectionError(_message_of(error)) from None

    return Probe(name, run, encrypt)


def _message_of(error: Exception) -> str:
    """The driver gives a number and bytes, at times as one tuple."""
    detail: object = error.args
    while isinstance(detail, tuple) and detail:
        detail = detail[-1]
    return detail.decode(errors="replace") if isinstance(detail, bytes) else str(error)
