"""Where a job runs: plain functions of the roster."""

from collections.abc import Sequence
from typing import NamedTuple

from django.db import models
from django.utils.translation import gettext_lazy as _

from executors.models import ExecutorStatus, executor_queue, tag_queue
from executors.roster import CompanyState, ExecutorState, Roster
from orchestration.states import Routing


class Obstacle(models.TextChoices):
    UNBOUND = "unbound", _("not bound to an executor")
    NOT_SERVED = "not_served", _("its executor does not serve this company")
    UNRESPONSIVE = "unresponsive", _("its executor is unresponsive")
    OFFLINE = "offline", _("its executor is offline")
    DRAINING = "draining", _("its executor is draining")
    MAINTENANCE = "maintenance", _("its executor is in maintenance")
    NO_HANDLER = "no_handler", _("its executor does not have the job's handler")


class Passed(NamedTuple):
    tag: str
    executor: str
    obstacle: str


class Route(NamedTuple):
    why: Routing
    executor: ExecutorState | None = None
    tag: str = ""
    queue: str = ""
    passed: tuple[Passed, ...] = ()


def route(
    roster: Roster, company_id: int, tags: Sequence[str], fallback_to_primary: bool, handler: str = ""
) -> Route:
    """To the first entitled executor that has the handler. If none has it, to the first regardless."""
    company = roster.companies[company_id]
    if not roster.ha:
        return _to_the_only_executor(roster, company)
    preferred = _first_available(roster, company, tags, fallback_to_primary, handler)
    if preferred.executor or not handler:
        return preferred
    return _first_available(roster, company, tags, fallback_to_primary, "")


def _first_available(
    roster: Roster, company: CompanyState, tags: Sequence[str], fallback_to_primary: bool, handler: str
) -> Route:
    def obstacle_for(executor: ExecutorState | None) -> Obstacle | None:
        lacks_it = executor and not roster.has_handler(executor, handler, company)
        return obstacle_of(executor, company) or (Obstacle.NO_HANDLER if lacks_it else None)

    passed: list[Passed] = []
    for name in tags:
        bound = company.tags.get(name.casefold())
        executor = roster.executors.get(bound.executor_id) if bound else None
        if obstacle := obstacle_for(executor):
            passed.append(Passed(name, executor.name if executor else "", obstacle.value))
        elif bound and executor:
            queue = tag_queue(bound.tag_id) if bound.consumed else executor_queue(executor.uuid)
            return Route(Routing.TAG, executor, bound.name, queue, tuple(passed))
    primary = roster.executors.get(company.primary_id or 0)
    if primary and not obstacle_for(primary) and (fallback_to_primary or not tags):
        why = Routing.FALLBACK if tags else Routing.PRIMARY
        return Route(why, primary, "", executor_queue(primary.uuid), tuple(passed))
    return Route(Routing.NOWHERE, passed=tuple(passed))


def obstacle_of(executor: ExecutorState | None, company: CompanyState) -> Obstacle | None:
    if executor is None:
        return Obstacle.UNBOUND
    if not executor.serves(company.slug):
        return Obstacle.NOT_SERVED
    return None if executor.status == ExecutorStatus.ONLINE else Obstacle[executor.status]


def _to_the_only_executor(roster: Roster, company: CompanyState) -> Route:
    # A database that once had HA may hold others. The newest boot is the one that runs now.
    executor = next(reversed(list(roster.executors.values())), None)
    if executor and not obstacle_of(executor, company):
        return Route(Routing.SINGLE, executor, company.slug, executor_queue(executor.uuid))
    return Route(Routing.NOWHERE)
