"""Each company's primary. There is no leader: a guarded UPDATE is the whole election."""

import logging
from collections.abc import Collection

from django.db.models import Q, QuerySet

from executors.locking import locking
from executors.models import Company
from executors.roster import Server

log = logging.getLogger(__name__)


def promote(candidate: Server, fit: Collection[Server]) -> int:
    """Give `candidate` every role that none of `fit` holds, or that an operator meant for it.

    Returns how many it took from another executor.
    """
    held = Q(pk__in=[])
    for server in fit:
        held |= Q(primary_id=server.id) & _served_by(server)
    wanted = Company.objects.filter(
        _served_by(candidate), ~held | Q(chosen_primary_id=candidate.id), ~Q(primary_id=candidate.id)
    )
    return _take(wanted, candidate) if wanted.exists() else 0


def fill_vacancies(servers: Collection[Server]) -> int:
    """Hand on the roles of those who are not available, without waiting for the others' next pings."""
    available = [server for server in servers if server.available]
    return sum(promote(server, available) for server in available)


def _take(wanted: QuerySet[Company], candidate: Server) -> int:
    with locking():
        # The lock checks the condition again, so of two candidates the second finds the role taken.
        locked = wanted.order_by().select_for_update(skip_locked=True, no_key=True)
        before = dict(locked.values_list("id", "primary_id"))
        Company.objects.filter(id__in=before).update(primary_id=candidate.id)
    if before:
        log.info("primary.promoted", extra={"executor": candidate.name, "companies": len(before)})
    return sum(primary_id is not None for primary_id in before.values())


def _served_by(server: Server) -> Q:
    return Q(slug__in=server.companies) if server.companies else Q()
