"""Follows the rows that are in their `wait_for` on this executor, and gives each back when its wait is over.

It takes turns with the executor's housekeeping, on their thread and connection. Nothing here blocks but the
database: files are looked for on other threads, and checks run in the event loop.
"""

import json
import threading
import time
from collections.abc import Callable, Collection, Iterable
from datetime import datetime
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from executors.clock import database_now
from executors.errors import Refused
from executors.presence import OwnBoot
from orchestration import transitions
from orchestration.claiming.queries import RUN
from orchestration.running.matched_files import Search
from orchestration.running.run import Run
from orchestration.runtime import live_rows, sql
from orchestration.runtime.live_rows import LIVE
from orchestration.runtime.pacing import Pace
from orchestration.runtime.sql import either, one_of
from orchestration.scheduling import held_rows
from orchestration.states import Outcome, Reason, Status, WaitLine, error_values
from orchestration.worker.runners import Runners
from orchestration.worker.waits import findings
from orchestration.worker.waits.checks import Checks, Try
from orchestration.worker.waits.files import FileFinder, Sighting
from triggers.specs import WaitSpec

READ_ALL_EVERY = 1.0
_STEP_EVERY = 0.25
# The most rows that one transaction changes.
_BATCH = 100

# An outcome ends the row. None is for one whose job now says something else.
_News = Sighting | Try | Outcome | None


def _option(key: str) -> str:
    return either(f"j.options ->> '{key}'", f"json_extract(j.options, '$.{key}')")


# An approval needs nothing of its watcher, unless the job is edited meanwhile.
_WATCHED = f"""
SELECT e.id, e.wait_for, {_option("cwd")} AS cwd, {_option("user")} AS account,
       COALESCE(e.wait_for = j.wait_for, FALSE) AS is_current, {held_rows.is_free("e")} AS is_free
FROM ({{rows}}) e LEFT JOIN triggers_job j ON j.id = e.job_id
WHERE e.gate <> '{WaitLine.APPROVAL}' OR NOT COALESCE(e.wait_for = j.wait_for, FALSE)
"""
_ALL = _WATCHED.replace(
    "{rows}",
    f"SELECT * FROM {LIVE} WHERE status = 'PREPARING' AND executor_id IS NULL AND watcher_id = %(executor)s",
)
# `status || ''` matches no partial index, so this goes by the primary key.
_AMONG = f"""
SELECT * FROM orchestration_execution
WHERE id {one_of("ids")} AND status || '' = 'PREPARING' AND watcher_id = %(executor)s
"""
_SOME = _WATCHED.replace("{rows}", _AMONG)
_SOME_TO_LOCK = _WATCHED.replace("{rows}", f"{_AMONG} {either('FOR UPDATE SKIP LOCKED')}")
_RUNS = f"SELECT {RUN} FROM ({_AMONG}) e JOIN triggers_job j ON j.id = e.job_id"


