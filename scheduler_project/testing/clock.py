"""A test's time. Python's clock can be moved, and the database's follows it."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any
from unittest import mock

from django.db import connection

from executors.errors import Refused
from orchestration.runtime import sql

try:
    import time_machine
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError("A simulation needs: pip install 'agenda-scheduler[testing]'") from missing

# Each way in which the engine and Django ask for the time. See executors/clock.py.
_POSTGRES_CLOCK = re.compile(r"\b(?:clock|statement)_timestamp\(\)", re.IGNORECASE)
_SQLITE_CLOCK = re.compile(r"\b(strftime\('[^']*', |datetime\()'now'", re.IGNORECASE)
# SQLite rounds its time to this, and what is due at an instant must be found due on arriving there.
_RESOLUTION = 0.001


@contextmanager
def movable_clock(start: datetime | None) -> Iterator[Callable[[datetime], None]]:
    """Gives the way to move it forward. Between moves it ticks, so that events keep their order."""
    compact = sql.compact

    def execute(run: Callable[..., Any], statement: Any, *rest: Any) -> Any:
        return run(_at_pythons_time(statement) if isinstance(statement, str) else statement, *rest)

    # By timestamp: given a datetime, time-machine would change the process's zone too.
    with (
        time_machine.travel(start.timestamp() if start else time.time()) as traveller,
        connection.execute_wrapper(execute),
        # On PostgreSQL the engine's own statements go past Django's cursor.
        mock.patch.object(sql, "compact", lambda statement: _at_pythons_time(compact(statement))),
    ):

        def move_to(moment: datetime) -> None:
            traveller.move_to(max(moment.timestamp() + _RESOLUTION, time.time()))
            if datetime.now(UTC) < moment:
                raise Refused("The test holds the clock by other means, so the simulation cannot move it.")

        yield move_to


def _at_pythons_time(statement: str) -> str:
    now = datetime.now(UTC)
    if sql.POSTGRES:
        return _POSTGRES_CLOCK.sub(f"'{now.isoformat()}'::timestamptz", statement)
    return _SQLITE_CLOCK.sub(rf"\1'{now.replace(tzinfo=None).isoformat()}'", statement)
