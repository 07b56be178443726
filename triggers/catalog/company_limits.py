"""A company's `concurrency`, which is stored as a hidden semaphore."""

from executors import features
from executors.models import Company
from health.phrases import phrase
from triggers.catalog.outcomes import Applied, Change
from triggers.models import COMPANY_LIMIT, Semaphore


def stored() -> dict[int, int]:
    """By the company's id."""
    return dict(Semaphore.company_limits.values_list("company", "capacity"))


def of(company: Company) -> int | None:
    return Semaphore.company_limits.filter(company=company).values_list("capacity", flat=True).first()


def save(company: Company, limit: int | None, applied: Applied) -> None:
    """The caller has locked the company's definitions. The gates lock this row too, so do this last."""
    row, before = Semaphore.company_limits.filter(company=company), of(company)
    if limit == before:
        return
    if limit is None:
        row.delete()
    elif before is None:
        features.require(1, phrase("A company's `concurrency`"))
        Semaphore.company_limits.create(company=company, name=COMPANY_LIMIT, capacity=limit)
    else:
        row.update(capacity=limit)
    old, new = {"concurrency": before}, {"concurrency": limit}
    applied.changes.append(
        Change("updated", "company", company.slug, ("concurrency",), before=old, after=new)
    )
