"""Saving a document's semaphores."""

from collections.abc import Iterable, Iterator, Mapping

from django.db import connection
from django.db.models import Q, QuerySet

from executors.models import Company
from health.phrases import phrase
from triggers.catalog import bulk
from triggers.catalog.locking import lock_names
from triggers.catalog.outcomes import Applied, Change, Faults
from triggers.catalog.stored_companies import StoredCompany
from triggers.models import Semaphore
from triggers.specs import Fault, folded


def usable_by(company: Company) -> QuerySet[Semaphore]:
    """Its own and the shared ones. No name is among both."""
    return Semaphore.objects.filter(Q(company=company) | Q(company=None))


def lock_new_names(names: Iterable[str]) -> None:
    """So that a company and a superuser cannot each take a name at the same time."""
    lock_names(0, *(f"semaphore {folded(name)}" for name in names))


def keep_from_deletion(shared: Semaphore) -> bool:
    """Until the transaction ends, without holding up its gate. False if it has just been deleted."""
    if connection.vendor != "postgresql":
        return True
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1 FROM triggers_semaphore WHERE id = %s FOR KEY SHARE", [shared.pk])
        return bool(cursor.rowcount)


def add_semaphores(
    owner: StoredCompany, wanted: Mapping[str, int], faults: Faults, applied: Applied
) -> dict[str, Semaphore]:
    """Returns all that the company's jobs may name, by name."""
    company, stored = owner.company, owner.semaphores
    names = [name for name in wanted if name not in stored or not stored[name].company_id]
    if names:
        lock_new_names(names)
        shared = Semaphore.objects.filter(company=None).values_list("name", flat=True)
        for fault in clashes_with_shared(names, shared):
            faults.add(fault)
    new = [Semaphore(company=company, name=name, capacity=wanted[name]) for name in names]
    bulk.insert(new)
    applied.changes.extend(
        Change("created", "semaphore", one.name, after={"limit": one.capacity}) for one in new
    )
    return stored | {semaphore.name: semaphore for semaphore in new}


def set_limits(stored: Mapping[str, Semaphore], wanted: Mapping[str, int], applied: Applied) -> None:
    """The gates lock these rows too, in id order. So do this last, and in that order."""
    for semaphore in sorted((stored[name] for name in wanted), key=lambda semaphore: semaphore.id):
        if semaphore.capacity != wanted[semaphore.name]:
            before, after = {"limit": semaphore.capacity}, {"limit": wanted[semaphore.name]}
            semaphore.capacity = wanted[semaphore.name]
            semaphore.save(update_fields=["capacity"])
            applied.changes.append(
                Change("updated", "semaphore", semaphore.name, ("limit",), before=before, after=after)
            )


def clashes_with_shared(names: Iterable[str], shared: Iterable[str]) -> Iterator[Fault]:
    taken = set(map(folded, shared))
    for name in names:
        if folded(name) in taken:
            message = phrase(
                "{name!r} is a shared semaphore, whose limit a superuser sets. Jobs can name it as it is. "
                "For one of this company's own, choose another name.",
                name=name,
            )
            yield Fault(("semaphores", name), message)
