"""An application and its operators, who use the cluster throughout a chaos run.

It has a process of its own, with a direct link to the database. It repeats each call until that is answered,
and writes to the evidence what it asked for and what it was told.
"""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from django import db

from executors.errors import Refused
from health.breaker import CircuitOpen
from scheduler_project import Scheduler
from tests.cluster.chaos.workload import BARE_HANDLER, FLAG
from tests.cluster.evidence import Evidence

_evidence = Evidence(Path(Evidence.NAME))
# Most are quick, so that a pool process takes several in a row. The others end such an offer early.
_IN_A_BURST = [{}] * 30 + [{"seconds": 0.2}, {"fail_first": 1}, {"dies": True}]


def work(seed):
    """Until it is released. It then leaves every gate open, and only decides on approvals."""
    own, branch, flag = Scheduler("default"), Scheduler("branch"), Path(FLAG)
    activities = [
        partial(_use_a_key, own),
        partial(_ask_for_a_burst, own),
        partial(_shut_for_a_moment, "hold:branch", branch.hold, branch.end_hold),
        partial(_shut_for_a_moment, "pause:keyed", partial(own.pause, "keyed"), partial(own.resume, "keyed")),
        partial(_shut_for_a_moment, f"file:{FLAG}", flag.unlink, flag.touch),
    ]
    flag.touch()
    with ThreadPoolExecutor(len(activities)) as threads:
        series = [threads.submit(_repeat, one, f"{seed} {place}") for place, one in enumerate(activities)]
        dice = random.Random(seed)
        while series:
            _decide(own, dice)
            for ended in [one for one in series if one.done()]:
                _evidence.release("client")
                series.remove(ended)
                ended.result()
    _evidence.write("client-settled")
    while True:
        _decide(own, dice)


def _repeat(activity, seed):
    dice = random.Random(seed)
    while not _evidence.is_released("client"):
        activity(dice)


def _answer(call, unanswered=lambda: None):
    while True:
        try:
            return call()
        except (db.OperationalError, db.InterfaceError, db.InternalError, CircuitOpen):
            unanswered()
            db.connection.close()
            time.sleep(0.3)


def _use_a_key(scheduler, dice):
    """There are so few keys that a call often meets a one-off that waits, is being claimed, or runs."""
    time.sleep(dice.uniform(0, 0.8))
    job, key = dice.choice(["keyed", "keyed", BARE_HANDLER]), dice.choice("kl")
    if dice.random() < 0.15:
        unanswered = partial(_evidence.write, "one-off", "maybe-cancelled", job, key, "-", 0)
        if _answer(partial(scheduler.cancel, job, key=key), unanswered):
            _evidence.write("one-off", "cancelled", job, key, "-", 0)
        return
    at = datetime.now(UTC) + timedelta(seconds=dice.choice([0, 0.05, 0.5, 2]))
    # The bare handler's may outlast `offline_after`. That would hold up the other job's slots.
    seconds = dice.choice([0.2, 1, 1, 14] if job == BARE_HANDLER else [0, 0.2])
    unanswered = partial(_evidence.write, "one-off", "maybe-scheduled", job, key, at.isoformat(), 0)
    made = _answer(partial(scheduler.run, job, {"seconds": seconds}, at=at, key=key), unanswered)
    _evidence.write("one-off", "scheduled", job, key, at.isoformat(), made.id)


def _ask_for_a_burst(scheduler, dice):
    """The next comes when this one is over, so that they cannot pile up on a slow machine."""
    time.sleep(dice.uniform(0.3, 1.5))
    job, count = dice.choices([("burst", 6), ("burst-in-line", 6), ("no-handler", 1)], [5, 4, 1])[0]
    at = datetime.now(UTC) + timedelta(seconds=0.3)
    runs = [{"params": dice.choice(_IN_A_BURST) if job == "burst" else {}, "at": at} for _ in range(count)]
    made = _answer(partial(scheduler.run_many, job, runs))
    for execution in made:
        _evidence.write("one-off", "scheduled", job, "-", at.isoformat(), execution)
    while not (
        _answer(partial(scheduler.execution, made[-1])).finished_at or _evidence.is_released("client")
    ):
        time.sleep(0.5)


def _shut_for_a_moment(gate, shut, open_again, dice):
    time.sleep(dice.uniform(3, 12))
    _evidence.mark("shutting", gate)
    _answer(shut)
    _evidence.mark("shut", gate)
    time.sleep(dice.uniform(0.5, 2.5))
    _evidence.mark("opening", gate)
    _answer(open_again)
    _evidence.mark("opened", gate)


def _decide(scheduler, dice):
    time.sleep(1)
    for waiting in _answer(scheduler.approvals):
        decide = dice.choices([scheduler.approve, scheduler.reject], [9, 1])[0]
        _evidence.write(decide.__name__, waiting.id)
        with suppress(Refused):  # It has been skipped since.
            _answer(partial(decide, waiting.id))
