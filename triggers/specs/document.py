"""A whole job file."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated

from pydantic import BeforeValidator, Field

from health.phrases import phrase
from triggers.specs.alert import CompanyAlerts
from triggers.specs.calendar import CalendarSpec
from triggers.specs.faults import MOST_FAULTS, WrongKey
from triggers.specs.job import JobSpec
from triggers.specs.member import Members
from triggers.specs.spec import Spec
from triggers.specs.text import Name, meant, name
from triggers.specs.values import Whole, keyed, keyword

MOST_JOBS = 100_000
MOST_NAMES = 10_000
LARGEST_SEMAPHORE = 1_000_000

Capacity = Annotated[Whole, Field(ge=1, le=LARGEST_SEMAPHORE)]

_BY_NAME = BeforeValidator(lambda value: keyed(value))
Capacities = Annotated[dict[str, Capacity], Field(max_length=MOST_NAMES), _BY_NAME]


def _jobs(value: object) -> object:
    if not isinstance(value, list | tuple):
        raise ValueError(phrase("Expected a list of jobs. Start each with a dash, as in `- name: backup`."))
    if len(value) > MOST_JOBS:
        raise ValueError(
            phrase(
                "A file takes at most {most:,} jobs, and this has {count:,}. Split it.",
                most=MOST_JOBS,
                count=len(value),
            )
        )
    return value


class Document(Spec):
    """`tags` binds each tag to an executor's name or UUID; `semaphores` gives each one's limit."""

    example = "{jobs: [{name: backup, command: ./backup.sh}]}"
    hints = dict.fromkeys(
        ("name", "command", "triggers"), phrase("It belongs in a job, in the list under `jobs`.")
    ) | {
        "template": phrase("Write `templates`."),
        "concurrency": phrase("It belongs in a company, under `companies`."),
    }

    company: Name | None = None
    tags: Annotated[dict[str, Name], Field(max_length=MOST_NAMES), _BY_NAME] = Field(default_factory=dict)
    semaphores: Capacities = Field(default_factory=dict)
    calendars: Annotated[dict[str, CalendarSpec], Field(max_length=MOST_NAMES), _BY_NAME] = Field(
        default_factory=dict
    )
    # Left out, the stored ones stay, unless the file is applied with `prune`.
    alerts: CompanyAlerts | None = None
    members: Members | None = None
    jobs: Annotated[tuple[JobSpec, ...], BeforeValidator(_jobs)] = ()

    @classmethod
    def _faults_across(cls, typed: Mapping[str, object]) -> list[WrongKey]:
        jobs, seen, faults = typed.get("jobs"), set(), []
        for index, job in enumerate(jobs if isinstance(jobs, list | tuple) else ()):
            if (name := name_of(job)) and name in seen:
                faults.append(
                    WrongKey(
                        phrase("Two jobs are named {name!r}. Rename one.", name=name), "jobs", index, "name"
                    )
                )
                if len(faults) == MOST_FAULTS:
                    break
            seen.add(name)
        return faults


def name_of(job: object) -> str | None:
    """The name of a job that has not been read yet, if it has a valid one."""
    if isinstance(job, JobSpec):
        return job.name
    for key, value in job.items() if isinstance(job, Mapping) else ():
        if key == "name" or keyword(str(key)) == "name":
            with suppress(ValueError):
                return None if meant(value) is None else name(value)
    return None
