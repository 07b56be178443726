"""The database's clock: the only one that decides what is due and who is alive."""

from datetime import UTC, datetime

from django.db import connection


def sqlite_time(arguments: str) -> str:
    """SQL for a time as Django stores it, with six decimals or none, since SQLite compares the text."""
    return f"replace(strftime('%%Y-%%m-%%d %%H:%%M:%%f000', {arguments}), '.000000', '')"


# Both tick inside a transaction.
NOW = {"postgresql": "clock_timestamp()", "sqlite": sqlite_time("'now'")}
# That many seconds from the statement's start, given as a parameter.
IN_SECONDS = {
    "postgresql": "statement_timestamp() + make_interval(secs => %s)",
    "sqlite": sqlite_time("'now', %s || ' seconds'"),
}


def database_now() -> datetime:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {NOW[connection.vendor]}", [])
        now: datetime | str = cursor.fetchone()[0]
    return datetime.fromisoformat(now).replace(tzinfo=UTC) if isinstance(now, str) else now
