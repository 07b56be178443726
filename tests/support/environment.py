"""Keeps the developer's own settings, servers and proxies away from the tests."""

import os

from scheduler_project.config.schema import VARIABLES

SECRET_KEY = "a-key-for-the-tests-only-0123456789-abcdefghijklmnopqrstuvwxyz"
_FOREIGN_PREFIXES = ("AGENDA_", "CELERY_", "DJANGO_", "OTEL_", "PROMETHEUS_", "PG")
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")


def is_foreign(name):
    if name.startswith("AGENDA_TEST_"):
        return False
    return name in VARIABLES.values() or name.startswith(_FOREIGN_PREFIXES) or name.upper() in _PROXIES


def clean_environment():
    environment = {name: value for name, value in os.environ.items() if not is_foreign(name)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # Every process would compile the project again.
    environment.pop("PYTEST_ADDOPTS", None)  # They are for this run, and not for one that a test starts.
    return environment
