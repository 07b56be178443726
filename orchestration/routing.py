"""Where a job runs: plain functions of the roster."""

from collections.abc import Sequence
from typing import NamedTuple

from django.db import models
from django.utils.translation import gettext_lazy as _

from executors.models import ExecutorStatus, executor_queue, tag_queue
from executors.roster import Roster, Server, Tenant
from orchestration.states import Routing


class Obstacle(models.TextChoices):
    UNBOUND = "unbound", _("not bound to an executor")
    NOT_SERVED = "not_served", _("its executor does not serve this company")
    UNRESPONSIVE = "unresponsive", _("its executor is unresponsive")
    OFFLINE = "offline", _("its executor is offline")
    DRAINING = "draining", _("its executor is draining")
    MAINTENANCE = "maintenance", _("its executor is in maintenance")


class Passed(NamedTuple):
    tag: str
    executor: str
    obstacle: str


class Route(NamedTuple):
    why: Routing
    server: Server | None = None
    tag: str = ""
    queue: str = ""
    passed: tuple[Passed, ...] = ()


def route(roster: Roster, company_id: int, tags: Sequence[str], fallback_to_primary: bool) -> Route:
    tenant = roster.tenants[company_id]
    if not roster.ha:
        return _to_the_only_executor(roster, tenant)
    passed: list[Passed] = []
    for name in tags:
        binding = tenant.tags.get(name.casefold())
        server = roster.servers.get(binding.executor_id) if binding else None
        if obstacle := obstacle_of(server, tenant):
            passed.append(Passed(name, server.name if server else "", obstacle.value))
        elif binding and server:
            queue = tag_queue(binding.tag_id) if binding.consumed else executor_queue(server.uuid)
            return Route(Routing.TAG, server, binding.name, queue, tuple(passed))
    primary = roster.servers.get(tenant.primary_id or 0)
    if primary and not obstacle_of(primary, tenant) and (fallback_to_primary or not tags):
        why = Routing.FALLBACK if tags else Routing.PRIMARY
        return Route(why, primary, "", executor_queue(primary.uuid), tuple(passed))
    return Route(Routing.NOWHERE, passed=tuple(passed))


def obstacle_of(server: Server | None, tenant: Tenant) -> Obstacle | None:
    if server is None:
        return Obstacle.UNBOUND
    if not server.serves(tenant.slug):
        return Obstacle.NOT_SERVED
    return None if server.status == ExecutorStatus.ONLINE else Obstacle[server.status]


def _to_the_only_executor(roster: Roster, tenant: Tenant) -> Route:
    # A database that once had HA may hold others. The newest boot is the one that runs now.
    server = next(reversed(list(roster.servers.values())), None)
    if server and not obstacle_of(server, tenant):
        return Route(Routing.SINGLE, server, tenant.slug, executor_queue(server.uuid))
    return Route(Routing.NOWHERE)
