"""Turns what was written into a checked Config, with the defaults that depend on the machine."""

import os
import secrets
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from urllib.parse import quote
from uuid import UUID, uuid4
from zoneinfo import ZoneInfoNotFoundError

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from tzlocal import get_localzone_name

from scheduler_project.config.database import database_settings
from scheduler_project.config.errors import ConfigError, NoDatabase
from scheduler_project.config.home import create_private, made_once
from scheduler_project.config.schema import Config
from scheduler_project.config.sources import Given, read_settings

DATABASE_FILE = "agenda.sqlite3"
# The first with RETURNING. Django itself accepts older ones.
LEAST_SQLITE = (3, 35)

# Not an argument, since it is Django's import of the settings that calls `load_config`.
_database_must_exist = ContextVar("database_must_exist", default=False)


def load_config(environ: Mapping[str, str] = os.environ) -> Config:
    """Read and check the settings, then prepare `home`. Wrong settings raise ConfigError and make nothing."""
    config = _checked(read_settings(environ))
    if config.database_url.startswith("sqlite:") and sqlite3.sqlite_version_info < LEAST_SQLITE:
        raise ConfigError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and Agenda needs "
            f"{'.'.join(map(str, LEAST_SQLITE))} or later. Upgrade it, or set database_url (DATABASE_URL) to "
            "a PostgreSQL database."
        )
    try:
        if _database_must_exist.get():
            _check_database_exists(config)
        return _completed_from_home(config)
    except OSError as error:
        raise ConfigError(
            f"Cannot use {error.filename or config.home}: {error.strerror}. "
            "Set home (AGENDA_HOME) to a folder that this user can write to."
        ) from None


def named_home() -> Path:
    """The `home` of the settings. It checks no other setting, and makes nothing."""
    return _home_in(read_settings(os.environ))


@contextmanager
def requiring_a_database() -> Iterator[None]:
    """Within it, `load_config` raises NoDatabase and makes nothing if the SQLite file is absent."""
    token = _database_must_exist.set(True)
    try:
        yield
    finally:
        _database_must_exist.reset(token)


def _check_database_exists(config: Config) -> None:
    if config.database_url.startswith("sqlite:"):
        path = database_settings(config)["NAME"]
        if not Path(path).exists():
            raise NoDatabase(path, "does not exist")


def _checked(given: Mapping[str, Given]) -> Config:
    texts = {key: setting.text for key, setting in given.items()}
    probes = {key.removeprefix("probes."): texts.pop(key) for key in given if key.startswith("probes.")}
    home = _home_in(given)
    defaults = {
        "database_url": _default_database_url(home),
        "broker_url": f"filesystem://{home / 'broker'}",
        "timezone": texts.get("timezone") or _host_zone(),
    }
    try:
        return Config.model_validate({**defaults, **texts, "home": home, "probes": probes})
    except ValidationError as error:
        raise ConfigError("\n".join(_worded(fault, given) for fault in error.errors())) from None


def _home_in(given: Mapping[str, Given]) -> Path:
    return Path(given["home"].text if "home" in given else ".agenda").expanduser().absolute()


def _default_database_url(home: Path) -> str:
    return f"sqlite:///{quote(str(home / DATABASE_FILE))}"


def _host_zone() -> str:
    try:
        return get_localzone_name() or "UTC"
    except (ZoneInfoNotFoundError, ValueError) as error:
        raise ConfigError(
            "Cannot tell this host's time zone. Set timezone (AGENDA_TIMEZONE), such as America/Sao_Paulo."
        ) from error


def _worded(fault: ErrorDetails, given: Mapping[str, Given]) -> str:
    problem = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should").rstrip(".")
    key = ".".join(map(str, fault["loc"]))
    if not key:
        return f"{problem}."
    if key in given and not given[key].origin.startswith(f"{key} "):
        return f"{given[key].origin} (the setting {key}) is wrong: {problem}."
    return f"{given[key].origin if key in given else key} is wrong: {problem}."


def _completed_from_home(config: Config) -> Config:
    config.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    if config.database_url == _default_database_url(config.home):
        create_private(config.home / DATABASE_FILE)
    if config.broker_url.startswith("filesystem://"):
        # The web server probes it, also where no worker has run yet.
        Path(config.broker_url.removeprefix("filesystem://")).mkdir(mode=0o700, parents=True, exist_ok=True)
    secret_key = config.secret_key or _own_secret_key(config.home / "secret_key")
    executor_uuid = config.executor_uuid
    if executor_uuid is None and not config.ha_enabled:
        executor_uuid = _own_uuid(config.home / "executor_uuid")
    return config.model_copy(update={"secret_key": secret_key, "executor_uuid": executor_uuid})


def _own_secret_key(path: Path) -> str:
    if key := made_once(path, lambda: secrets.token_urlsafe(48)):
        return key
    raise ConfigError(f"{path} is empty. Restore it, or delete it to get a new key.")


def _own_uuid(path: Path) -> UUID:
    try:
        return UUID(made_once(path, lambda: str(uuid4())))
    except ValueError:
        raise ConfigError(f"{path} holds no UUID. Restore it, or delete it to get a new one.") from None
