"""Stores model instances by the thousand. On PostgreSQL, `bulk_create` takes several times as long."""

import json
from collections.abc import Iterable, Sequence
from datetime import timedelta
from functools import cache
from typing import Any

from django.db import connection
from django.db.models import Field, Model, QuerySet
from django.utils.duration import duration_iso_string

from executors import encoding
from triggers.catalog.batches import BATCH, batches


def insert(rows: Iterable[Model]) -> None:
    """Of one model. Each gets its id. A column that the database would fill must be set too."""
    for batch in batches(rows):
        model = type(batch[0])
        if not encoding.takes_rows_as_json():
            QuerySet[Model](model).bulk_create(batch)
            continue
        for row in batch:
            _take_ids_of_related(row)
        fields = [field for field in model._meta.concrete_fields if not field.primary_key]
        columns = ", ".join(f'"{field.column}"' for field in fields)
        statement = f"INSERT INTO {model._meta.db_table} ({columns}) SELECT {columns} FROM {_given(model)}"
        with connection.cursor() as cursor:
            cursor.execute(f"{statement} RETURNING id", [_as_json(batch, fields, is_new=True)])
            for row, (key,) in zip(batch, cursor.fetchall(), strict=True):
                row.pk = key


def update(rows: Sequence[Model], names: Sequence[str]) -> None:
    """Writes those fields of stored rows."""
    if not rows:
        return
    model = type(rows[0])
    if not encoding.takes_rows_as_json():
        # An upsert, because bulk_update's CASE for every column is ten times as slow.
        upsert: dict[str, Any] = {"update_conflicts": True, "unique_fields": ["id"], "update_fields": names}
        QuerySet[Model](model).bulk_create(rows, BATCH, **upsert)
        return
    fields = [field for field in model._meta.concrete_fields if field.primary_key or field.name in names]
    assigned = ", ".join(f'"{one.column}" = given."{one.column}"' for one in fields if not one.primary_key)
    with connection.cursor() as cursor:
        cursor.execute(
            f"UPDATE {model._meta.db_table} stored SET {assigned} FROM {_given(model)} given "
            "WHERE stored.id = given.id",
            [_as_json(rows, fields, is_new=False)],
        )


def _given(model: type[Model]) -> str:
    return f"json_populate_recordset(NULL::{model._meta.db_table}, %s)"


def _take_ids_of_related(row: Model) -> None:
    """Of those that had none yet when they were assigned."""
    for field in _references(type(row)):
        if getattr(row, field.attname) is None and (related := getattr(row, field.name, None)):
            setattr(row, field.name, related)


@cache
def _references(model: type[Model]) -> list["Field[Any, Any]"]:
    return [field for field in model._meta.concrete_fields if field.is_relation]


def _as_json(rows: Sequence[Model], fields: Sequence["Field[Any, Any]"], *, is_new: bool) -> str:
    values = [{field.column: field.pre_save(row, is_new) for field in fields} for row in rows]
    return json.dumps(values, default=_as_text)


def _as_text(value: Any) -> str:
    return duration_iso_string(value) if isinstance(value, timedelta) else str(value.isoformat())
