"""Judges each watched slot by its deadlines: one alert if it can no longer make one, and one if it has not.

Whoever calls `review` holds the watchers' turn, so the slots need no locks of their own.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Q

from health.phrases import joined, phrase
from orchestration.alerts.incidents import BATCH, Trouble
from orchestration.alerts.messages import moment
from orchestration.alerts.rules import Rules
from orchestration.models import Execution, WatchedSlot
from orchestration.models.alerts import Event, threshold_of
from orchestration.reason_wording import as_phrase
from orchestration.states import AUTOMATIC, LIVE, Status
from orchestration.timing import deadlines
from orchestration.timing.outlook import Outlook, Outlooks
from triggers.models import Job, Trigger
from triggers.specs.times import time_or_duration_text

# A success is stored a moment after it happened.
_GRACE = timedelta(seconds=1)
# Between two looks at a slot. The longest also bounds how late an edit of its rules is noticed.
_SHORTEST_WAIT, _LONGEST_WAIT = timedelta(seconds=1), timedelta(minutes=5)
_MOST_STAND_INS = 200
_WARNED, _TOLD, _EXCUSED = "warned", "told", "excused"


class _Case(NamedTuple):
    """A slot, with all that is known of it."""

    slot: WatchedSlot
    job: Job
    triggers: list[Trigger]
    # Oldest first. Empty while its trigger has yet to fire it.
    attempts: list[Execution]

    @property
    def trigger(self) -> Trigger | None:
        return next((one for one in self.triggers if one.pk == self.slot.trigger_id), None)

    @property
    def last(self) -> Execution | None:
        return self.attempts[-1] if self.attempts else None

    @property
    def succeeded_at(self) -> datetime | None:
        return next((row.finished_at for row in self.attempts if row.status == Status.SUCCESS), None)

    @property
    def is_unfired(self) -> bool:
        fires_at = self.trigger.next_fire_at if self.trigger else None
        return not self.attempts and fires_at is not None and fires_at <= self.slot.due_at

    @property
    def is_paused(self) -> bool:
        """What runs in spite of a pause still has its deadline."""
        paused = self.job.paused or bool(self.trigger and self.trigger.paused)
        last = self.last
        goes_on = last is not None and (
            last.status in (Status.RUNNING, Status.SUCCESS)
            or (last.status == Status.PREPARING and last.cause not in AUTOMATIC)
        )
        return paused and not goes_on


def review(now: datetime) -> tuple[list[Trouble], int]:
    """Looks at a batch of the slots that are due, and sets the next look. Gives the batch's size too."""
    slots = list(WatchedSlot.objects.filter(check_at__lte=now).order_by("check_at")[:BATCH])
    if not slots:
        return [], 0
    cases = _with_stand_ins(list(_cases(slots)))
    rules = Rules({case.job.company_id for case in cases}, {case.job.pk for case in cases})
    unfinished = [case for case in cases if not case.succeeded_at]
    outlooks = Outlooks(
        {case.job.pk for case in unfinished}, [row for case in unfinished for row in case.attempts], now
    )
    troubles, kept = [], []
    for case in cases:
        found, check_at = _judge(case, rules, outlooks, now)
        troubles += found
        if check_at or _could_be_noted_again(case, now):
            case.slot.check_at = check_at or now + _LONGEST_WAIT
            kept.append(case.slot)
    WatchedSlot.objects.filter(pk__in={one.pk for one in slots} - {one.pk for one in kept}).delete()
    WatchedSlot.objects.bulk_create(
        kept, BATCH, update_conflicts=True, unique_fields=["id"], update_fields=["told", "check_at"]
    )
    return troubles, len(slots)


def _cases(slots: Sequence[WatchedSlot]) -> Iterator[_Case]:
    jobs = Job.with_steps.only("company", "name", "target", "for_handler", "paused").in_bulk(
        {slot.job_id for slot in slots}
    )
    # Before the attempts: a slot that fires in between is then found in both places, and not in neither.
    triggers = defaultdict(list)
    for trigger in Trigger.objects.filter(job_id__in=jobs):
        triggers[trigger.job_id].append(trigger)
    wanted = (deadlines.attempts_at(slot.job_id, slot.trigger_id, slot.scheduled_at) for slot in slots)
    attempts = defaultdict(list)
    for row in Execution.objects.filter(Q(*wanted, _connector=Q.OR)).order_by("attempt"):
        attempts[row.job_id, row.trigger_id or 0, row.scheduled_at].append(row)
    for slot in slots:
        if job := jobs.get(slot.job_id):
            own = attempts[job.pk, slot.trigger_id, slot.scheduled_at]
            yield _Case(slot, job, triggers[job.pk], _of_the_least_done(own))


def _of_the_least_done(attempts: list[Execution]) -> list[Execution]:
    """One-offs that were given the same time share a slot, which is done only when each of them is."""
    if all(row.one_off_key is None for row in attempts):
        return attempts
    runs: dict[int, list[Execution]] = {}
    for row in attempts:  # Each run is kept under the id of its last attempt.
        runs[row.pk] = [*runs.pop(row.previous_id or 0, ()), row]
    owed = [run for run in runs.values() if deadlines.is_owed(run[0])] or runs.values()
    return max(
        owed, key=lambda run: (run[-1].status != Status.SUCCESS, run[-1].finished_at or run[-1].due_at)
    )


