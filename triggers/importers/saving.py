"""Saves what a reader found, and remembers where each job came from."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Literal, NamedTuple

from executors import secrets
from executors.models import Company
from health.phrases import phrase
from triggers import catalog
from triggers.catalog.batches import BATCH, batches
from triggers.catalog.exporting import trigger_spec
from triggers.importers.entries import FIRES_SHOWN, Candidate, Destination, Entry, Reading
from triggers.importers.matching import Matcher, identity, job_digest, source_digest
from triggers.importers.naming import Belongings, JobNames
from triggers.importers.plans import Plan, creation, revision
from triggers.models import Origin, TriggerState
from triggers.specs import Document
from triggers.timetables import timetable_of

Action = Literal["created", "updated", "unchanged"]
# Applies the document, and gives the jobs that it made or changed, each with the keys that changed.
Define = Callable[[Document], Mapping[str, tuple[str, ...]]]


class Outcome(NamedTuple):
    """The entry's candidate is now the job as it stands in the company."""

    entry: Entry
    action: Action | None


class Saved(NamedTuple):
    outcomes: list[Outcome]
    notes: list[str]
    secrets: list[str]


def save(
    company: Company,
    kind: str,
    filename: str,
    reading: Reading,
    destination: Destination,
    define: Define,
    *,
    paused: bool,
) -> Saved:
    """The caller holds the transaction and the company's lock. `filename` is empty for a paste or a pipe."""
    belongings, names = Belongings(company, destination.calendars), JobNames(company)
    candidates = dict.fromkeys(entry.candidate for entry in reading.entries if entry.candidate)
    specs = {candidate: belongings.bound(candidate) for candidate in candidates}
    matcher = Matcher(company, kind, filename, specs)
    wishes = {candidate: paused or bool(candidate.spec.paused) for candidate in candidates}
    plans = {
        candidate: revision(candidate, spec, match, wishes[candidate])
        if (match := matcher.matches.get(candidate))
        else creation(spec, names.take(spec.name), matcher.lookalike(candidate), filename, wishes[candidate])
        for candidate, spec in specs.items()
    }
    written = tuple(plan.spec for plan in plans.values() if plan.spec)
    new_secrets = belongings.new_secrets(written)
    for name, value in new_secrets.items():
        secrets.store(company, name, value)
    document = Document.model_construct(jobs=written, calendars=belongings.new_calendars(written))
    changes = define(document)

    jobs = (
        job for some in batches(p.name for p in plans.values()) for job in company.jobs.filter(name__in=some)
    )
    stored = {one.job.name: one for one in catalog.load(jobs)}
    _remember(kind, filename, plans, wishes, stored)
    outcomes = [
        _outcome(entry, plan, stored[plan.name], changes.get(plan.name), destination.now, paused)
        if entry.candidate and (plan := plans[entry.candidate])
        else Outcome(entry, None)
        for entry in reading.entries
    ]
    gone = [
        phrase("The job {name} is left as it is, though its entry is now gone or refused.", name=name)
        for name in matcher.gone
    ]
    return Saved(outcomes, [*reading.notes, *gone], list(new_secrets))


def _remember(
    kind: str,
    filename: str,
    plans: Mapping[Candidate, Plan],
    wishes: Mapping[Candidate, bool],
    stored: Mapping[str, catalog.StoredJob],
) -> None:
    origins = []
    for candidate, plan in plans.items():
        if plan.spec is None:
            continue
        one, known = stored[plan.name], plan.match and plan.match.known
        before = known.origin if known else None
        edited = before and known and known.edited
        origins.append(
            Origin(
                job=one.job,
                kind=kind,
                filename=filename or (before.filename if before else ""),
                identity=identity(candidate),
                source_digest=source_digest(candidate),
                job_digest=before.job_digest if before and edited else job_digest(catalog.spec_from(one)),
                paused=wishes[candidate],
            )
        )
    columns = ["filename", "identity", "source_digest", "job_digest", "paused"]
    Origin.objects.bulk_create(
        origins, BATCH, update_conflicts=True, unique_fields=["job"], update_fields=columns
    )


def _outcome(
    entry: Entry,
    plan: Plan,
    stored: catalog.StoredJob,
    change: tuple[str, ...] | None,
    now: datetime,
    paused: bool,
) -> Outcome:
    if plan.conflict:
        return Outcome(Entry.refused(entry.source, plan.remark), None)
    spec, remarks = catalog.spec_from(stored), [plan.remark, *entry.remarks]
    if plan.match and entry.candidate and entry.candidate.retired:
        remarks = [plan.remark]
    if plan.match and change:
        remarks[0] = phrase("It updates {name}: {keys}.", name=plan.name, keys=", ".join(change))
    if paused and spec.paused:
        remarks.append(phrase("Paused as asked: to start it, import again without --paused."))
    row = next((t for t in stored.triggers if entry.trigger and t.name == entry.trigger.name), None)
    # A job that was here already may have been given other times, and counts its intervals from back then.
    upcoming = (
        tuple(timetable_of(row).upcoming(now, FIRES_SHOWN))
        if row and row.state != TriggerState.ERROR and plan.match
        else entry.upcoming
    )
    trigger = trigger_spec(row) if row else None
    entry = Entry(entry.source, tuple(filter(None, remarks)), Candidate(spec, plan.name), trigger, upcoming)
    return Outcome(entry, "unchanged" if change is None else "updated" if plan.match else "created")
