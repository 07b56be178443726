"""Runs that a program asks for at a time of its own, and may move or cancel by a key."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from typing import Any, TypedDict
from uuid import UUID

from asgiref.sync import sync_to_async
from django.db import IntegrityError, transaction
from django.db.models import Q

from executors import companies, encoding
from executors.errors import Forbidden, NotFound, Refused, phrase, suggestion
from executors.models import Role
from orchestration.models import Execution
from orchestration.models.one_offs import HAS_A_LIVE_KEY, as_filter
from orchestration.scheduling import one_offs
from orchestration.scheduling.one_offs import Target, Wanted
from scheduler_project.facade.execution_views import ExecutionView
from scheduler_project.facade.history import History
from scheduler_project.facade.run_params import RunParams
from triggers import catalog, handler_access, handlers
from triggers.catalog import handler_rows
from triggers.handlers import JobOrHandler
from triggers.models import Job, Kind
from triggers.specs import normalised
from triggers.specs.text import LONGEST_NAME, is_storable

LONGEST_KEY = 200
# Every zone can show the times between these, and a start deadline can be added to them.
_EARLIEST, _LATEST = datetime(1970, 1, 2, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)

# A number or a UUID counts as its text.
Key = str | int | UUID


class OneOff(TypedDict, total=False):
    """One item of `Scheduler.run_many`: the arguments of `run`."""

    params: Mapping[str, Any] | None
    data: Mapping[str, Any] | None
    at: datetime | None
    key: Key | None


class OneOffs(History, RunParams):
    def run_many(self, job: JobOrHandler, runs: Iterable[OneOff]) -> list[int]:
        """One-offs of one job or handler: all of them, or none. Gives their ids, in the same order."""
        self._require(Role.OPERATOR)
        target, wanted = self._target(job), []
        self._require_right_to_run(target)
        definition = _definition_of(target)
        for place, one in enumerate(runs):
            try:
                wanted.append(self._wanted(definition, _checked_item(one)))
            except Refused as error:
                why = error.args[0] if len(error.args) == 1 else str(error)
                kind = type(error) if isinstance(error, Forbidden) else Refused
                raise kind(phrase("Run number {place}: {why}", place=place + 1, why=why)) from None
        if not wanted:
            return []
        with self._changing():
            ids = one_offs.schedule_many(target, wanted, self.actor.name[:200])
            self._audit_unless_from_code("one_off.scheduled", target.name, count=len(set(ids)))
        self._log_unset_secrets(target.name, (one.params for one in wanted))
        return ids

    def cancel(self, job: JobOrHandler, *, key: Key) -> bool:
        """Skip the one-off of that key, or its retry. False if none was waiting: a run goes on."""
        self._require(Role.OPERATOR)
        company_id, name, key = self._company.pk, _name_of(job), _checked_key(key)
        # By the name as it is first, which also finds those whose job or handler is gone.
        if self._cancel(name, key):
            return True
        known = self._target(job)
        return (known.company_id, known.name) != (company_id, name) and self._cancel(known.name, key)

    def one_offs(
        self, job: JobOrHandler | None = None, *, key: Key = "", limit: int = 50, after: int | None = None
    ) -> list[ExecutionView]:
        """Those that are not yet due, by job and then soonest first. `after` is the id of the last one seen.

        With `key`: those that have exactly that key or, if there are none, those whose keys contain it.
        """
        if limit < 1:
            raise Refused(phrase("The limit must be 1 or more."))
        rows = one_offs.to_come(self._company.pk)
        if job:
            rows = rows.filter(job_name=_name_of(job))
            if not rows.order_by("due_at").values_list("id")[:1]:  # Then it may be misspelt.
                known = self._target(job)
                rows = one_offs.to_come(known.company_id).filter(job_name=known.name)
        rows = rows.order_by("job_name", "due_at", "id")
        if key is not None and str(key).strip():
            key = _checked_key(key)
            exact = rows.filter(as_filter(HAS_A_LIVE_KEY), one_off_key=key)
            found = list(exact.order_by().values_list("id", flat=True))
            rows = rows.filter(pk__in=found) if found else rows.filter(one_off_key__icontains=key)
        if after is not None:
            last = self._execution(after)
            later = Q(Q(due_at__gt=last.due_at) | Q(pk__gt=last.pk), due_at__gte=last.due_at)
            rows = rows.filter(
                later if job else Q(job_name__gt=last.job_name) | Q(later, job_name=last.job_name)
            )
        return self._views(rows[: min(limit, 2**31)])

    async def arun_many(self, job: JobOrHandler, runs: Iterable[OneOff]) -> list[int]:
        return await sync_to_async(self.run_many)(job, runs)

    async def acancel(self, job: JobOrHandler, *, key: Key) -> bool:
        return await sync_to_async(self.cancel)(job, key=key)

    def _schedule(self, target: Target, asked: OneOff, idempotency_key: str) -> ExecutionView:
        self._require_right_to_run(target)
        wanted = self._wanted(_definition_of(target), asked)
        if idempotency_key:
            return self._schedule_once(target, wanted, idempotency_key)
        with self._in_few_queries():
            row = one_offs.schedule(target, wanted, self.actor.name[:200])
            self._audit_scheduled(row)
        self._log_unset_secrets(target.name, [wanted.params])
        return self._views([row])[0]

    def _schedule_once(self, target: Target, wanted: Wanted, idempotency_key: str) -> ExecutionView:
        """Such a key is unique within a row of `Job`, so a bare handler needs its own already."""
        with self._changing():
            whose = (target.company_id, target.name)
            job = target.job or handler_rows.jobs_for([whose])[whose]
            try:
                with transaction.atomic():
                    by = self.actor.name[:200]
                    row = one_offs.schedule(target._replace(job=job), wanted, by, idempotency_key)
            except IntegrityError:
                row = self._run_before(job, idempotency_key, wanted.params)
            else:
                self._audit_scheduled(row)
                self._log_unset_secrets(target.name, [wanted.params])
        return self._views([row])[0]

    def _cancel(self, name: str, key: str) -> bool:
        with self._changing(Role.OPERATOR):
            ids = one_offs.cancel(self._company.pk, name, key, self.actor.name[:200])
            for execution_id in ids:
                self._audit_unless_from_code("one_off.cancelled", name, execution=execution_id, key=key)
        return bool(ids)

    def _require_right_to_run(self, target: Target) -> None:
        """An operator may not run code that no admin has made a job of."""
        self._require(Role.OPERATOR if target.job else Role.ADMIN)

    def _target(self, job: JobOrHandler) -> Target:
        """The saved job of that exact name, or the handler, or else the job that differs only in case."""
        name = _name_of(job)
        target = self._look_up(name)
        if target.job and callable(job) and target.job.handler != f"{Kind.PYTHON}:{name}":
            raise Refused(
                phrase("The job {name!r} does not run the handler of that name. Rename one.", name=name)
            )
        if target.job or ((own := handlers.if_importable(name)) and own.serves(self.company)):
            return target
        offered = handler_access.offered_to(self.company, target.reports)["python"]
        if name in offered:
            return target
        try:
            saved = catalog.find_job(self._company, name)
        except NotFound:
            handlers.import_job_modules()  # If that fails, it is the likelier cause.
            known = {one.name for one in handlers.registered().values() if one.serves(self.company)}
            jobs = Job.objects.filter(company=self._company).values_list("name", flat=True)
            raise _unknown(name, suggestion(name, known.union(offered, jobs))) from None
        return target._replace(name=saved.name, job=saved)

    def _look_up(self, name: str) -> Target:
        """An application may keep its `Scheduler` for longer than the company's row lasts."""
        own = handlers.registered().get(name)
        needs_reports = not (own and own.serves(self.company))
        for _ in range(2):
            with encoding.refusing_what_cannot_be_stored():
                if target := one_offs.look_up(self._company.pk, name, with_reports=needs_reports):
                    return target
            self._forget_company()
        raise companies.unknown_company(self.company)

    def _wanted(self, job: Job, asked: OneOff) -> Wanted:
        key = asked.get("key")
        params = self._other_params(job, asked.get("params") or {}, asked.get("data") or {})
        return Wanted(params, _checked_time(asked.get("at")), "" if key is None else _checked_key(key))

    def _in_few_queries(self) -> AbstractContextManager[object]:
        """With no audit entry there is one statement, which needs no transaction or savepoint around it."""
        return encoding.refusing_what_cannot_be_stored() if self.actor.via == "python" else self._changing()

    def _audit_scheduled(self, row: Execution) -> None:
        details = {"execution": row.pk, "at": row.due_at.isoformat(), "params": sorted(row.params or ())}
        key = {"key": row.one_off_key} if row.one_off_key else {}
        self._audit_unless_from_code("one_off.scheduled", row.job_name, **details, **key)

    def _audit_unless_from_code(self, action: str, subject: str, **details: Any) -> None:
        """An application's reminders would bury what people did. Each execution says who asked for it."""
        if self.actor.via != "python":
            self._audit(action, subject, **details)


