"""Probes for dependencies that are named by a URL."""

from importlib import import_module
from typing import NamedTuple

from health.phrases import phrase
from health.probes import Probe


class _Kind(NamedTuple):
    name: str
    driver: str  # A module of health.drivers, loaded on first use: each imports a large client library.
    package: str = ""  # The client library, if only the extra of this kind's name installs it.


_KINDS = {
    "postgres": _Kind("postgres", "postgres"),
    "postgresql": _Kind("postgres", "postgres"),
    "sqlite": _Kind("sqlite", "sqlite"),
    "redis": _Kind("redis", "redis"),
    "rediss": _Kind("redis", "redis"),
    "valkey": _Kind("redis", "redis"),
    "valkeys": _Kind("redis", "redis"),
    "amqp": _Kind("rabbitmq", "amqp"),
    "amqps": _Kind("rabbitmq", "amqp"),
    "pyamqp": _Kind("rabbitmq", "amqp"),
    "filesystem": _Kind("filesystem", "filesystem"),
    "http": _Kind("http", "http"),
    "https": _Kind("http", "http"),
    "mongodb": _Kind("mongodb", "mongodb", "pymongo"),
    "mongodb+srv": _Kind("mongodb", "mongodb", "pymongo"),
    "mysql": _Kind("mysql", "mysql", "pymysql"),
    "mariadb": _Kind("mysql", "mysql", "pymysql"),
    "oracle": _Kind("oracle", "oracle", "oracledb"),
    "sqlserver": _Kind("sqlserver", "sqlserver", "pymssql"),
    "mssql": _Kind("sqlserver", "sqlserver", "pymssql"),
    "s3": _Kind("s3", "s3", "botocore"),
    "seaweedfs": _Kind("seaweedfs", "seaweedfs"),
}


def probe_for_url(name: str, url: str) -> Probe:
    """A probe that opens a connection of its own each time. Raises `ValueError` for an unusable URL."""
    scheme, rest = _split_scheme(url)
    kind = _KINDS[scheme]
    try:
        driver = import_module(f"health.drivers.{kind.driver}")
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != kind.package:
            raise
        raise ValueError(
            phrase(
                "{scheme}:// URLs need Agenda's extra [{name}], which is not installed here; add it with: "
                "pip install {package}",
                scheme=scheme,
                name=kind.name,
                package=kind.package,
            )
        ) from None
    probe: Probe = driver.probe(name, f"{scheme}://{rest}")
    return probe


def check_url(url: str) -> None:
    """Raise `ValueError`, with a message that is safe to show, if `url` cannot be probed. Does no I/O."""
    probe_for_url("unnamed", url)


def dependency_name(url: str) -> str:
    """The name under which the scheduler's own database or broker appears in `/readyz`."""
    return _KINDS[_split_scheme(url)[0]].name


def _split_scheme(url: str) -> tuple[str, str]:
    scheme, separator, rest = url.strip().partition("://")
    if not separator or scheme.lower() not in _KINDS:
        raise ValueError(
            phrase(
                "the URL must start with one of {schemes}",
                schemes=", ".join(f"{known}://" for known in _KINDS),
            )
        )
    if not rest.isprintable():
        raise ValueError(phrase("the URL contains a line break or another control character"))
    return scheme.lower(), rest
