"""Saving a document's semaphores."""

from collections.abc import Mapping

from executors.models import Company
from triggers.catalog.batches import BATCH
from triggers.catalog.outcomes import Applied, Change
from triggers.models import Semaphore


def add_semaphores(company: Company, wanted: Mapping[str, int], applied: Applied) -> dict[str, Semaphore]:
    """Returns all of the company's, by name."""
    stored = {semaphore.name: semaphore for semaphore in company.semaphores.all()}
    new = [
        Semaphore(company=company, name=name, capacity=wanted[name]) for name in wanted if name not in stored
    ]
    Semaphore.objects.bulk_create(new, BATCH)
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
