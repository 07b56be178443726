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
from triggers.models import Job
from triggers.specs import folded

# Plus its id, the key of a company's advisory lock.
_COMPANY_LOCKS = int.from_bytes(b"agd") << 40
# The lock on the row only keeps the company from being deleted.
_LOCK_COMPANY = (
    "SELECT {function}(%s) FROM executors_company WHERE id = %s AND deleted_at IS NULL FOR KEY SHARE"
)


def lock(company_id: int) -> None:
    """All of the company's definitions."""
    _lock_company(company_id, "pg_advisory_xact_lock")


def lock_shared() -> None:
    """What all companies share. Take it before any company's lock."""
    lock_names(0, "shared")


def lock_jobs(company_id: int, names: Iterable[str]) -> None:
    """The jobs that have these names in any letter case, or are about to. Others may change meanwhile."""
    _lock_company(company_id, "pg_advisory_xact_lock_shared")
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


def _lock_company(company_id: int, function: str) -> None:
    company = Company.objects.filter(id=company_id, deleted_at=None).order_by()
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(_LOCK_COMPANY.format(function=function), [_COMPANY_LOCKS + company_id, company_id])
            exists = bool(cursor.rowcount)
        # Version 0.1.0 knows no other lock than the row's.
        list(company.filter(features.first_release_runs()).select_for_update(no_key=True).values_list("id"))
    else:
        exists = company.exists()
    if not exists:
        raise NotFound(phrase("The company no longer exists."))


def _key_of(name: str) -> int:
    return int.from_bytes(blake2b(name.encode(errors="surrogatepass"), digest_size=8).digest(), signed=True)
