"""A PostgreSQL database whose encoding is not UTF8, and so cannot store every character.

What a run prints or raises is stored with ? in place of such a character. What a person or a program gives
is refused instead: a command with a character replaced would be another command.
"""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import psycopg
from django.db import Error as DatabaseError
from django.db import connection

from executors.errors import Refused, phrase

UTF8 = "UTF8"


def of_the_database() -> str:
    """By PostgreSQL's name for it. The server says so as a connection opens, so this costs no query."""
    if connection.vendor != "postgresql":
        return UTF8
    connection.ensure_connection()
    with connection.wrap_database_errors:
        return connection.connection.info.parameter_status("server_encoding") or UTF8


def takes_rows_as_json() -> bool:
    """SQLite has no use for that, and SQL_ASCII would refuse in JSON what it takes as text."""
    return connection.vendor == "postgresql" and of_the_database() != "SQL_ASCII"


def storable(text: str, *, in_json: bool = False) -> str:
    """The length stays as it is."""
    if text.isascii():
        return text
    name = of_the_database()
    # SQL_ASCII takes any bytes as text, but only ASCII in JSON.
    if name == UTF8 or (name == "SQL_ASCII" and not in_json):
        return text
    return text.encode(_codec(name), "replace").decode(_codec(name))


def refusal_for(error: Exception) -> Refused | None:
    """What to tell the user, if that error is about such a character."""
    cause = error.__cause__
    if isinstance(cause, psycopg.errors.UntranslatableCharacter) or (
        isinstance(cause, psycopg.errors.FeatureNotSupported) and "SQL_ASCII" in str(cause)
    ):
        return Refused(
            phrase(
                "This has a character that the database cannot store, since its encoding is not UTF8. "
                "Leave that character out, or move to a UTF8 database."
            )
        )
    return None


@contextmanager
def refusing_what_cannot_be_stored() -> Iterator[None]:
    try:
        yield
    except DatabaseError as error:
        if refusal := refusal_for(error):
            raise refusal from None
        raise


@cache
def _codec(name: str) -> str:
    try:
        return codecs.lookup(name.replace("WIN", "cp").replace("KOI8", "koi8_")).name
    except LookupError:
        return "ascii"
