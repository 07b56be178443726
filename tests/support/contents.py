"""All that Agenda's tables hold, for tests that show that a request changed nothing."""

from functools import cache

from django.apps import apps
from django.db import connection

_PATHS_TO_THE_SLUG = {"company": "company__slug", "job": "job__company__slug", "slug": "slug"}


def stored(*, of=None, not_of=None, but=None):
    """The rows by model, with or without those of one company, and without the column `but`.

    A table that names no company is there whole.
    """
    found = {}
    with connection.cursor() as cursor:
        for model, statement in _statements(of, not_of, but).items():
            cursor.execute(*statement)
            found[model] = cursor.fetchall()
    return found


@cache
def _statements(of, not_of, but):
    """Compiled once, since tests ask after each of hundreds of requests."""
    statements = {}
    for label in ("executors", "triggers", "orchestration"):
        for model in apps.get_app_config(label).get_models():
            fields = [field.name for field in model._meta.concrete_fields if field.name != but]
            path = next((path for name, path in _PATHS_TO_THE_SLUG.items() if name in fields), None)
            rows = model.objects.order_by("pk").values_list(*fields)
            if path and of:
                rows = rows.filter(**{path: of})
            if path and not_of:
                rows = rows.exclude(**{path: not_of})
            statements[model] = rows.query.sql_with_params()
    return statements
