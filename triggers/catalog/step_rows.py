"""The rows of `Job` that stand for steps.

They follow from the job's definition. When any of them would differ, all are retired and made anew, so a run
keeps the steps that it began with.
"""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from django.db.models import CharField, QuerySet, Value
from django.db.models.functions import Cast, Concat, Left

from executors.errors import phrase
from triggers.catalog.batches import BATCH, batches
from triggers.catalog.columns import differing, job_columns
from triggers.catalog.references import References
from triggers.models import Job
from triggers.specs import Fault, JobSpec, KeyPath, folded
from triggers.specs.steps import inputs_of, order_of

_USES = Job.semaphores.through


class _Wanted(NamedTuple):
    columns: dict[str, object]
    semaphore_ids: set[int]
    path: KeyPath


def current(jobs: list[int]) -> QuerySet[Job]:
    """The steps of those jobs, in the order in which they were written."""
    return Job.with_steps.filter(parent_id__in=jobs, retired_at=None).order_by("id")


class StepRows:
    def __init__(self, company_id: int, now: datetime, references: References) -> None:
        self._company_id, self._now, self._references = company_id, now, references
        self._wanted: list[tuple[Job, list[_Wanted]]] = []

    @property
    def has_edits(self) -> bool:
        return bool(self._wanted)

    def edit(self, job: Job, spec: JobSpec, path: KeyPath) -> None:
        """For a job that has steps, or had."""
        steps, keys = spec.steps or (), _result_keys(spec)
        order, rows = order_of(steps), []
        for index, step in enumerate(steps):
            own = (*path, "steps", index)
            columns = job_columns(step, self._references.tag_names(step.tags or spec.tags))
            columns["fallback_to_primary"] &= bool(step.tags) or spec.fallback_to_primary
            columns["name"] = f"{spec.name}/{step.name}"
            columns["step"] = {
                "name": step.name,
                "after": order[step.name],
                "when": step.when,
                "has_inputs": any(inputs_of(step)),
                "result_keys": keys[folded(step.name)],
            }
            semaphores = self._references.semaphore_names(step.semaphores, own)
            rows.append(_Wanted(columns, {self._references.semaphores[name].id for name in semaphores}, own))
        self._wanted.append((job, rows))

    def retire_outdated(self) -> None:
        """Before new jobs are stored, since one of them may take a name that a step gives up."""
        if not self._wanted:
            return
        stored, used = defaultdict(list), defaultdict(set)
        steps = current([job.id for job, _ in self._wanted if job.id])
        for row in steps:
            stored[row.parent_id].append(row)
        if stored:
            for key, semaphore in _USES.objects.filter(job__in=steps).values_list("job_id", "semaphore_id"):
                used[key].add(semaphore)

        def is_up_to_date(job: Job, wanted: list[_Wanted]) -> bool:
            return len(stored[job.id]) == len(wanted) and all(
                not differing(row, one.columns) and used[row.id] == one.semaphore_ids
                for row, one in zip(stored[job.id], wanted, strict=True)
            )

        self._wanted = [(job, wanted) for job, wanted in self._wanted if not is_up_to_date(job, wanted)]
        freed = Concat(Left("name", 175), Value(" #"), Cast("id", CharField()))
        current([job.id for job, _ in self._wanted if job.id]).update(retired_at=self._now, name=freed)

    def save(self) -> None:
        """Raises Invalid if a job has the name that a step would."""
        new = [
            (Job(company_id=self._company_id, parent=job, **one.columns), one)
            for job, wanted in self._wanted
            for one in wanted
        ]
        self.refuse_taken({row.name: (*one.path, "name") for row, one in new})
        Job.with_steps.bulk_create([row for row, _ in new], BATCH)
        _USES.objects.bulk_create(
            (_USES(job_id=row.id, semaphore_id=key) for row, one in new for key in one.semaphore_ids), BATCH
        )

    def refuse_taken(self, paths: dict[str, KeyPath]) -> None:
        """Takes the names of rows that are about to be stored, each with where it was written."""
        for names in batches(name for name in paths if "/" in name):
            taken = Job.with_steps.filter(company_id=self._company_id, name__in=names)
            for name in taken.values_list("name", flat=True):
                message = phrase("{name!r} would name both a job and a job's step. Rename one.", name=name)
                self._references.faults.add(Fault(paths[name], message))
                self._references.faults.refuse()


def _result_keys(spec: JobSpec) -> defaultdict[str, list[list[str]]]:
    """By step: each way into its result that a later step names."""
    keys: defaultdict[str, list[list[str]]] = defaultdict(list)
    for step in spec.steps or ():
        for _, wanted in inputs_of(step):
            if wanted.source == "result" and wanted.keys not in keys[folded(wanted.step)]:
                keys[folded(wanted.step)].append(wanted.keys)
    return keys
