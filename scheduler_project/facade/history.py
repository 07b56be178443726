"""Finding executions."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple, get_args

from django.db.models import Q, QuerySet

from executors.errors import NotFound, Refused, phrase, suggestion
from executors.models import Executor
from orchestration.completion import step_graph
from orchestration.completion.steps import last_attempts
from orchestration.models import Execution
from orchestration.models.one_offs import PREPARED
from orchestration.models.slot_search import scheduled_within
from orchestration.scheduling import held_rows
from orchestration.states import LIVE, SCHEDULED, Status, StatusName
from scheduler_project.facade.core import Core
from scheduler_project.facade.execution_views import ExecutionView, StepView, read_cursor
from triggers import catalog, handlers
from triggers.catalog import Names
from triggers.handlers import JobOrHandler
from triggers.models import Job
from triggers.specs import folded, normalised
from triggers.specs.text import is_storable

POLL_INTERVAL = 0.1


class Selection(NamedTuple):
    """The executions that a name stands for. Across companies, `jobs` are those whose they are.

    A search among unsuccessful rows drops `jobs`, since those have a smaller index, by company.
    """

    rows: QuerySet[Execution]
    jobs: QuerySet[Job] | None = None


class History(Core):
    def history(
        self,
        job: JobOrHandler | None = None,
        *,
        limit: int = 50,
        status: StatusName | Sequence[StatusName] = (),
        executor: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        dead_letters: bool = False,
        before: str | None = None,
        scheduled_since: datetime | None = None,
        scheduled_until: datetime | None = None,
    ) -> list[ExecutionView]:
        """Newest first, by the time each was prepared, which `since` and `until` bound too.

        `scheduled_since` and `scheduled_until` bound the slot's own time, which for a missed or a backfilled
        slot is much earlier. One-offs that are not yet due come last, and `since` and `until` leave them out.
        """
        if limit < 1:
            raise Refused(phrase("The limit must be 1 or more."))
        moments = (since, until, scheduled_since, scheduled_until)
        if any(moment and moment.utcoffset() is None for moment in moments):
            raise Refused(phrase("`since` and `until` need a time zone or an offset."))
        name = handlers.name_of(job) if callable(job) else job
        rows, jobs = self._selection(name) if name else Selection(self._executions())
        if since:
            rows = rows.filter(prepared_at__gte=since)
        if until:
            rows = rows.filter(PREPARED, prepared_at__lte=until)
        if dead_letters:
            rows, jobs = rows.filter(dead_letter=True), None
        parts = scheduled_within(rows, scheduled_since, scheduled_until)
        statuses = [status] if isinstance(status, str) else status
        return self._newest(parts, limit, statuses, executor, before, jobs)

    def dead_letters(
        self, job: JobOrHandler | None = None, *, limit: int = 50, before: str | None = None
    ) -> list[ExecutionView]:
        """Last attempts that failed, timed out, were cut short or lost, or had no handler."""
        return self.history(job, limit=limit, before=before, dead_letters=True)

    def execution(self, execution_id: int) -> ExecutionView:
        return self._views([self._execution(execution_id)])[0]

    def attempts(self, execution_id: int) -> list[ExecutionView]:
        """Every attempt at this execution's slot that history still has, first to last."""
        own = self._execution(execution_id)
        if own.trigger_id:
            rows = list(self._executions().filter(trigger_id=own.trigger_id, scheduled_at=own.scheduled_at))
        else:
            rows = [own]
            while earlier := self._executions().filter(pk=rows[0].previous_id or 0).first():
                rows.insert(0, earlier)
            while later := self._executions().filter(previous_id=rows[-1].pk).first():
                rows.append(later)
        return self._views(sorted(rows, key=lambda row: row.attempt))

    def steps(self, execution_id: int) -> list[StepView]:
        """Those of a run that has begun, in the order in which the job listed them then."""
        run = self._execution(execution_id)
        nodes = run.graph["steps"] if run.graph else []
        ids = step_graph.execution_ids(nodes, last_attempts([run.pk])[run.pk])
        views = {view.id: view for view in self._views(self._executions().filter(pk__in=ids.values()))}
        return [
            StepView(
                name=node["name"],
                after=node["after"],
                when=node["when"],
                kept="kept" in node,
                execution=views.get(ids.get(node["name"], 0)),
            )
            for node in nodes
        ]

    def wait(self, execution_id: int, timeout: float | None = None) -> ExecutionView:
        """The last attempt, once it has ended: retries are waited for too. Raises TimeoutError."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            row = self._execution(execution_id)
            if row.finished_at:
                following = self._executions().filter(previous_id=row.pk, retries__gt=0).first()
                if following is None:
                    return self._views([row])[0]
                execution_id = following.pk
            elif deadline is not None and time.monotonic() > deadline:
                raise TimeoutError(f"Execution {execution_id} is still {self._views([row])[0].status}.")
            else:
                time.sleep(POLL_INTERVAL)

    def _executions(self) -> QuerySet[Execution]:
        return Execution.objects.filter(company=self._company)

    def _execution(self, execution_id: int, *, lock: bool = False) -> Execution:
        rows = self._executions().select_for_update() if lock else self._executions()
        if row := rows.filter(pk=execution_id).first():
            return row
        raise NotFound(
            phrase(
                "There is no execution {execution_id} in {company}.",
                execution_id=execution_id,
                company=self._scope_name,
            )
        )

    def _selection(self, job: str) -> Selection:
        return Selection(self._executions_of(job))

    def _executions_of(self, name: str) -> QuerySet[Execution]:
        try:
            return Execution.objects.filter(job=catalog.find_job(self._company, name))
        except NotFound:
            if steps := self._versions_of_step(name):
                return Execution.objects.filter(job_id__in=steps)
            if not is_storable(name):
                raise
            # History outlives its job, and a handler needs none.
            left = self._executions().filter(job_name=normalised(name))
            handler = handlers.registered().get(normalised(name))
            if (handler and handler.serves(self.company)) or left.exists():
                return left
            raise

    def _versions_of_step(self, name: str) -> list[int]:
        """The rows that have stood for the step JOB/STEP."""
        job, _, step = name.rpartition("/")
        with suppress(NotFound):
            if job:
                rows = Job.with_steps.filter(parent=catalog.find_job(self._company, job))
                return [
                    row.pk
                    for row in rows.only("step")
                    if row.step and folded(row.step["name"]) == folded(step)
                ]
        return []

    def _newest(
        self,
        parts: list[QuerySet[Execution]],
        limit: int,
        status: Sequence[str],
        executor: str | None,
        before: str | None,
        jobs: QuerySet[Job] | None = None,
    ) -> list[ExecutionView]:
        """Each part is asked by itself, so that it can use its own index."""
        parts = [with_status(rows, status) for rows in parts]
        if before:
            prepared_at, key = read_cursor(before)
            older = Q(Q(prepared_at__lt=prepared_at) | Q(pk__lt=key), prepared_at__lte=prepared_at)
            parts = [rows.filter(older) for rows in parts]
        limit, wanted = min(limit, 2**31), set[str](statuses_named(status))
        if executor:
            parts = [_on_executor(rows, executor) for rows in parts]
        if wanted and wanted.issubset(LIVE):  # Those are few, and `with_status` has led to their index.
            return self._page(parts, limit)
        if wanted and Status.SUCCESS not in wanted:
            jobs = None
        live = []
        if executor or not wanted.isdisjoint(LIVE):
            # The live rows and then the ended ones have an index each. One that ends meanwhile is in both.
            live = [rows.filter(finished_at__isnull=True) for rows in parts]
            parts = [with_status(rows.filter(finished_at__isnull=False), wanted - {*LIVE}) for rows in parts]
        return self._page([*live, *(self._narrowed(rows, jobs, limit) for rows in parts)], limit)

    def _narrowed(
        self, rows: QuerySet[Execution], jobs: QuerySet[Job] | None, limit: int
    ) -> QuerySet[Execution]:
        """Enough of `rows` to have their newest `limit`. One company's indexes need no such help."""
        return rows

    def _page(self, parts: list[QuerySet[Execution]], limit: int) -> list[ExecutionView]:
        found = {row.pk: row for rows in parts for row in rows.order_by("-prepared_at", "-id")[:limit]}
        return self._views(
            sorted(found.values(), key=lambda row: (row.prepared_at, row.pk), reverse=True)[:limit]
        )

    def _views(self, rows: Iterable[Execution]) -> list[ExecutionView]:
        rows = list(rows)
        held = held_rows.holders_of([row.pk for row in rows if row.status == Status.PREPARING])
        slugs = self._slugs([row.company_id for row in rows])
        with self._in_own_language():
            return [
                ExecutionView.of(row, slugs[row.company_id], self._in_own_zone, held.get(row.pk))
                for row in rows
                if row.company_id in slugs  # History may outlive its company.
            ]


