"""Moves waiting executions to where routing would send them now. That is always safe: they have not begun."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.db.models import BigIntegerField, QuerySet
from django.db.models.functions import Coalesce

from executors.locking import locking
from executors.roster import Roster
from orchestration import transitions, wakes
from orchestration.models import Execution
from orchestration.runtime import instrumentation, live_rows
from orchestration.scheduling import drafts, overdue
from orchestration.scheduling.routing import Route, route
from orchestration.scheduling.waits import IN_A_WAIT
from orchestration.states import Outcome, Reason, Status, WaitLine
from triggers.models import handler_of

BATCH = 2000
_FACTS = (
    "company_id",
    Coalesce("executor_id", "watcher_id", output_field=BigIntegerField()),
    "tag",
    "routing",
    "trigger__tags",
    "job__tags",
    "job__fallback_to_primary",
    handler_of("job__"),
)


def reroute(now: datetime) -> int:
    """Returns how many rows it changed."""
    waiting = live_rows.with_status(Status.PREPARING)
    kinds = list(waiting.values_list(*_FACTS).distinct())
    roster = Roster.load(now, {facts[0] for facts in kinds}) if kinds else None
    if roster is None or not any(_misplaced(roster, facts) for facts in kinds):
        return 0
    moves: defaultdict[Route | None, list[int]] = defaultdict(list)
    for key, *facts in waiting.filter(company_id__in={facts[0] for facts in kinds}).values_list(
        "id", *_FACTS
    ):
        if _misplaced(roster, facts):
            moves[_route(roster, facts)].append(key)
    return sum(
        _move(waiting.filter(pk__in=ids[start : start + BATCH]), chosen)
        for chosen, ids in moves.items()
        for start in range(0, len(ids), BATCH)
    )


def _route(roster: Roster, facts: Sequence[Any]) -> Route | None:
    """None for a row whose job is gone."""
    company_id, _, _, _, trigger_tags, job_tags, fallback, handler = facts
    if job_tags is None or company_id not in roster.companies:
        return None
    return route(roster, company_id, trigger_tags or job_tags, fallback, handler)


def _misplaced(roster: Roster, facts: Sequence[Any]) -> bool:
    chosen = _route(roster, facts)
    return chosen is None or tuple(facts[1:4]) != (
        chosen.executor and chosen.executor.id,
        chosen.tag,
        chosen.why,
    )


def _send_to(chosen: Route, rows: QuerySet[Execution]) -> None:
    """A row in its `wait_for` stays there, unless nobody is left to look for its file or its check."""
    route = drafts.routed(chosen)
    if chosen.executor is None:
        unwatched = rows.filter(gate__in=(WaitLine.FILE, WaitLine.CHECK))
        transitions.leave_wait(list(unwatched.values_list("id", flat=True)))
    in_a_wait = rows.filter(IN_A_WAIT)
    in_a_wait.update(**route | {"executor_id": None, "watcher_id": route["executor_id"]})
    wakes.wake_for([chosen] * rows.exclude(IN_A_WAIT).update(**route))


def _move(rows: QuerySet[Execution], chosen: Route | None) -> int:
    with locking():
        ids = list(rows.select_for_update(skip_locked=True).values_list("id", flat=True))
        if chosen is None:
            return transitions.reject(ids, Outcome(Status.NO_JOBINFO, Reason.JOB_DELETED))
        # Now, while each row still names the executor, or the lack of one, that made it late.
        ids = sorted(set(ids) - overdue.skip_among(ids))
        _send_to(chosen, Execution.objects.filter(pk__in=ids))
    if ids:
        instrumentation.rerouted(len(ids), chosen.executor.name if chosen.executor else "")
    return len(ids)
