"""Which handlers a company may name. One whose `@job` names a company is that company's alone.

The process that saves a job may not have the code, so each executor reports whose its handlers are.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from executors.errors import phrase
from executors.models import Executor
from executors.offers import OWNERS
from triggers import handlers
from triggers.specs import Fault, Invalid, JobSpec
from triggers.specs.faults import MOST_FAULTS

# The `companies` and the `handlers` of each executor.
Reports = Iterable[tuple[list[str], dict[str, Any]]]


def report(tasks: Sequence[str]) -> dict[str, Any]:
    """What this process's code offers, as `Executor.handlers` has it."""
    registered = handlers.registered()
    owners = {name: handler.company for name, handler in registered.items() if handler.company}
    return {"python": sorted(registered), "task": sorted(tasks), OWNERS: owners}


def offered_to(company: str, already_read: Reports | None = None) -> dict[str, list[str]]:
    """By kind of job: what the code of this company's executors offers it."""
    reports = _reports_for(company, already_read)
    python, tasks = ({name for one in reports for name in one.get(kind, ())} for kind in ("python", "task"))
    return {"python": sorted(python - _closed_to(company, reports)), "task": sorted(tasks)}


def check(company: str, jobs: Sequence[JobSpec]) -> None:
    """Raises Invalid for the jobs that name another company's handler. It does not say whose that is."""
    named = {
        ("jobs", index, *path, "python"): part.python
        for index, job in enumerate(jobs)
        for path, part in job.parts()
        if part.python
    }
    if not named:
        return
    closed = _closed_to(company, _reports_for(company))
    faults = [
        Fault(path, phrase("The handler {name!r} belongs to another company. Choose another.", name=name))
        for path, name in named.items()
        if name in closed
    ]
    if faults:
        raise Invalid(faults[:MOST_FAULTS])


def _reports_for(company: str, rows: Reports | None = None) -> list[dict[str, Any]]:
    if rows is None:
        rows = Executor.objects.values_list("companies", "handlers")
    return [one for serves, one in rows if not serves or company in serves]


def _closed_to(company: str, reports: list[dict[str, Any]]) -> set[str]:
    """Servers may run different code, so one that gives the handler to this company is enough."""
    owners = defaultdict(set)
    for one in reports:
        for name, owner in one.get(OWNERS, {}).items():
            owners[name].add(owner)
    for name, handler in handlers.importable().items():
        # For a handler that is open here, a report may only be that of older code. The call checks again.
        owners[name].add(handler.company or company)
    return {name for name, companies in owners.items() if company not in companies}
