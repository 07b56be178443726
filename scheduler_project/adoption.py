"""Agenda inside an existing Django project, which keeps its settings, its users and its own site."""

import os
from collections.abc import Iterable, Mapping
from itertools import cycle
from pathlib import Path
from runpy import run_module
from typing import Any
from urllib.parse import quote, urlencode

from django.conf import global_settings, settings

from health.redaction import keep_secret
from scheduler_project.config import ConfigError, load_config
from scheduler_project.config.backends import authentication_backends
from scheduler_project.config.database import usual_options
from scheduler_project.config.schema import VARIABLES
from scheduler_project.config.sources import read_settings
from scheduler_project.config.zone import wanted_tz
from scheduler_project.logs import put_fields_in_messages

_ENGINE_APPS = (
    *("django.contrib.auth", "django.contrib.contenttypes"),
    *("django_celery_beat", "executors", "triggers", "orchestration"),
)
# The screens take these from the project, and all else that Agenda sets from Agenda.
_THE_PROJECTS = (
    *("DATABASES", "SECRET_KEY", "DEFAULT_AUTO_FIELD", "AUTH_PASSWORD_VALIDATORS"),
    *("TIME_ZONE", "AGENDA_TZ"),
)
# Made for the project's address and files, these would break a site that is served elsewhere.
_OF_THE_PROJECTS_SITE = ("SECURE_", "SESSION_COOKIE_", "CSRF_", "STATIC", "FORCE_SCRIPT_NAME", "LOGOUT_")
_CONNECTION_OPTIONS = ("sslmode", "sslrootcert", "sslcert", "sslkey", "service", "passfile")


def adopt(project: dict[str, Any]) -> None:
    """Call `adopt(globals())` at the end of a project's settings module.

    Agenda then uses the project's database and broker and, unless it is given its own, its key and zone.
    """
    if not project.get("USE_TZ", True):
        raise ConfigError("Agenda needs USE_TZ = True in the project's settings.")
    database = project.get("DATABASES", {}).get("default", {})
    given = read_settings(os.environ)
    inherited = {
        "secret_key": project.get("SECRET_KEY"),
        "old_secret_keys": ",".join(project.get("SECRET_KEY_FALLBACKS", ())),
        "timezone": project.get("CELERY_TIMEZONE") or project.get("TIME_ZONE"),
    }
    shared = {key: value for key, value in inherited.items() if value and key not in given}
    shared["database_url"] = _url_of(database)
    if "task_queues" in given:
        raise ConfigError(
            "task_queues is for a standalone Agenda. The project's Celery app names its queues."
        )
    if broker := _broker_of(project):
        shared["broker_url"] = broker
    elif "broker_url" not in given:
        raise ConfigError(
            "Agenda shares the project's broker. Set CELERY_BROKER_URL above the call to adopt."
        )
    config = load_config({**os.environ, **{VARIABLES[key]: str(value) for key, value in shared.items()}})
    for secret in config.secrets:
        keep_secret(secret)
    put_fields_in_messages()

    usual = usual_options(config, database)
    database["OPTIONS"] = {k: v for k, v in usual.items() if k != "application_name"} | database.get(
        "OPTIONS", {}
    )
    own = list(project.get("INSTALLED_APPS", ()))
    added = _missing(_ENGINE_APPS, own)
    # The project's code may count on Django's habit of making TIME_ZONE the zone of the process.
    tz = None if "timezone" in given else project.get("TIME_ZONE") or shared.get("timezone")
    project.update(
        AGENDA=config, INSTALLED_APPS=own + added, AGENDA_ADDED_APPS=added, AGENDA_TZ=tz or wanted_tz(config)
    )


def added_apps() -> list[str] | None:
    """The apps that a project has only because of Agenda, or None if Agenda stands alone."""
    return getattr(settings, "AGENDA_ADDED_APPS", None)


def use_agendas_screens() -> None:
    """Before `django.setup()`: has this process serve Agenda's site, on the project's database and users."""
    if (added := added_apps()) is None:
        return
    ours = run_module("scheduler_project.settings", {"AGENDA": settings.AGENDA})
    changes = {
        name: getattr(global_settings, name)
        for name in dir(global_settings)
        if name.startswith(_OF_THE_PROJECTS_SITE)
    }
    changes |= {
        name: value
        for name, value in ours.items()
        if name.isupper() and not name.startswith(("_", *_THE_PROJECTS))
    }
    theirs = settings.INSTALLED_APPS
    changes |= {
        "INSTALLED_APPS": ours["INSTALLED_APPS"] + _missing(theirs, ours["INSTALLED_APPS"]),
        "AGENDA_ADDED_APPS": added + list(map(_package, _missing(ours["INSTALLED_APPS"], theirs))),
        # Only the project's backends check passwords: one that signs in elsewhere must not gain them.
        "AUTHENTICATION_BACKENDS": authentication_backends(settings.AGENDA, settings.AUTHENTICATION_BACKENDS),
        "STORAGES": {**settings.STORAGES, "staticfiles": global_settings.STORAGES["staticfiles"]},
    }
    for name, value in changes.items():
        setattr(settings, name, value)
    # The health routes must answer without the database, and the facade opens its own transactions.
    settings.DATABASES["default"]["ATOMIC_REQUESTS"] = False


def _missing(apps: Iterable[str], installed: Iterable[str]) -> list[str]:
    """An app may be listed by its package or by its AppConfig."""
    present = set(map(_package, installed))
    return [app for app in apps if _package(app) not in present]


def _package(app: str) -> str:
    return app.partition(".apps.")[0]


def _broker_of(project: Mapping[str, Any]) -> str:
    """The one that the project's Celery app uses, and that prefers the environment to the settings."""
    named = (
        os.environ.get("CELERY_BROKER_URL") or project.get("CELERY_BROKER_URL") or project.get("BROKER_URL")
    )
    url: str = ";".join(named) if isinstance(named, list | tuple) else named or ""
    options = project.get("CELERY_BROKER_TRANSPORT_OPTIONS") or project.get("BROKER_TRANSPORT_OPTIONS") or {}
    if url.startswith("sentinel") and "master_name" in options:
        last = url.rstrip(";").rpartition("://")[2]
        return f"{url.rstrip(';')}{'&' if '?' in last else '?'}master_name={quote(options['master_name'])}"
    return url


def _url_of(database: Mapping[str, Any]) -> str:
    """For the health probes. Django itself goes on connecting as the project says."""
    engine = database.get("ENGINE", "")
    if "sqlite" in engine or "spatialite" in engine:
        return f"sqlite:///{quote(str(Path(database.get('NAME', '')).absolute()))}"
    if "postg" not in engine:
        raise ConfigError(
            f"Agenda needs PostgreSQL or SQLite as the default database, set above the call to adopt: "
            f"the project has {engine or 'none'}."
        )
    user, password, name = (
        quote(str(database.get(key) or ""), safe="") for key in ("USER", "PASSWORD", "NAME")
    )
    # Both may be lists, as libpq has them. A single port is that of every host.
    hosts, ports = (str(database.get(key) or "").split(",") for key in ("HOST", "PORT"))
    addresses = ",".join(
        quote(host, safe="") + (f":{port}" if port else "") for host, port in zip(hosts, cycle(ports))
    )
    options = {key: value for key, value in database.get("OPTIONS", {}).items() if key in _CONNECTION_OPTIONS}
    return f"postgresql://{user}:{password}@{addresses}/{name}?{urlencode(options, quote_via=quote)}".rstrip(
        "?"
    )
