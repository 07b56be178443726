"""The first steps of every command that needs the settings."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

import django
from django.apps import apps
from django.conf import ENVIRONMENT_VARIABLE, settings

from scheduler_project.adoption import added_apps, use_agendas_screens
from scheduler_project.config import Config, ConfigError
from scheduler_project.config.loading import named_home, requiring_a_database
from scheduler_project.config.schema import VARIABLES
from scheduler_project.config.zone import set_process_zone

OWN_SETTINGS = "scheduler_project.settings"
# A short command spends most of its time importing, so it leaves out the others.
_LEAN_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "executors", "triggers", "orchestration"]


def load_settings() -> Config:
    """Read and check the settings, without importing any app."""
    module = os.environ.setdefault(ENVIRONMENT_VARIABLE, OWN_SETTINGS)
    if module != OWN_SETTINGS and not settings.configured:
        sys.path.append(str(Path.cwd()))  # Where manage.py and celery would find the project.
    try:
        config: Config = settings.AGENDA
    except (AttributeError, ModuleNotFoundError) as error:
        if module == OWN_SETTINGS:
            raise
        raise ConfigError(
            f"{ENVIRONMENT_VARIABLE} names {module}, which does not give Agenda's settings ({error}). "
            "Unset it, or end that module with `scheduler_project.adopt(globals())`."
        ) from None
    if added_apps() is None:  # A project's own web server comes here too, and must keep its zone.
        set_process_zone(settings.AGENDA_TZ, config)
    return config


def start_django(*, screens: bool = False, lean: bool = False) -> Config:
    """`screens` is for a process that serves Agenda's site, or makes its tables.

    `lean` is for a command that needs nothing of the screens, the API or django-celery-beat.
    """
    config = load_settings()
    set_process_zone(settings.AGENDA_TZ, config)
    if screens:
        use_agendas_screens()
    elif lean and not apps.ready and settings.SETTINGS_MODULE == OWN_SETTINGS:
        settings.INSTALLED_APPS = _LEAN_APPS
    django.setup()
    return config


def existing_installation() -> AbstractContextManager[None]:
    """For a command that sets nothing up, so that it leaves no `home` in a wrong folder.

    A project that has adopted Agenda names its database in its own way, and is not checked.
    """
    return requiring_a_database() if _has_own_settings() else nullcontext()


def find_home() -> Path:
    """For a command that needs no database, and so must not ask for one or make one."""
    return named_home() if _has_own_settings() else load_settings().home


def _has_own_settings() -> bool:
    return os.environ.get(ENVIRONMENT_VARIABLE, OWN_SETTINGS) == OWN_SETTINGS


@contextmanager
def throwaway_settings() -> Iterator[None]:
    """Default settings in a temporary home, so that help is shown whatever the real ones are."""
    for name in list(os.environ):
        if name.startswith("AGENDA_") or name in (ENVIRONMENT_VARIABLE, *VARIABLES.values()):
            del os.environ[name]
    with TemporaryDirectory() as home:
        os.environ.update(AGENDA_CONFIG=os.devnull, AGENDA_HOME=home, AGENDA_TIMEZONE="UTC")
        yield
