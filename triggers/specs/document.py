"""A whole job file."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from triggers.specs.alert import CompanyAlerts
from triggers.specs.calendar import CalendarSpec
from triggers.specs.faults import WrongKey
from triggers.specs.job import JobSpec
from triggers.specs.spec import Spec
from triggers.specs.text import Name
from triggers.specs.values import Whole, keyed

MOST_JOBS = 100_000
MOST_NAMES = 10_000
LARGEST_SEMAPHORE = 1_000_000

Capacity = Annotated[Whole, Field(ge=1, le=LARGEST_SEMAPHORE)]

_BY_NAME = BeforeValidator(lambda value: keyed(value))


def _jobs(value: object) -> object:
    if not isinstance(value, list | tuple):
        raise ValueError("Expected a list of jobs. Start each with a dash, as in `- name: backup`.")
    if len(value) > MOST_JOBS:
        raise ValueError(f"A file takes at most {MOST_JOBS:,} jobs, and this has {len(value):,}. Split it.")
    return value


class Document(Spec):
    """`tags` binds each tag to an executor's name or UUID; `semaphores` gives each one's limit."""

    example = "{jobs: [{name: backup, command: ./backup.sh}]}"
    hints = dict.fromkeys(("name", "command", "triggers"), "It belongs in a job, in the list under `jobs`.")

    company: Name | None = None
    tags: Annotated[dict[str, Name], Field(max_length=MOST_NAMES), _BY_NAME] = Field(default_factory=dict)
    semaphores: Annotated[dict[str, Capacity], Field(max_length=MOST_NAMES), _BY_NAME] = Field(
        default_factory=dict
    )
    calendars: Annotated[dict[str, CalendarSpec], Field(max_length=MOST_NAMES), _BY_NAME] = Field(
        default_factory=dict
    )
    # Left out, the stored ones stay, unless the file is applied with `prune`.
    alerts: CompanyAlerts | None = None
    jobs: Annotated[tuple[JobSpec, ...], BeforeValidator(_jobs)] = ()

    @model_validator(mode="after")
    def _names_jobs_once(self) -> Self:
        seen = set()
        for index, job in enumerate(self.jobs):
            if job.name in seen:
                raise WrongKey(f"Two jobs are named {job.name!r}. Rename one.", "jobs", index, "name")
            seen.add(job.name)
        return self
