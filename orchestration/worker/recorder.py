"""The dispatcher's side of what runners report: it stores output and results, and answers for secrets.

What fails for one run holds up no other. An error that may pass is tried again for as long as it takes; after
one that cannot, as much is stored as the database will take.
"""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from django.db import DataError, IntegrityError, connection
from django.db import Error as DatabaseError

from executors import companies, secrets
from executors.errors import Refused
from health.breaker import CircuitOpen
from orchestration import transitions
from orchestration.completion import finishing, output
from orchestration.completion.finishing import Result
from orchestration.running.output import Chunk, Report
from orchestration.states import Reason
from orchestration.worker import messages
from orchestration.worker.active_run import ActiveRun
from orchestration.worker.runners import Runners

log = logging.getLogger(__name__)

# One step stores for about this long, and this many characters, before the dispatcher claims again.
_TIME_SLICE = 0.05
_MOST_CHARACTERS = 2_000_000
_RETRY_AFTER = 1.0
_REMIND_EVERY = 30.0

_ReportSuccesses = Callable[[Sequence[Result]], list[Result]]


class Recorder:
    def __init__(self, runners: Runners) -> None:
        self._runners = runners
        # The runs with something still to be done, oldest first.
        self._pending: dict[ActiveRun, None] = {}
        self._complained_at = -math.inf

    def seconds_to_next_try(self) -> float:
        return max(min((active.store_at for active in self._pending), default=math.inf) - time.monotonic(), 0)

    def store(self, report_successes: _ReportSuccesses) -> Iterator[Result]:
        """Gives each result once it is stored. Raises if the database is away, and then forgets nothing.

        `report_successes` does what `finishing.report_successes` does, and may do more in its transaction.
        """
        self._pending.update(dict.fromkeys(self._runners.take_news()))
        began = time.monotonic()
        due = [active for active in self._pending if active.store_at <= began]
        # The output comes first: whoever sees a final status can read all of it.
        over = [active for active in due if active.result]
        left_out = self._store_output_together(due)
        yield from self._store_together([active for active in over if not active.unstored], report_successes)
        deadline = time.monotonic() + _TIME_SLICE
        for active in due:
            if active in self._pending and active not in left_out and time.monotonic() < deadline:
                yield from self._store_alone(active, is_over=active in over)

    def _store_output_together(self, due: Sequence[ActiveRun]) -> set[ActiveRun]:
        """Gives those that must wait for the next step."""
        batch, left_out, characters = [], set(), 0
        for active in due:
            if report := active.unstored:
                if characters < _MOST_CHARACTERS:
                    batch.append(active)
                    characters += sum(len(chunk.text) for chunk in report.chunks)
                else:
                    left_out.add(active)
        if batch:
            with _unless_the_database_is_away():
                self._store_output(batch)
        return left_out

    def _store_output(
        self, batch: Sequence[ActiveRun], plain: Callable[[Report], Report] = lambda r: r
    ) -> None:
        reports = {active: active.unstored for active in batch if active.unstored}
        output.store([(active.run, plain(report)) for active, report in reports.items()])
        with self._runners.lock:
            for active, report in reports.items():
                active.unstored = active.unstored.after(report) if active.unstored else None

    def _store_together(
        self, over: Sequence[ActiveRun], report_successes: _ReportSuccesses
    ) -> Iterator[Result]:
        stored: list[Result] = []
        with _unless_the_database_is_away():
            stored = report_successes([active.result for active in over if active.result])
        claims = {(result.run.id, result.run.token) for result in stored}
        for active in over:
            if (active.run.id, active.run.token) in claims:
                yield self._forget(active)

    def _store_alone(self, active: ActiveRun, *, is_over: bool) -> Iterator[Result]:
        try:
            answer_for_secrets(active, self._runners)
            self._explain_if_unkillable(active)
            if active.unstored:
                self._store_output_somehow(active)
            if is_over and active.result:
                _store_result_somehow(active, active.result)
        except (DatabaseError, CircuitOpen) as error:
            _raise_if_away(error)
            active.store_at = time.monotonic() + _RETRY_AFTER
            if time.monotonic() > self._complained_at + _REMIND_EVERY:
                self._complained_at = time.monotonic()
                _log_failure(active, error, "trying again")
            return
        if is_over:
            yield self._forget(active)
        else:
            del self._pending[active]

    def _store_output_somehow(self, active: ActiveRun) -> None:
        ways = [partial(self._store_output, [active]), partial(self._store_output, [active], _in_ascii)]
        if not _first_that_works(active, ways):
            active.unstored = None

    def _explain_if_unkillable(self, active: ActiveRun) -> None:
        if (stopping := active.stopping) and stopping.unkillable and not stopping.explained:
            row = finishing.claimed_row(active.run.id, active.run.token)
            transitions.explain_running(row, Reason.UNKILLABLE, {"processes": _ascii(stopping.unkillable)})
            stopping.explained = True

    def _forget(self, active: ActiveRun) -> Result:
        assert active.result is not None
        del self._pending[active]
        self._runners.forget(active)
        return active.result


def answer_for_secrets(active: ActiveRun, runners: Runners) -> None:
    while active.wanted_secrets:
        names = active.wanted_secrets[0]
        try:
            answer: dict[str, str] | Refused = secrets.reveal_all(
                companies.resolve(active.run.company), names
            )
        except Refused as error:
            answer = type(error)(str(error))
        with runners.lock:
            active.wanted_secrets.pop(0)
            runners.pool.send(active.runner, messages.Secrets(active.key, names, answer))


@contextmanager
def _unless_the_database_is_away() -> Iterator[None]:
    """After any other error, each run of the batch is stored by itself, which finds the one at fault."""
    try:
        yield
    except Exception as error:
        _raise_if_away(error)


def _raise_if_away(error: Exception) -> None:
    if isinstance(error, DatabaseError) and (connection.connection is None or not connection.is_usable()):
        raise error


def _store_result_somehow(active: ActiveRun, result: Result) -> None:
    values = {name: _ascii(str(value)) for name, value in (result.outcome.values or {}).items()}
    plain = result._replace(outcome=result.outcome._replace(values=values or None))
    ways = [partial(finishing.report, result), partial(finishing.report, plain)]
    _first_that_works(active, [*ways, partial(finishing.report_without_sequel, plain)])


def _first_that_works(active: ActiveRun, ways: Sequence[Callable[[], object]]) -> bool:
    """After an error that cannot pass, the next way is tried. One that may pass is raised."""
    for store in ways:
        try:
            store()
            return True
        except Exception as error:
            if isinstance(error, DatabaseError) and not isinstance(error, DataError | IntegrityError):
                raise
            _log_failure(active, error, "giving it up" if store is ways[-1] else "storing less of it")
    return False


def _ascii(text: str) -> str:
    return text.encode("ascii", "replace").decode()


def _in_ascii(report: Report) -> Report:
    """For a character that is refused even after `encoding.storable`. The positions stay as they are."""
    chunks = [Chunk(position, _ascii(text)) for position, text in report.chunks]
    progress = report.progress and (report.progress[0], _ascii(report.progress[1]))
    return report._replace(chunks=chunks, progress=progress)


def _log_failure(active: ActiveRun, error: Exception, then: str) -> None:
    fields = {"execution": active.run.id, "error": str(error).partition("\n")[0], "next": then}
    log.error("result.not_stored", extra=fields)