def _with_stand_ins(cases: list[_Case]) -> list[_Case]:
    """After a failure, "run now" with the same parameters counts as a further attempt.

    A run with no trigger is likewise made good by any later one.
    """
    failed = [case for case in cases if case.last and case.last.status not in (*LIVE, Status.SUCCESS)]
    later: dict[tuple[int, bool], list[Execution]] = {}
    for case in sorted(failed, key=lambda case: case.slot.scheduled_at):
        first, key = case.attempts[0], (case.job.pk, bool(case.slot.trigger_id))
        if key not in later:
            rows = Execution.objects.filter(
                job=case.job, prepared_at__gt=first.scheduled_at, status__in=(*LIVE, Status.SUCCESS)
            )
            rows = rows.filter(trigger=None) if case.slot.trigger_id else rows
            later[key] = list(rows.order_by("-prepared_at")[:_MOST_STAND_INS])
        alike = [
            row
            for row in reversed(later[key])
            if row.scheduled_at > first.due_at and (row.params or {}) == (first.params or {})
        ]
        case.attempts.extend(([row for row in alike if row.status == Status.SUCCESS] or alike)[:1])
    return cases


def _judge(
    case: _Case, rules: Rules, outlooks: Outlooks, now: datetime
) -> tuple[list[Trouble], datetime | None]:
    """What is new of it, and when to look again if any of its deadlines is still open."""
    slot, job, attempts = case.slot, case.job, case.attempts
    if not (deadlines.is_owed(attempts[0]) if attempts else case.is_unfired):
        return [], None
    due_at = attempts[0].due_at if attempts else slot.due_at
    place, shift = deadlines.clock_of(slot.trigger_id, case.triggers)
    succeeded_at = case.succeeded_at
    outlook = Outlook(succeeded_at) if succeeded_at else outlooks.of(job.pk, attempts)
    troubles, looks = [], []
    for limit in {spec.done_by for spec in rules.of(job.company_id, job.pk) if spec.done_by}:
        name, deadline = time_or_duration_text(limit), deadlines.deadline(limit, due_at, place, shift)
        if slot.told.get(name) in (_TOLD, _EXCUSED) or (succeeded_at and succeeded_at <= deadline):
            continue
        if succeeded_at or now >= deadline + _GRACE:
            slot.told[name] = _EXCUSED if case.is_paused else _TOLD
            if not case.is_paused:
                troubles.append(_trouble(case, threshold_of(limit), deadline, outlook, now))
            continue
        if now < deadline < outlook.ends_at and name not in slot.told and not case.is_paused:
            slot.told[name] = _WARNED
            troubles.append(_trouble(case, threshold_of(limit), deadline, outlook, now))
        # Left to itself, the expected end slips by at most a second a second. A failure makes it leap.
        slack = deadline - outlook.ends_at if outlook.ends_at <= deadline else _LONGEST_WAIT
        looks.append(now + max(min(slack, (deadline - now) / 10, _LONGEST_WAIT), _SHORTEST_WAIT))
    return troubles, min(looks, default=None)


def _could_be_noted_again(case: _Case, now: datetime) -> bool:
    """Until then it is kept, with what has been told of it."""
    if case.is_unfired or any(row.status in LIVE for row in case.attempts):
        return True
    # A result that is stored late is flagged when it is stored.
    return bool(case.slot.told) and any(
        row.unreported or (row.finished_at or now) > now - _LONGEST_WAIT for row in case.attempts
    )


def _trouble(case: _Case, threshold: float, deadline: datetime, outlook: Outlook, now: datetime) -> Trouble:
    slot, last, early = case.slot, case.last, now < deadline
    lines = [
        phrase(
            "Slot {slot}, to be done by {deadline}.",
            slot=moment(slot.scheduled_at),
            deadline=moment(deadline),
        ),
        *_standing(case, outlook, now),
    ]
    return Trouble(
        *(case.job.company_id, case.job.pk, Event.DEADLINE_MISSED, threshold),
        subject=case.job.shown_name,
        at=min(now, deadline),
        search_from=case.attempts[0].prepared_at if case.attempts else slot.due_at,
        detail=joined("\n", lines),
        execution_id=last.pk if last else None,
        slot=slot.scheduled_at,
        early=early,
    )


def _standing(case: _Case, outlook: Outlook, now: datetime) -> Iterator[str]:
    last, end = case.last, moment(outlook.ends_at.replace(microsecond=0))
    if case.succeeded_at:
        yield phrase("It succeeded only at {moment}.", moment=end)
        return
    # The expected end comes first, since a long reason is cut short.
    if outlook.ends_at > now and last and last.status == Status.RUNNING:
        yield phrase("By its usual durations, it will end at {moment}.", moment=end)
    elif outlook.ends_at > now:
        yield phrase("By its usual durations, it cannot end before {moment}.", moment=end)
    if last is None:
        yield phrase("It has not begun: nothing is firing its trigger.")
    elif last.status != Status.RUNNING:
        began = any(row.started_at for row in case.attempts)
        yield joined(" ", filter(None, ["" if began else phrase("It has not begun."), _state(last)]))
    elif outlook.step:
        held_up = phrase("The step {step} holds it up.", step=outlook.step)
        yield joined(" ", filter(None, [held_up, _state(outlook.step_row) if outlook.step_row else ""]))
    else:
        yield _state(last)


def _state(row: Execution) -> str:
    if row.status == Status.RUNNING and row.started_at:
        return phrase("It has been running since {moment}.", moment=moment(row.started_at))
    return as_phrase(row.reason, row.values_of_reason, moment) if row.reason else ""
