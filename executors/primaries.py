"""Each company's primary. There is no leader: a guarded UPDATE is the whole election."""

import logging
from collections import defaultdict
from collections.abc import Collection

from django.db.models import F, Q

from executors.locking import locking
from executors.models import Company
from executors.roster import CompanyState, ExecutorState, rightful_primary

log = logging.getLogger(__name__)


def fill_vacancies(executors: Collection[ExecutorState], *, excused: Collection[ExecutorState] = ()) -> int:
    """Give each role to its rightful holder. Those `excused` keep theirs, although they are not available.

    Every executor comes to the same answer, so it is no matter who is first, and `explain` can foretell it.
    Returns how many roles were taken from another executor.
    """
    available = {executor.id: executor for executor in executors if executor.available}
    held = Q(pk__in=[])
    for executor in (*available.values(), *excused):
        held |= Q(primary_id=executor.id) & (Q(slug__in=executor.companies) if executor.companies else Q())
    owed = Q(chosen_primary_id__in=available) & ~Q(primary_id=F("chosen_primary_id"))
    unsettled = Company.objects.filter(~held | owed).order_by()
    changes = defaultdict(list)
    for key, slug, holder, chosen in unsettled.values_list("id", "slug", "primary_id", "chosen_primary_id"):
        heir = rightful_primary(available, CompanyState(slug, holder, {}, chosen))
        if heir and heir != holder:
            changes[holder, available[heir]].append(key)
    taken = 0
    for (holder, successor), company_ids in changes.items():
        count = _hand_on(company_ids, holder, successor)
        taken += count if holder else 0
    return taken


def _hand_on(company_ids: Collection[int], holder: int | None, successor: ExecutorState) -> int:
    with locking():
        unchanged = Company.objects.filter(pk__in=company_ids, primary_id=holder).order_by()
        locked = list(unchanged.select_for_update(skip_locked=True, no_key=True).values_list("id", flat=True))
        Company.objects.filter(pk__in=locked).update(primary_id=successor.id)
    if locked:
        log.info("primary.promoted", extra={"executor": successor.name, "companies": len(locked)})
    return len(locked)
