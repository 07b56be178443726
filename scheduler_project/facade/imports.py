"""Moving in from cron, Quartz and django-celery-beat."""

from datetime import datetime
from typing import Any

from django.conf import settings
from pydantic import Field

from executors.errors import Refused, phrase, suggestion
from executors.models import Role
from scheduler_project.facade.core import View, Worded
from scheduler_project.facade.definitions import Definitions
from triggers import handlers
from triggers.importers.crontab import read_crontab
from triggers.importers.decoding import check_size, decoded
from triggers.importers.entries import Destination, Verdict
from triggers.importers.passwords import without_passwords
from triggers.importers.quartz import read_quartz
from triggers.importers.saving import Action, Outcome, save
from triggers.schedules import ScheduleError, zone
from triggers.schedules.surprises import zone_surprises
from triggers.schedules.zones import zone_label
from triggers.specs import CalendarSpec, Document, TriggerSpec
from triggers.specs.trigger import RULES

IMPORT_KINDS = ("crontab", "quartz", "celery-beat")


class ImportedEntry(View):
    """`source` is a line's number, or a trigger's or a row's name. A refused entry has no job or action.

    `text` is a crontab's refused line, with its passwords masked.
    """

    source: int | str
    verdict: Verdict
    reason: Worded
    job: dict[str, Any] | None
    next_fires: tuple[datetime, ...]
    action: Action | None
    text: str = ""
    # Which of the job's triggers the entry is. JSON has them all in `job`.
    trigger: TriggerSpec | None = Field(None, exclude=True)

    @property
    def details(self) -> dict[str, str]:
        """What a person checks before importing: when, as whom and what it runs. Passwords are masked."""
        job, trigger = self.job or {}, self.trigger.as_data() if self.trigger else {}
        rules = (f"{key} {trigger[key]}".removeprefix("cron ") for key in RULES if key in trigger)
        found = {
            "schedule": next(rules, ""),
            "zone": zone_label(trigger.get("timezone", "")),
            "user": job.get("user", ""),
            "command": without_passwords(job.get("command", "")),
            "handler": job.get("python", ""),
            "task": job.get("task", ""),
        }
        return {key: value for key, value in found.items() if value}


class ImportReport(View):
    """`notes` are about the source as a whole. `secrets` names the new ones."""

    entries: tuple[ImportedEntry, ...]
    notes: tuple[Worded, ...]
    secrets: tuple[str, ...]
    dry_run: bool


class Imports(Definitions):
    def import_jobs(
        self,
        kind: str,
        data: bytes | None = None,
        *,
        dry_run: bool = False,
        paused: bool = False,
        timezone: str | None = None,
        system: bool = False,
        encoding: str | None = None,
        filename: str = "",
    ) -> ImportReport:
        """Make jobs of a "crontab" or "quartz" file's content, or of the rows of "celery-beat".

        `timezone` is the old server's. Entries that have changed update their jobs if `filename` is the same
        as last time. A refused entry does not stop the others.
        """
        self._require(Role.ADMIN)
        self._require_server_access(phrase("Importing"))
        _check_request(kind, data, system, encoding)
        if kind == "celery-beat":
            self._require_superuser(phrase("Importing from django-celery-beat"))
            filename = kind
        # Imported late, since the commands that start lean do not have its models.
        from triggers.importers import celery_beat

        with self._defining(Role.ADMIN, dry_run=dry_run) as now:
            calendars = {
                row.name: CalendarSpec.parse(row.definition) for row in self._company.calendars.all()
            }
            destination = Destination(
                now, _zone(timezone), calendars, handlers.is_known, bool(settings.AGENDA.smtp_url)
            )
            rows = celery_beat.locked_rows() if data is None else []
            if data is None:
                reading = celery_beat.read_celery_beat(rows, destination)
            elif kind == "quartz":
                reading = read_quartz(data, destination, encoding=encoding)
            else:
                reading = read_crontab(decoded(data, encoding), destination, system=system)

            def define(document: Document) -> dict[str, tuple[str, ...]]:
                return {c.name: c.keys for c in self._define(document, now).changes if c.kind == "job"}

            # A file's name may be in any encoding, and is only ever compared.
            saved = save(
                self._company, kind, ascii(filename)[1:-1], reading, destination, define, paused=paused
            )
            entries = tuple(map(_view, saved.outcomes))
            # An original keeps running until its job does.
            running = {entry.source for entry in entries if entry.verdict == "imported"}
            celery_beat.disable(moved := [row for row in rows if row.enabled and row.name in running])
            self._audit_each(("secret.set", name, ()) for name in saved.secrets)
            self._audit_each(("periodic_task.disabled", row.name, ()) for row in moved)
        notes = saved.notes + (
            [phrase("Rows disabled in django-celery-beat: {count}.", count=len(moved))] if moved else []
        )
        notes += zone_surprises(timezone) if timezone else ()
        return ImportReport(
            entries=entries, notes=tuple(notes), secrets=tuple(saved.secrets), dry_run=dry_run
        )


def _check_request(kind: str, data: bytes | None, system: bool, encoding: str | None) -> None:
    if kind not in IMPORT_KINDS:
        advice = suggestion(kind[:60], IMPORT_KINDS) or phrase(
            " Choose one of {import_kinds}.", import_kinds=", ".join(IMPORT_KINDS)
        )
        raise Refused(phrase("Agenda cannot import from {kind!r}.{advice}", kind=kind[:60], advice=advice))
    if system and kind != "crontab":
        raise Refused(phrase("--system is for a crontab with a user column. Leave it out."))
    if kind == "celery-beat":
        if data is not None or encoding:
            raise Refused(
                phrase("celery-beat is read from the database, so it takes no file and no --encoding.")
            )
    elif data is None:
        raise Refused(phrase("Give the {kind} file to import.", kind=kind))
    else:
        check_size(data)


def _zone(name: str | None) -> str:
    try:
        return zone(name or settings.AGENDA.timezone).key
    except ScheduleError as error:
        raise Refused("--timezone: " + str(error)) from None


def _view(outcome: Outcome) -> ImportedEntry:
    entry = outcome.entry
    return ImportedEntry(
        source=entry.source,
        verdict=entry.verdict,
        reason=entry.reason,
        job=entry.candidate.spec.as_data() if entry.candidate else None,
        next_fires=entry.upcoming,
        action=outcome.action,
        text=entry.text,
        trigger=entry.trigger,
    )