def _definition_of(target: Target) -> Job:
    return target.job or Job(name=target.name, kind=Kind.PYTHON, target=target.name, for_handler=True)


def _name_of(job: JobOrHandler) -> str:
    if isinstance(job, str):
        if len(name := normalised(job)) > LONGEST_NAME or not is_storable(name):
            raise _unknown(job[:60])
        return name
    return handlers.name_of(job)


def _unknown(name: str, advice: str = "") -> NotFound:
    return NotFound(phrase("There is no job or handler named {name!r}.{advice}", name=name, advice=advice))


def _checked_item(item: OneOff) -> OneOff:
    if not isinstance(item, Mapping):
        raise Refused(phrase("Expected a mapping with any of `params`, `data`, `at` and `key`."))
    if others := item.keys() - OneOff.__optional_keys__:
        name = min(map(str, others))[:60]
        raise Refused(phrase("{name!r} is none of `params`, `data`, `at` and `key`.", name=name))
    return item


def _checked_key(key: object) -> str:
    typed = normalised(str(key)) if isinstance(key, Key) and not isinstance(key, bool) else ""
    if not 0 < len(typed) <= LONGEST_KEY or not is_storable(typed):
        raise Refused(phrase("A key is text of 1 to {most} characters.", most=LONGEST_KEY))
    return typed


def _checked_time(at: object) -> datetime | None:
    if at is None:
        return None
    if not isinstance(at, datetime):
        raise Refused(phrase("`at` takes a datetime, not {kind}.", kind=type(at).__name__))
    if at.utcoffset() is None:
        raise Refused(phrase("`at` needs a date and time with a time zone or an offset."))
    if at > _LATEST:
        raise Refused(phrase("`at` must be before the year {year}.", year=_LATEST.year))
    return max(at, _EARLIEST).astimezone(UTC)
