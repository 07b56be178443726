"""The hidden rows of `Job` on which a handler runs when no saved job stands for it."""

from collections.abc import Collection
from hashlib import blake2b

from triggers.models import Job, Kind, Overlap


def jobs_for(handlers: Collection[tuple[int, str]]) -> dict[tuple[int, str], Job]:
    """For each company's id and handler's name, its row. Those that are missing are made."""
    found = _stored(handlers)
    if missing := sorted(set(handlers) - found.keys()):
        Job.with_steps.bulk_create([_row(*one) for one in missing], ignore_conflicts=True)
        found |= _stored(missing)
    return found


def _stored(handlers: Collection[tuple[int, str]]) -> dict[tuple[int, str], Job]:
    rows = Job.with_steps.filter(
        company_id__in={company_id for company_id, _ in handlers},
        name__in={name_for(handler) for _, handler in handlers},
    )
    return {(job.company_id, job.target): job for job in rows}


def _row(company_id: int, handler: str) -> Job:
    return Job(
        company_id=company_id,
        name=name_for(handler),
        kind=Kind.PYTHON,
        target=handler,
        overlap=Overlap.ALLOW,
        options={"strict": True},  # A parameter that does not convert fails the run.
        for_handler=True,
    )


def name_for(handler: str) -> str:
    """No saved job's name begins with a space, so the handler's own name stays free for one."""
    return " " + blake2b(handler.encode(errors="surrogatepass"), digest_size=16).hexdigest()
