"""The one reading of `broker_url`. Celery and the broker's probe both connect by what it gives.

No message quotes the URL: in a malformed one, any part may be the password.
"""

import math
import re
import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlencode

from health.drivers.address import refuse_split_password, split_address, split_url

Kind = Literal["redis", "sentinel", "socket", "amqp"]


class _Scheme(NamedTuple):
    kind: Kind
    tls: bool = False


_SCHEMES = {
    "redis": _Scheme("redis"),
    "rediss": _Scheme("redis", tls=True),
    "valkey": _Scheme("redis"),
    "valkeys": _Scheme("redis", tls=True),
    "sentinel": _Scheme("sentinel"),
    "sentinels": _Scheme("sentinel", tls=True),
    "redis+socket": _Scheme("socket"),
    "unix": _Scheme("socket"),
    "amqp": _Scheme("amqp"),
    "amqps": _Scheme("amqp", tls=True),
}
_BEFORE_ANOTHER_SERVER = re.compile(r";\s*(?=[\w+]+://)")


@dataclass(frozen=True)
class Broker:
    kind: Kind
    # As kombu takes it, without the options.
    url: str = field(repr=False)
    tls: bool
    # By their names in the URL, each of its proper type.
    options: Mapping[str, Any] = field(repr=False)
    passwords: frozenset[str] = field(repr=False)


def _number(text: str) -> float:
    if not 0 <= (number := float(text)) < math.inf:
        raise ValueError
    return int(number) if number.is_integer() else number


def _positive(text: str) -> float:
    if not (number := _number(text)):
        raise ValueError
    return number


def _one_of(meanings: Mapping[str, object]) -> Callable[[str], object]:
    return lambda text: meanings[text.lower().removeprefix("cert_")]


class _Value(NamedTuple):
    read: Callable[[str], object]
    wanted: str


_TEXT = _Value(str, "text")
_SECONDS = _Value(_positive, "a number of seconds above 0")
_SECONDS_OR_OFF = _Value(_number, "a number of seconds, or 0 for none")
_COUNT = _Value(lambda text: math.ceil(_positive(text)), "a number above 0")
_SWITCH = _Value(
    _one_of(dict.fromkeys(("true", "yes", "1"), True) | dict.fromkeys(("false", "no", "0"), False)),
    "true or false",
)
_VERIFICATION = _Value(
    _one_of({"required": ssl.CERT_REQUIRED, "optional": ssl.CERT_OPTIONAL, "none": ssl.CERT_NONE}),
    "required or none",
)

TRANSPORT_OPTIONS = {
    "socket_timeout": _SECONDS,
    "socket_connect_timeout": _SECONDS,
    "socket_keepalive": _SWITCH,
    "retry_on_timeout": _SWITCH,
    "health_check_interval": _SECONDS,
    "visibility_timeout": _SECONDS,
    "max_connections": _COUNT,
    "client_name": _TEXT,
    "global_keyprefix": _TEXT,
}
_OF_ALL = {"connect_timeout": _SECONDS} | dict.fromkeys(
    ("username", "userid", "password", "virtual_host"), _TEXT
)
_OF_TLS = {"ssl": _SWITCH, "ssl_cert_reqs": _VERIFICATION, "ssl_check_hostname": _SWITCH} | dict.fromkeys(
    ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_ciphers"), _TEXT
)
_OF_REDIS = _OF_ALL | TRANSPORT_OPTIONS | dict.fromkeys(("db", "credential_provider"), _TEXT)
_OF_REDIS_TLS = _OF_TLS | dict.fromkeys(("ssl_ca_path", "ssl_ca_data", "ssl_password"), _TEXT)
_OF_SENTINEL = dict.fromkeys(("master_name", "sentinel_username", "sentinel_password"), _TEXT)
_OPTIONS: dict[Kind, Mapping[str, _Value]] = {
    "redis": _OF_REDIS | _OF_REDIS_TLS,
    "sentinel": _OF_REDIS | _OF_REDIS_TLS | _OF_SENTINEL,
    "socket": _OF_REDIS,
    "amqp": _OF_ALL | _OF_TLS | {"heartbeat": _SECONDS_OR_OFF, "login_method": _TEXT},
}


