"""The database's clock: the only one that decides what is due and who is alive."""

from datetime import UTC, datetime

from django.db import connection

# Both tick inside a transaction. SQLite's is padded to the six digits that Django stores.
NOW = {"postgresql": "clock_timestamp()", "sqlite": "strftime('%%Y-%%m-%%d %%H:%%M:%%f000', 'now')"}
# That many seconds from the statement's start, given as a parameter.
IN_SECONDS = {
    "postgresql": "statement_timestamp() + make_interval(secs => %s)",
    "sqlite": "strftime('%%Y-%%m-%%d %%H:%%M:%%f000', 'now', %s || ' seconds')",
}


def database_now() -> datetime:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {NOW[connection.vendor]}", [])
        now: datetime | str = cursor.fetchone()[0]
    return datetime.fromisoformat(now).replace(tzinfo=UTC) if isinstance(now, str) else now
