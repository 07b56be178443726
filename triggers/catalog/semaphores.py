"""Saving a document's semaphores."""

from collections.abc import Mapping

from executors.models import Company
from triggers.catalog.batches import BATCH
from triggers.catalog.outcomes import Applied, Change
from triggers.models import Semaphore


def save_semaphores(company: Company, wanted: Mapping[str, int], applied: Applied) -> dict[str, Semaphore]:
    """Returns all of the company's, by name."""
    stored = {semaphore.name: semaphore for semaphore in company.semaphores.all()}
    new, changed = [], []
    for name, capacity in wanted.items():
        if name not in stored:
            stored[name] = Semaphore(company=company, name=name, capacity=capacity)
            new.append(stored[name])
            applied.changes.append(Change("created", "semaphore", name))
        elif stored[name].capacity != capacity:
            stored[name].capacity = capacity
            changed.append(stored[name])
            applied.changes.append(Change("updated", "semaphore", name, ("limit",)))
    Semaphore.objects.bulk_create(new, BATCH)
    # In id order, as the gates lock them.
    for semaphore in sorted(changed, key=lambda semaphore: semaphore.id):
        semaphore.save(update_fields=["capacity"])
    return stored