def _on_executor(rows: QuerySet[Execution], typed: str) -> QuerySet[Execution]:
    if not is_storable(typed):
        return rows.none()
    known = Names("executor", Executor.objects.values_list("name", flat=True))
    return rows.filter(executor_name=known.find(typed) or normalised(typed))


def statuses_named(typed: Iterable[str]) -> list[StatusName]:
    """As people type them. Raises Refused for a word that is no status."""
    wanted = {name.strip().upper() for name in typed} - {""}
    for name in wanted.difference(Status.values):
        raise Refused(
            phrase(
                "{name!r} is not a status.{advice}",
                name=name[:40],
                advice=suggestion(name[:40], Status.values),
            )
        )
    return [name for name in get_args(StatusName) if name in wanted]


def with_status(rows: QuerySet[Execution], typed: Iterable[str]) -> QuerySet[Execution]:
    if not (wanted := set[str](statuses_named(typed))):
        return rows
    # Saying what each kind implies lets its partial index be used.
    if wanted.issubset(LIVE):
        rows = rows.filter(finished_at__isnull=True)
    elif wanted.isdisjoint({*LIVE, Status.SUCCESS}):
        rows = rows.filter(Q(finished_at__isnull=False) & ~Q(status=Status.SUCCESS))
    return rows.filter(status__in=wanted | {SCHEDULED} if Status.PREPARING in wanted else wanted)
