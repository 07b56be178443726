"""Two ways to drive a `Claimer` through a scenario."""

from copy import copy

from orchestration.claiming.backlog import Room
from orchestration.claiming.claimer import Claimer
from orchestration.models import Execution

# Far more than any step needs. A claimer whose gates disagree with the database's constraints never ends.
_MOST_TRANSACTIONS = 150


class Clock:
    """Stands in for the `time` module of the claimer and its backlog, so no rest of theirs is real."""

    now = 1.0

    def monotonic(self):
        return self.now


def with_test(gate, nothing_to_decide):
    changed = copy(gate)
    changed.nothing_to_decide = nothing_to_decide
    return changed


class Fresh:
    """A new claimer each time, which serves the lines and the new rows one after the other.

    Left to itself it would alternate between them by transactions. Those are not the same on the two paths,
    so either might rightly give the last place to another row.
    """

    def __init__(self, boot, gates):
        self._boot, self._gates = boot, gates

    def claim(self, room, lines_first):
        runs = []
        for from_lines in (lines_first, not lines_first):
            claimer = Claimer(self._boot, self._gates)
            if from_lines:
                _look_only_in_the_lines(claimer.backlog)
            runs += _fill(claimer, _left_of(room, runs))
        return runs

    def released(self, run):
        pass


class LongLived:
    """One claimer, which is told only what a dispatcher tells its own."""

    def __init__(self, boot, gates, clock):
        self._claimer, self._clock = Claimer(boot, gates), clock

    def claim(self, room, lines_first):
        runs = _fill(self._claimer, room)
        if self._claimer.backlog.survey_if_due():
            runs += _fill(self._claimer, _left_of(room, runs))
        return runs

    def released(self, run):
        self._claimer.released(run)

    def wake(self, wake):
        self._claimer.backlog.woken()

    def sleep(self):
        """Until the dispatcher's timer."""
        self._clock.now += self._claimer.backlog.seconds_to_next_look()


def _look_only_in_the_lines(backlog):
    """In all of them, oldest first. A survey's order would depend on ids, which differ between plays."""
    backlog.pool.may_have_rows = backlog.loop.may_have_rows = False
    for line in Execution.objects.exclude(gate="").order_by("id").values_list("gate", flat=True):
        backlog.held_in(line)
        backlog.reopen([line])


def _fill(claimer, room):
    runs = []
    for _ in range(_MOST_TRANSACTIONS):
        claimed = claimer.claim(_left_of(room, runs))
        if claimed is None:
            return runs
        runs += claimed
    raise AssertionError(f"the claimer still has somewhere to look after {_MOST_TRANSACTIONS} transactions")


def _left_of(room, runs):
    in_pool, total = sum(run.needs_a_process for run in runs), room.total - len(runs)
    return Room(total, min(room.pool - in_pool, total), min(room.loop - len(runs) + in_pool, total))