class WaitWatcher:
    def __init__(
        self, boot: OwnBoot, runners: Runners, workers_folder: Path, wake_dispatcher: Callable[[], None]
    ) -> None:
        self._boot = boot
        self._wake_dispatcher = wake_dispatcher
        # Has the next step come at once.
        self.poke: Callable[[], None] = lambda: None
        self._is_stopped = False
        self._files = FileFinder(workers_folder, lambda: self.poke())
        self._checks = Checks(runners)
        self._rows: dict[int, Any] = {}
        # What is still to be stored.
        self._news: dict[int, _News] = {}
        self._begun: set[int] = set()
        self._begun_lock = threading.Lock()
        self._read_all_at = 0.0
        self._reading_all = Pace(factor=100, longest_rest=10)

    def note_begun(self, execution_ids: Iterable[int]) -> None:
        """From the dispatcher, so that a wait which is over at once does not last until all are read."""
        with self._begun_lock:
            self._begun.update(execution_ids)
        self.poke()

    def stop(self) -> None:
        """For good. A signal handler may call it. It is the watchdog that stops the checks."""
        self._is_stopped = self._files.is_stopped = True

    def step(self, anything_waits: bool = True) -> float:
        """`anything_waits` is false if no execution of the cluster was PREPARING a moment ago."""
        if self._is_stopped:
            return READ_ALL_EVERY
        if (anything_waits or self._rows) and time.monotonic() >= self._read_all_at:
            self._read_all()
        with self._begun_lock:
            begun, self._begun = self._begun, set()
        due = self._checks.due()
        if ids := {*begun, *due, *self._checks.running}:
            with sql.planned(one_statement=True):
                self._take(self._read(_SOME, ids), among=ids)
        self._start_checks([key for key in self._checks.due() if key in ids])
        self._checks.answer_for_secrets()
        self._news.update({**self._files.take_news(), **self._checks.take_news()})
        if self._news and self._store_news():
            return 0
        return _STEP_EVERY if self._rows else READ_ALL_EVERY

    def _read_all(self) -> None:
        with self._reading_all.timed(), sql.planned(one_statement=True):
            rows = live_rows.run(_ALL, executor=self._boot.executor_id)
        self._take(rows, among=self._rows.keys())
        self._read_all_at = max(time.monotonic() + READ_ALL_EVERY, self._reading_all.rested_at)

    def _read(self, statement: str, ids: Iterable[int]) -> list[Any]:
        return sql.run(statement, ids=sql.numbers(ids), executor=self._boot.executor_id)

    def _take(self, rows: list[Any], among: Collection[int]) -> None:
        """Those `among` that are not in `rows` have ended, or gone elsewhere."""
        for key in set(among).difference(row.id for row in rows):
            self._forget(key)
        for row in rows:
            if self._rows.get(row.id) != row:
                self._forget(row.id)
                self._watch(row)

    def _watch(self, row: Any) -> None:
        """While a pause or a hold keeps it, nothing is looked for."""
        self._rows[row.id] = row
        if not row.is_current:
            self._news[row.id] = None
        elif row.is_free and (spec := _spec(row.wait_for)).file:
            search = Search(spec.file, row.cwd or "", row.account or "")
            self._files.watch(row.id, search, spec.stable_for.total_seconds())
        elif row.is_free:
            self._checks.watch(row.id, _spec(row.wait_for))

    def _forget(self, execution_id: int) -> None:
        if self._rows.pop(execution_id, None):
            self._files.forget(execution_id)
            self._checks.forget(execution_id)
            self._news.pop(execution_id, None)

    def _start_checks(self, ids: list[int]) -> None:
        if ids:
            with sql.planned(one_statement=True):
                jobs = self._read(_RUNS, ids)
            for job in jobs:
                try:
                    self._checks.start(Run(*job))
                except Refused as error:  # Nor could the step itself ever start.
                    self._news[job.id] = Outcome(
                        Status.FAIL, Reason.COULD_NOT_START, error_values(str(error))
                    )

    def _store_news(self) -> bool:
        """One batch. True if another should follow at once. A row that is locked is tried again later."""
        batch, given_back = dict(islice(self._news.items(), _BATCH)), []
        with sql.planned():
            rows, now = self._read(_SOME_TO_LOCK, batch), database_now()
            for row in rows:
                if row == self._rows[row.id] and self._store(row, batch[row.id], now):
                    given_back.append(row.id)
        stored = {row.id for row in rows}
        for key, news in batch.items():
            del self._news[key]
            if key not in stored:
                self._news[key] = news
        self._take(rows, among=())
        for key in given_back:
            self._forget(key)
        if given_back:
            self._wake_dispatcher()
        return bool(stored and self._news)

    def _store(self, row: Any, news: _News, now: datetime) -> bool:
        """True if the row has left its wait."""
        own = self._boot.executor_id
        if news is None:
            transitions.leave_wait([row.id], executor_id=own)
            return True
        if isinstance(news, Outcome):
            transitions.reject([row.id], news)
            return True
        if isinstance(news, Try):
            found = findings.of_check(news, now)
        else:
            found = findings.of_files(news, _spec(row.wait_for))
        if found.reason:
            transitions.explain_wait(row.id, found.state, found.reason, found.values)
            return False
        transitions.end_wait(row.id, {**found.state, "ended_on": own}, now, executor_id=own)
        return True


@lru_cache(maxsize=256)
def _spec(wait_for: str) -> WaitSpec:
    return WaitSpec.parse(json.loads(wait_for))
