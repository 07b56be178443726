"""Semaphores that all companies may name. The caller has `lock_shared`."""

from collections.abc import Mapping

from executors import features
from health.phrases import phrase
from triggers.catalog.outcomes import Applied, Change, Faults
from triggers.catalog.semaphores import lock_new_names, set_limits
from triggers.models import Job, Semaphore
from triggers.specs import Fault, folded
from triggers.specs.faults import some_of


def stored() -> dict[str, Semaphore]:
    return {row.name: row for row in Semaphore.objects.filter(company=None)}


def add(wanted: Mapping[str, int], applied: Applied) -> None:
    """Raises Invalid for a name that a company has for one of its own."""
    known, faults = stored(), Faults()
    if not (new := [name for name in wanted if name not in known]):
        return
    features.require(1, phrase("A shared semaphore"))
    lock_new_names(new)
    owners: dict[str, list[str]] = {folded(name): [] for name in new}
    own = Semaphore.objects.filter(company__isnull=False, company__deleted_at=None).order_by("company__slug")
    for name, slug in own.values_list("name", "company__slug").iterator():
        owners.get(folded(name), []).append(slug)
    for name in new:
        if slugs := owners[folded(name)]:
            message = phrase(
                "There is already a semaphore {name!r} in {companies}. Give the shared one another name, "
                "or delete theirs first.",
                name=name,
                companies=some_of(slugs),
            )
            faults.add(Fault(("semaphores", name), message))
    faults.refuse()
    Semaphore.objects.bulk_create(Semaphore(name=name, capacity=wanted[name]) for name in new)
    applied.changes.extend(
        Change("created", "semaphore", name, after={"limit": wanted[name]}) for name in new
    )


def finish(wanted: Mapping[str, int], applied: Applied, *, prune: bool) -> None:
    """Changes the rows that gates lock, so call it last."""
    known = stored()
    for row in known.values() if prune else ():
        if row.name not in wanted and (slugs := delete_unless_used(row, applied)):
            applied.warnings.append(
                phrase(
                    "The shared semaphore {name!r} was not pruned: jobs of {companies} use it.",
                    name=row.name,
                    companies=some_of(slugs),
                )
            )
    set_limits(known, wanted, applied)


def delete_unless_used(row: Semaphore, applied: Applied) -> list[str]:
    """Gives the slugs of the companies that use it."""
    if slugs := _users(row):
        return slugs
    # Waits for whoever is saving a job that names it.
    list(Semaphore.objects.filter(pk=row.pk).select_for_update())
    if slugs := _users(row):
        return slugs
    row.delete()
    applied.changes.append(Change("deleted", "semaphore", row.name, before={"limit": row.capacity}))
    return []


def _users(row: Semaphore) -> list[str]:
    jobs = Job.with_steps.filter(semaphores=row, retired_at=None).order_by("company__slug")
    return list(jobs.values_list("company__slug", flat=True).distinct())
