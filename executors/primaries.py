"""Each company's primary. There is no leader: a guarded UPDATE is the whole election."""

import logging
from collections import defaultdict
from collections.abc import Collection

from django.db.models import Exists, F, Q

from executors.locking import locking
from executors.models import Company, Executor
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
    unsettled = Company.objects.filter(~held | owed | Q(primary_owed_to__isnull=False)).order_by()
    changes, returned = defaultdict(list), defaultdict(list)
    for key, slug, holder, chosen, owed_to in unsettled.values_list(
        "id", "slug", "primary_id", "chosen_primary_id", "primary_owed_to"
    ):
        heir = rightful_primary(available, CompanyState(slug, holder, {}, chosen, owed_to or ()))
        if heir and heir != holder:
            changes[holder, available[heir]].append(key)
        elif back := next((one for one in owed_to or () if one in available), None):
            returned[tuple(owed_to or ()), back].append(key)
    for (owed_to, back), company_ids in returned.items():
        _end_claims(company_ids, list(owed_to), back)
    taken = 0
    for (holder, successor), company_ids in changes.items():
        count = _hand_on(company_ids, holder, successor)
        taken += count if holder else 0
    return taken


def record_claims(executor_id: int) -> None:
    """Its maintenance begins: the roles that it holds now are owed to it afterwards."""
    held = Company.objects.filter(primary_id=executor_id).order_by("id").select_for_update(no_key=True)
    for key, owed_to in held.values_list("id", "primary_owed_to"):
        if executor_id not in (owed_to or ()):
            Company.objects.filter(pk=key).update(primary_owed_to=[*(owed_to or ()), executor_id])


def owing(executor_id: int) -> list[Company]:
    """The companies whose role it is to take back."""
    rows = Company.objects.filter(primary_owed_to__isnull=False).order_by("id").select_for_update(no_key=True)
    return [row for row in rows if executor_id in (row.primary_owed_to or ())]


def pass_on_claims(executor_id: int, heir_id: int | None) -> None:
    """What is owed to an executor that leaves for good is owed to its heir, or to nobody."""
    for company in owing(executor_id):
        replaced = (heir_id if key == executor_id else key for key in company.primary_owed_to or ())
        owed_to = [key for key in dict.fromkeys(replaced) if key]
        Company.objects.filter(pk=company.pk).update(primary_owed_to=owed_to or None)


def _end_claims(company_ids: Collection[int], owed_to: list[int], back: int) -> None:
    """It has had its turn. Those after it only stood in for it, so their claims end too."""
    # This election may have read the executors just before the maintenance began.
    in_service = Exists(Executor.objects.filter(pk=back, maintenance=False))
    with locking():
        unchanged = Company.objects.filter(in_service, pk__in=company_ids, primary_owed_to=owed_to).order_by()
        locked = list(unchanged.select_for_update(skip_locked=True, no_key=True).values_list("id", flat=True))
        Company.objects.filter(pk__in=locked).update(primary_owed_to=owed_to[: owed_to.index(back)] or None)


def _hand_on(company_ids: Collection[int], holder: int | None, successor: ExecutorState) -> int:
    with locking():
        unchanged = Company.objects.filter(pk__in=company_ids, primary_id=holder).order_by()
        locked = list(unchanged.select_for_update(skip_locked=True, no_key=True).values_list("id", flat=True))
        Company.objects.filter(pk__in=locked).update(primary_id=successor.id)
    if locked:
        log.info("primary.promoted", extra={"executor": successor.name, "companies": len(locked)})
    return len(locked)