def read_broker_url(url: str) -> Broker:
    """Raises `ValueError` for what Celery could not use. Not for the filesystem broker."""
    servers = [_split(each) for each in _BEFORE_ANOTHER_SERVER.split(url.rstrip(";"))]
    kind, tls = scheme = _SCHEMES[servers[0].scheme]
    if any(_SCHEMES[server.scheme] != scheme for server in servers) or (kind == "socket" and servers[1:]):
        raise ValueError("the servers in the URL must all have the same scheme, and a socket must be alone")
    options = _read_options(kind, [pair for server in servers for pair in parse_qsl(server.query)])
    if kind == "sentinel" and "master_name" not in options:
        raise ValueError(
            "a Sentinel URL must name its master, as in sentinel://host:26379/0?master_name=agenda"
        )
    tls = tls or options.pop("ssl", False) or any(name.startswith("ssl_") for name in options)
    if kind == "sentinel":  # kombu takes Redis's database and password from whichever server it tried last.
        servers = _alike(servers)
    passwords = {server.password or "" for server in servers}
    passwords |= {*map(unquote, passwords), *(options[name] for name in options if name.endswith("password"))}
    for_kombu = ";".join(_for_kombu(kind, server, options, tls=tls) for server in servers)
    return Broker(kind, for_kombu, tls, options, frozenset(passwords - {""}))


def _split(url: str) -> SplitResult:
    scheme, separator, _ = url.partition("://")
    if not separator or scheme.lower() not in _SCHEMES:
        raise ValueError(f"the URL must start with one of {'://, '.join(_SCHEMES)}://, filesystem://")
    if _SCHEMES[scheme.lower()].kind != "socket":
        refuse_split_password(parts := split_address(url))
    elif (parts := split_url(url)).netloc.rpartition("@")[2] or not parts.path.strip("/"):
        raise ValueError("a socket's URL has a path and no host, as in unix:///run/redis/redis.sock?db=0")
    return parts


def _read_options(kind: Kind, pairs: list[tuple[str, str]]) -> dict[str, Any]:
    known, options = _OPTIONS[kind], {}
    for name, text in pairs:
        if name not in known:
            raise ValueError(f"the URL has an unknown option; it may have {', '.join(sorted(known))}")
        try:
            options[name] = known[name].read(text)
        except (KeyError, ValueError):
            raise ValueError(f"{name} in the URL must be {known[name].wanted}") from None
    return options


def _alike(servers: list[SplitResult]) -> list[SplitResult]:
    credentials = {server.netloc.rpartition("@")[0] for server in servers} - {""} or {""}
    paths = {server.path.strip("/") for server in servers} - {""} or {""}
    if len(credentials) > 1 or len(paths) > 1:
        raise ValueError("the Sentinels in the URL must not differ in password or database: both are Redis's")
    [credential], [path] = credentials, paths
    return [
        server._replace(netloc=f"{credential}@{server.netloc.rpartition('@')[2]}", path=f"/{path}")
        for server in servers
    ]


def _for_kombu(kind: Kind, server: SplitResult, options: Mapping[str, Any], *, tls: bool) -> str:
    user = unquote(server.username or "") or options.get("username") or options.get("userid", "")
    password = unquote(server.password or "") or options.get("password", "")
    credentials = f"{quote(user, safe='')}:{quote(password, safe='')}@" if user or password else ""
    address = credentials + server.netloc.rpartition("@")[2]
    query = {name: options[name] for name in ("login_method", "credential_provider") if name in options}
    if kind == "amqp":
        virtual_host = options.get("virtual_host") or unquote(server.path.removeprefix("/"))
        start = f"{'amqps' if tls else 'amqp'}://{address}/{quote(virtual_host)}"
    else:
        in_path = "" if kind == "socket" else server.path.strip("/")
        database = in_path or options.get("db") or options.get("virtual_host", "0")
        if not database.isdecimal():
            raise ValueError("a Redis URL names its database by number, as in redis://host:6379/0")
        if kind == "socket":
            start, query["virtual_host"] = f"redis+socket://{address}{quote(unquote(server.path))}", database
        else:
            start = f"{'rediss' if tls and kind == 'redis' else kind}://{address}/{database}"
    return f"{start}?{urlencode(query)}" if query else start
