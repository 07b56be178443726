"""Bringing a batch of jobs in line with their specs. Each `StoredJob` is kept as it will be stored."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from datetime import datetime

from executors.models import Company
from triggers.catalog import bulk
from triggers.catalog.alerts import AlertEditor
from triggers.catalog.columns import KEYS, assign, differing, job_columns, same
from triggers.catalog.exporting import definition_of, spec_from
from triggers.catalog.links import Chains
from triggers.catalog.outcomes import Applied, Change
from triggers.catalog.references import References
from triggers.catalog.step_rows import StepRows
from triggers.catalog.stored import StoredJob
from triggers.catalog.trigger_edits import TriggerEditor
from triggers.catalog.trigger_writes import TriggerWrites
from triggers.models import Job, Kind
from triggers.specs import JobSpec, KeyPath

_COLUMNS = [
    column.name
    for column in Job._meta.concrete_fields
    if column.name not in ("id", "company", "name", "created_at", "parent", "step", "retired_at")
]
_WHAT_RUNS = {*Kind.values, "env", "stdin", "cwd", "user", "args", "params", "triggers.params"}


class JobBatch:
    def __init__(
        self,
        company: Company,
        now: datetime,
        declared_in_code: bool,
        made_by: Mapping[str, str],
        references: References,
        chains: Chains,
        alerts: AlertEditor,
    ) -> None:
        self._company, self._declared_in_code, self._made_by = company, declared_in_code, made_by
        self._references, self._chains, self._alerts = references, chains, alerts
        self._writes = TriggerWrites(now)
        self._editor = TriggerEditor(company.slug, now, declared_in_code, references, self._writes)
        self._steps = StepRows(company.id, now, references)
        self._new: list[tuple[Job, KeyPath]] = []
        self._changed: list[Job] = []
        self._semaphores: list[tuple[Job, list[str]]] = []

    def apply(
        self, specs: list[tuple[int, JobSpec]], found: Mapping[str, StoredJob], applied: Applied
    ) -> None:
        """`specs` come with their places in the document. `found` has those that are stored, by name."""
        changes = []
        for index, spec in specs:
            if stored := found.get(spec.name):
                change = self._revise(stored, spec, ("jobs", index))
            else:
                stored = self._make(spec, ("jobs", index))
                change = Change("created", "job", spec.name, reaches_server=spec.reaches_server)
            if change:
                changes.append((change, stored))
        if not (changes or self._steps.has_edits):
            return
        self._save()
        applied.overtaken.extend(self._writes.save())
        # From the rows, since a spec may leave out what stays, and may hold an alert's URL.
        for change, stored in changes:
            stored.triggers.sort(key=lambda trigger: (trigger.position, trigger.id))
            applied.changes.append(replace(change, after=definition_of(stored)))

    def _make(self, spec: JobSpec, path: KeyPath) -> StoredJob:
        job = Job(
            company_id=self._company.id,
            name=spec.name,
            paused=bool(spec.paused),
            declared_in_code=self._declared_in_code,
            template=self._made_by.get(spec.name, ""),
            for_handler=False,
            **job_columns(spec, self._references.tag_names(spec.tags)),
        )
        self._new.append((job, path))
        self._relate(stored := StoredJob(job), spec, path)
        if spec.steps:
            self._steps.edit(job, spec, path)
        self._editor.edit(stored, spec, path, pause_changed=False)
        return stored

    def _revise(self, stored: StoredJob, spec: JobSpec, path: KeyPath) -> Change | None:
        job, keys = stored.job, []
        former = replace(stored, job=copy(job), triggers=list(map(copy, stored.triggers)))
        # Once a file has defined a job, code only adds triggers to it.
        if job.declared_in_code or not self._declared_in_code:
            keys = self._redefine(job, spec) + self._relate(stored, spec, path)
            if Kind.STEPS in (former.job.kind, job.kind):
                self._steps.edit(job, spec, path)
        pause_changed = "paused" in keys
        keys += self._editor.edit(stored, spec, path, pause_changed=pause_changed)
        if not keys:
            return None
        if not self._declared_in_code and keys != ["paused"]:
            job.declared_in_code = False
        by_hand = not self._declared_in_code and job.name not in self._made_by
        if job.template and by_hand and not {"paused", "triggers.paused"}.issuperset(keys):
            job.edited_by_hand = True
        if differing(former.job, {name: getattr(job, name) for name in _COLUMNS}):
            self._changed.append(job)
        reaches_server = not _WHAT_RUNS.isdisjoint(keys) and (
            spec_from(former).reaches_server or spec_from(stored).reaches_server
        )
        if "wait_for" in keys:
            reaches_server |= any(one.wait_reaches_server for one in (spec_from(former), spec))
        return Change(
            "updated", "job", job.name, tuple(dict.fromkeys(keys)), reaches_server, definition_of(former)
        )

    def _redefine(self, job: Job, spec: JobSpec) -> list[str]:
        columns = job_columns(spec, self._references.tag_names(spec.tags))
        if spec.paused is not None and not self._declared_in_code:
            columns["paused"] = spec.paused
        keys = []
        for name in differing(job, columns):
            if name in ("kind", "target") or (name == "options" and Kind.HTTP in (job.kind, spec.kind)):
                keys.append(spec.kind)
            elif name == "options":
                old, new = job.options, columns[name]
                keys += [key for key in old | new if not same(old.get(key), new.get(key))]
            else:
                keys.append(KEYS.get(name, name))
        assign(job, columns)
        return keys

    def _relate(self, stored: StoredJob, spec: JobSpec, path: KeyPath) -> list[str]:
        keys = []
        semaphores = self._references.semaphore_names(spec.semaphores, path)
        if set(semaphores) != set(stored.semaphores):
            self._semaphores.append((stored.job, semaphores))
            stored.semaphores = semaphores
            keys.append("semaphores")
        after = self._references.job_names(spec.after, path)
        if set(after) != set(stored.after):
            self._chains.replace(spec.name, after, path)
            kept = [name for name in stored.after if name in after]
            stored.after = list(dict.fromkeys([*kept, *after]))
            keys.append("after")
        if (rules := self._alerts.edit(stored.job, stored.alerts, spec.alerts, path)) is not None:
            stored.alerts = rules
            keys.append("alerts")
        return keys

    def _save(self) -> None:
        self._steps.retire_outdated()
        self._steps.refuse_taken({job.name: (*path, "name") for job, path in self._new})
        bulk.insert(job for job, _ in self._new)
        self._steps.save()
        bulk.update(self._changed, _COLUMNS)
        self._alerts.save()
        use = Job.semaphores.through
        if revised := {job.id for job, _ in self._semaphores} - {job.id for job, _ in self._new}:
            use.objects.filter(job_id__in=revised).delete()
        bulk.insert(
            use(job_id=job.id, semaphore_id=self._references.semaphores[name].id)
            for job, names in self._semaphores
            for name in names
        )
