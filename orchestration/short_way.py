"""Stores the successes of several processes and starts their next runs, all in one statement.

It starts only what a free process begins at once, so a row is never RUNNING on behalf of a queue in memory.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import nullcontext
from typing import Any, NamedTuple

from django.conf import settings
from django.db import DatabaseError
from psycopg.errors import LockNotAvailable, UniqueViolation

from executors.presence import OwnBoot
from orchestration import transitions
from orchestration.running.run import Ended, Run
from orchestration.runtime import sql


class Ask(NamedTuple):
    """A process has a success to store, wants a run, or both. It takes the gates in `shut` for shut."""

    pid: int
    ended: Ended | None
    claims: bool
    shut: frozenset[str]

    @property
    def semaphore(self) -> int:
        """The one whose place it can hand over, or 0."""
        return self.ended.held[0] if self.ended and len(self.ended.held) == 1 else 0


class Answer(NamedTuple):
    """`stored` is False if the success takes more than this. Then nothing was claimed."""

    stored: bool
    run: Run | None = None
    # The company whose turn it was. With no run, its oldest row must go through the gates.
    company: int | None = None


def search(boot: OwnBoot, last_company: int, shut: Collection[str]) -> dict[str, Any]:
    """The parameters with which a statement looks for candidates."""
    return {"executor": boot.executor_id, "boot": boot.id, "company": last_company, "shut": list(shut)}


def together(asks: Iterable[Ask]) -> Iterable[list[Ask]]:
    """Those that one statement can answer."""
    groups = defaultdict(list)
    for ask in asks:
        groups[ask.claims, ask.semaphore, ask.shut].append(ask)
    return groups.values()


class ShortWay:
    def __init__(self, boot: OwnBoot) -> None:
        self._boot = boot
        self._last_company = 0

    def answer(self, asks: list[Ask]) -> list[Answer]:
        """For one of the groups that `together` gives, in its order."""
        first = asks[0]
        try:
            with (
                nullcontext() if settings.AGENDA.prepared_statements else sql.planned(sql.SHORT_WAY_SETTINGS)
            ):
                rows = transitions.succeed_and_start(
                    [ask.ended for ask in asks if ask.ended],
                    [ask.pid for ask in asks if not ask.ended],
                    len(asks) if first.claims else 0,
                    first.semaphore,
                    search(self._boot, self._last_company, first.shut),
                )
        except DatabaseError as error:
            # A job was started elsewhere in this instant, or a row is held. Each goes the long way by itself.
            if not isinstance(error.__cause__, UniqueViolation | LockNotAvailable):
                raise
            return [Answer(False) if ask.ended else Answer(True, None, self._last_company) for ask in asks]
        answers = {}
        for pid, company, run in rows:
            answers[pid] = Answer(True, run, company)
            self._last_company = company or self._last_company
        return [answers.get(ask.pid, Answer(False)) for ask in asks]
