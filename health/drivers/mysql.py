"""MySQL and MariaDB: log in and run a query, which also says whether the connection is encrypted."""

import ssl
from urllib.parse import unquote, unquote_to_bytes

import pymysql

from health.certificates import trusting
from health.drivers.address import split_address
from health.drivers.options import Options
from health.probes import Check, Probe, deadline_for

_MODES = ("DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")


def probe(name: str, url: str) -> Probe:
    parts = split_address(url)
    options = Options(parts, ("ssl-mode", "ssl-ca", "ssl-cert", "ssl-key"))
    # The defaults of MySQL's own client, except that a client certificate insists on TLS.
    usual = "VERIFY_CA" if options.text("ssl-ca") else "REQUIRED" if options.text("ssl-cert") else "PREFERRED"
    mode = options.choice("ssl-mode", _MODES, usual)
    needs_tls = mode not in ("DISABLED", "PREFERRED")
    timeout = deadline_for(name)

    def run() -> Check:
        with (
            pymysql.connect(
                host=parts.hostname,
                port=parts.port or 3306,
                user=unquote(parts.username or ""),
                password=unquote_to_bytes(parts.password or ""),  # PyMySQL would encode text as Latin-1.
                database=unquote(parts.path.strip("/")) or None,
                connect_timeout=timeout,
                read_timeout=timeout,
                write_timeout=timeout,
                ssl=_tls_context(mode, options) if needs_tls else None,
                ssl_disabled=mode == "DISABLED",
                program_name="agenda-probe",
            ) as connection,
            connection.cursor() as cursor,
        ):
            cursor.execute("SHOW SESSION STATUS LIKE 'Ssl_cipher'")
            return Check("up", tls=any(cipher for _, cipher in cursor.fetchall()))

    return Probe(name, run, needs_tls)


def _tls_context(mode: str, options: Options) -> ssl.SSLContext:
    if mode == "REQUIRED":
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    else:
        context = trusting(options.text("ssl-ca"))
        context.check_hostname = mode == "VERIFY_IDENTITY"
        context.verify_flags &= (
            ~ssl.VERIFY_X509_STRICT
        )  # The certificates that MySQL makes for itself fail it.
    if certificate := options.text("ssl-cert"):
        context.load_cert_chain(certificate, options.text("ssl-key") or None)
    return context
