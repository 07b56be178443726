"""The kinds of value that settings have, and how each is read from text."""

import re
from email.utils import parseaddr
from ipaddress import ip_address
from typing import Annotated
from urllib.parse import SplitResult, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field

from scheduler_project.config.broker_url import read_broker_url
from triggers.schedules import parse_duration, zone

DATABASE_SCHEMES = ("postgres", "postgresql", "sqlite")
PROBE_SCHEMES = (
    *("postgres", "postgresql", "redis", "rediss", "amqp", "amqps", "http", "https"),
    *("mongodb", "mongodb+srv", "mysql", "mariadb", "oracle", "sqlserver", "mssql", "s3", "seaweedfs"),
)
DISCOVERY_PATH = "/.well-known/openid-configuration"

_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[0-9a-fA-F:.]+)\]|(?P<name>[\w.-]*)):(?P<port>[0-9]{1,5})")


def bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def split_address(address: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(address)
    if not match or not 0 < int(match["port"]) < 65536:
        raise ValueError("write it as host:port, such as 127.0.0.1:8000, with a port from 1 to 65535")
    return match["ipv6"] or match["name"] or "0.0.0.0", int(match["port"])


def _address(address: str) -> str:
    host, port = split_address(address)
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _seconds(value: object) -> object:
    return parse_duration(value).total_seconds() if isinstance(value, str) else value


def _items(value: object) -> object:
    if isinstance(value, str):
        return tuple(dict.fromkeys(filter(None, map(str.strip, value.split(",")))))
    return value


def _mailbox(mailbox: str) -> str:
    if mailbox and not (mailbox.isprintable() and re.fullmatch(r"[^@\s]+@[^@\s]+", parseaddr(mailbox)[1])):
        raise ValueError("write it as agenda@example.com, or as Agenda <agenda@example.com>")
    return mailbox


def _split_url(url: str) -> SplitResult:
    try:
        parts = urlsplit(url)
        hosts = parts.netloc.rpartition("@")[2]
        # libpq and MongoDB take several, as in host1:5432,host2:5432.
        for host in hosts.split(",") if parts.scheme.startswith(("postgres", "mongodb")) else [hosts]:
            _ = urlsplit(f"//{host}").port
    except ValueError:
        # urllib's own message quotes the part that it took for a port, which is often a password.
        raise ValueError(
            "this is not a valid URL; check its port, and percent-encode any / ? # [ ] in the password"
        ) from None
    return parts


def _url(*schemes: str) -> AfterValidator:
    def check(url: str) -> str:
        if not url:
            return url
        scheme, separator, rest = url.partition("://")
        if not separator or scheme.lower() not in schemes:
            raise ValueError("the URL must start with one of " + ", ".join(f"{s}://" for s in schemes))
        parts = _split_url(url)
        if parts.scheme == "sqlite" and (parts.netloc or parts.path in ("", "/", "/:memory:")):
            raise ValueError("SQLite needs a file that all processes share, as in sqlite:////srv/agenda.db")
        if parts.scheme in ("http", "https", "smtp", "smtps") and not parts.hostname:
            raise ValueError("the URL has no host")
        return f"{parts.scheme}://{rest}"

    return AfterValidator(check)


def _broker_url(url: str) -> str:
    scheme, separator, rest = url.partition("://")
    if scheme.lower() != "filesystem":
        read_broker_url(url)
    elif not rest:
        raise ValueError("the filesystem broker needs a folder, as in filesystem:///srv/agenda/broker")
    return scheme.lower() + separator + rest


def _issuer(url: str) -> str:
    """Providers' consoles often show the address of the discovery document in place of the issuer."""
    parts = urlsplit(url)
    if parts.query or parts.fragment or "@" in parts.netloc:
        raise ValueError(
            "an issuer has no user, query or fragment, as in https://sso.example.com/realms/main"
        )
    if url and not is_protected(url):
        raise ValueError("it must start with https://, unless the provider is on this machine")
    return url.removesuffix(DISCOVERY_PATH).rstrip("/")


def is_protected(url: str) -> bool:
    """Whether what is sent to it is encrypted, or stays on this machine."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    try:
        is_local = ip_address(host).is_loopback
    except ValueError:
        is_local = host == "localhost"
    return bool(host) and (parts.scheme == "https" or (parts.scheme == "http" and is_local))


Seconds = Annotated[float, BeforeValidator(_seconds), Field(ge=0, allow_inf_nan=False)]
Interval = Annotated[float, BeforeValidator(_seconds), Field(gt=0, allow_inf_nan=False)]
Items = Annotated[tuple[str, ...], BeforeValidator(_items)]
Address = Annotated[str, AfterValidator(_address)]
Port = Annotated[int, Field(ge=1, le=65535)]
ZoneName = Annotated[str, AfterValidator(lambda name: zone(name).key)]
DatabaseUrl = Annotated[str, _url(*DATABASE_SCHEMES)]
BrokerUrl = Annotated[str, AfterValidator(_broker_url)]
ProbeUrl = Annotated[str, _url(*PROBE_SCHEMES)]
SmtpUrl = Annotated[str, _url("smtp", "smtps")]
Mailbox = Annotated[str, AfterValidator(_mailbox)]
WebUrl = Annotated[str, _url("http", "https"), AfterValidator(lambda url: url.rstrip("/"))]
Issuer = Annotated[WebUrl, AfterValidator(_issuer)]
