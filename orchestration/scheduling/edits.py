"""Changes to definitions, each with the record of the due slots that it overtook. Call in a transaction.

Whatever can touch a trigger goes through here: ruff refuses `triggers.catalog`'s own versions elsewhere.
"""

from collections.abc import Iterable, Mapping
from datetime import datetime

from executors.models import Company
from orchestration.runtime import instrumentation, sql
from orchestration.scheduling import drafts, misfires, one_offs, orphans, spans
from orchestration.states import Reason
from triggers import catalog, feature_levels, handler_access
from triggers.catalog import Applied, Overtaken, Progress
from triggers.catalog.stored_companies import StoredCompany
from triggers.models import Job, Trigger
from triggers.specs import Document


def apply(
    company: Company,
    document: Document,
    now: datetime,
    *,
    prune: bool = False,
    declared_in_code: bool = False,
    url_secrets: Mapping[str, str] | None = None,
    made_by: Mapping[str, str] | None = None,
    stored: StoredCompany | None = None,
    on_progress: Progress | None = None,
) -> Applied:
    handler_access.check(company.slug, document.jobs)
    feature_levels.require_for(document)
    applied = catalog.apply(
        company,
        document,
        now,
        prune=prune,
        awaited=list(one_offs.awaited_jobs(company.pk).values_list("name", flat=True)) if prune else (),
        declared_in_code=declared_in_code,
        url_secrets=url_secrets,
        made_by=made_by,
        stored=stored,
        on_progress=on_progress,
    )
    _record(applied.overtaken, now)
    orphans.adopt(company)
    return applied


def delete_jobs(jobs: Iterable[Job], now: datetime) -> None:
    _record(catalog.delete_jobs(jobs, now), now)


def retire_declared(job: Job, now: datetime) -> None:
    awaited = one_offs.awaited_jobs(job.company_id).filter(pk=job.pk).exists()
    _record(catalog.retire_declared(job, now, awaited=awaited), now)


def set_paused(jobs: Iterable[Job], paused: bool, now: datetime) -> None:
    _record(catalog.set_paused(jobs, paused, now), now)


def set_trigger_paused(trigger: Trigger, paused: bool, now: datetime) -> None:
    _record(catalog.set_trigger_paused(trigger, paused, now), now)


def _record(overtaken: list[Overtaken], now: datetime) -> None:
    """Account for the slots that were already due when their trigger was edited, paused or removed."""
    rows = [
        drafts.skipped(
            drafts.draft(
                o.company_id, o.job_id, o.job_name, o.trigger_id, slot.scheduled_at, slot.due_at, now
            ),
            reason,
            values,
        )
        for o in overtaken
        for slot, reason, values in misfires.unfired(o.timetable, o.next_fire_at, now, Reason.RESCHEDULED)
    ]
    timetables = {one.trigger_id: one.timetable for one in overtaken}
    if rows := spans.without_recorded_slots(rows, timetables.__getitem__):
        sql.insert("orchestration_execution", rows)
        instrumentation.fired(rows)
