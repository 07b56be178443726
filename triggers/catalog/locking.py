"""Who may change a company's definitions at once. Every lock is held until the transaction ends.

A change of some jobs shares the company's lock, and locks those jobs' names. Any other change has the
company's lock to itself. That is an advisory lock and not the company's row, which an election must be able
to update meanwhile. On SQLite none is needed: a transaction locks the whole database.
"""

from collections.abc import Collection, Iterable
from hashlib import blake2b

from django.db import connection

from executors import features
from executors.errors import NotFound, phrase
from executors.models import Company
from triggers.catalog.batches import batches
from triggers.models import Job
from triggers.specs import folded

# Plus its id, the key of a company's advisory lock.
_COMPANY_LOCKS = int.from_bytes(b"agd") << 40
# The lock on the row only keeps the company from being deleted.
_LOCK_COMPANIES = """
SELECT {function}(%s + id) FROM executors_company WHERE id = ANY(%s::bigint[]) AND deleted_at IS NULL
ORDER BY id FOR KEY SHARE
"""


def lock(*company_ids: int) -> None:
    """All of the definitions of each company."""
    for ids in batches(sorted(set(company_ids))):
        _lock_companies(ids, "pg_advisory_xact_lock")


def lock_shared() -> None:
    """What all companies share. Take it before any company's lock."""
    lock_names(0, "shared")


def lock_jobs(company_id: int, names: Iterable[str]) -> None:
    """The jobs that have these names in any letter case, or are about to. Others may change meanwhile."""
    _lock_companies([company_id], "pg_advisory_xact_lock_shared")
    lock_names(company_id, *(f"job {folded(name)}" for name in names))


def lock_these_jobs(jobs: Collection[Job]) -> None:
    for company_id in sorted({job.company_id for job in jobs}):
        lock_jobs(company_id, [job.name for job in jobs if job.company_id == company_id])


def lock_names(company_id: int, *names: str) -> None:
    """Whatever the names stand for, such as "chains".

    Whoever inserts a key waits for an open transaction that has inserted the same, even if that one has
    deleted it again. Unlike advisory locks, a transaction can hold any number of these.
    """
    if connection.vendor == "postgresql" and names:
        keys = sorted({_key_of(f"{company_id} {name}") for name in names})
        with connection.cursor() as cursor:
            cursor.execute("INSERT INTO triggers_namelock SELECT unnest(%s::bigint[])", [keys])
            cursor.execute("DELETE FROM triggers_namelock WHERE key = ANY(%s::bigint[])", [keys])


def _lock_companies(ids: list[int], function: str) -> None:
    rows = Company.objects.filter(id__in=ids, deleted_at=None).order_by("id")
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(_LOCK_COMPANIES.format(function=function), [_COMPANY_LOCKS, ids])
            found = cursor.rowcount
        # Version 0.1.0 knows no other lock than the row's.
        list(rows.filter(features.first_release_runs()).select_for_update(no_key=True).values_list("id"))
    else:
        found = rows.count()
    if found < len(ids):
        raise NotFound(phrase("The company no longer exists."))


def _key_of(name: str) -> int:
    return int.from_bytes(blake2b(name.encode(errors="surrogatepass"), digest_size=8).digest(), signed=True)
