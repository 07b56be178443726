"""Starting and stopping executions by hand."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from asgiref.sync import sync_to_async
from django.db import IntegrityError, transaction
from django.db.models import Exists, OuterRef, QuerySet

from executors import features
from executors.errors import NotFound, Refused, phrase
from executors.models import Role
from orchestration import transitions
from orchestration.completion import steps
from orchestration.models import Execution
from orchestration.scheduling import enqueueing
from orchestration.scheduling.replay import lock_next_attempts, replay
from orchestration.states import SCHEDULED, Cause, Outcome, Reason, Status, StatusName
from scheduler_project.facade.core import View
from scheduler_project.facade.execution_views import ExecutionView
from scheduler_project.facade.history import with_status
from scheduler_project.facade.one_offs import LONGEST_KEY, Key, OneOffs
from triggers import catalog, references
from triggers.handlers import JobOrHandler
from triggers.models import Job
from triggers.specs.text import is_storable

_REPLAYED_TOGETHER = 50
_HAS_ITS_JOB = Exists(Job.with_steps.filter(pk=OuterRef("job_id")))
# So that one request of the API or the screens stays short.
MOST_REPLAYED_BY_A_REQUEST = 500


class Replayed(View):
    """`passed_over` cannot run again, as when the job was deleted. `remaining` were beyond the limit."""

    replayed: int
    passed_over: int
    remaining: int


class Runs(OneOffs):
    def run(
        self,
        job: JobOrHandler,
        params: Mapping[str, Any] | None = None,
        *,
        at: datetime | None = None,
        key: Key | None = None,
        data: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
    ) -> ExecutionView:
        """Run it now, through its gates, even if it is paused. `params` are laid over the job's own.

        In `params`, `{"secret": NAME}` hands over that secret. `data` are parameters too, but reach the job
        just as they are: use it for whatever comes from your users.

        An `idempotency_key` that the job has been run with before gives that execution again, and starts
        nothing.

        With `at` or `key`, or for a handler that has no saved job, it is a one-off: it runs at that time,
        and a pause holds it. It replaces the one with the same `key` that has not begun. See `cancel`.
        """
        self._require(Role.OPERATOR)
        once = (idempotency_key or "").strip()
        if len(once) > LONGEST_KEY or not is_storable(once):
            raise Refused(phrase("An idempotency key is text of up to {most} characters.", most=LONGEST_KEY))
        if once and key is not None:
            raise Refused(
                phrase("`key` replaces an execution, and `idempotency_key` keeps it. Give only one of them.")
            )
        is_plain = at is None and key is None
        # Version 0.1.0 ran the job that differs only in case, even if a handler has that exact name.
        if is_plain and isinstance(job, str) and (saved := self._saved_job(job)):
            return self._run_now(saved, params or {}, data or {}, once)
        target = self._target(job)
        if is_plain and target.job:
            return self._run_now(target.job, params or {}, data or {}, once)
        return self._schedule(target, {"params": params, "data": data, "at": at, "key": key}, once)

    async def arun(
        self,
        job: JobOrHandler,
        params: Mapping[str, Any] | None = None,
        *,
        at: datetime | None = None,
        key: Key | None = None,
        data: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
    ) -> ExecutionView:
        return await sync_to_async(self.run)(
            job, params, at=at, key=key, data=data, idempotency_key=idempotency_key
        )

    def stop(self, execution_id: int) -> ExecutionView:
        """A running execution is interrupted by its executor within a moment. A waiting one is skipped.

        Stopping a run of steps ends all of them. A step that is stopped by itself fails its run.
        """
        with self._changing(Role.OPERATOR):
            row, by = self._execution(execution_id, lock=True), {"by": self.actor.name[:200]}
            if row.status in (Status.PREPARING, SCHEDULED):
                transitions.reject([row.pk], Outcome(Status.SKIPPED, Reason.CANCELLED, by))
            elif row.status == Status.RUNNING:
                transitions.request_stop(row.pk, Reason.STOPPED, by)
            else:
                raise Refused(
                    phrase("Execution {id} has already ended, as {status}.", id=row.pk, status=row.status)
                )
            if run_of_steps := row.pk if row.graph else row.parent_id:
                steps.advance([run_of_steps])
            self._audit("execution.stopped", row.job_name, execution=row.pk)
        return self.execution(execution_id)

    def replay(self, *execution_ids: int) -> list[ExecutionView]:
        """Run each one's slot again, as a further attempt with the same parameters. All, or none."""
        with self._changing(Role.OPERATOR) as now:
            return self._views([self._replay(key, now) for key in sorted(set(execution_ids))])

    def replay_dead_letters(
        self,
        job: str | None = None,
        *,
        status: StatusName | Sequence[StatusName] = (),
        limit: int | None = None,
    ) -> Replayed:
        """Replay all those of that job and status, oldest first. Each batch is committed as it is done."""
        self._require(Role.OPERATOR)
        if limit is not None and limit < 1:
            raise Refused(phrase("The limit must be 1 or more."))
        dead = self._dead_letters(job, status)
        # Listed first, or a replay that fails at once would be replayed in its turn.
        ids = list(dead.filter(_HAS_ITS_JOB).order_by("prepared_at", "id").values_list("id", flat=True))
        chosen, deleted, replayed = ids[:limit], dead.filter(~_HAS_ITS_JOB).count(), 0
        for start in range(0, len(chosen), _REPLAYED_TOGETHER):
            with self._changing() as now:
                # Someone else may have replayed or dismissed one meanwhile.
                batch = dead.filter(pk__in=chosen[start : start + _REPLAYED_TOGETHER]).order_by("id")
                lock_next_attempts(batch)
                for key in list(batch.select_for_update().values_list("id", flat=True)):
                    with suppress(Refused):  # It refuses before it changes anything.
                        self._replay(key, now)
                        replayed += 1
        return Replayed(
            replayed=replayed, passed_over=deleted + len(chosen) - replayed, remaining=len(ids) - len(chosen)
        )

    def dismiss(self, *execution_ids: int) -> int:
        """Take them off the dead letters, and say how many were there. They stay in history."""
        with self._changing(Role.OPERATOR):
            dead = [row for row in self._all_of(execution_ids) if row.dead_letter]
            Execution.objects.filter(pk__in=[row.pk for row in dead]).update(dead_letter=False)
            for row in dead:
                self._audit("execution.dismissed", row.job_name, execution=row.pk)
        return len(dead)

    def _saved_job(self, name: str) -> Job | None:
        with suppress(NotFound):
            return catalog.find_job(self._company, name)
        return None

    def _run_now(
        self, job: Job, params: Mapping[str, Any], data: Mapping[str, Any], idempotency_key: str
    ) -> ExecutionView:
        with self._changing() as now:
            own = self._other_params(job, params, data)
            if references.needs_feature_level_1(own or {}):
                features.require(1, phrase("Data that has the shape of a secret's reference"))
            fields: dict[str, Any] = {
                "params": own,
                "caused_by": self.actor.name[:200],
                "idempotency_key": idempotency_key,
            }
            try:
                with transaction.atomic():
                    execution = enqueueing.prepare(job, Cause.MANUAL, now, **fields)
            except IntegrityError:
                execution = self._run_before(job, idempotency_key, own)
            else:
                self._audit("job.run", job.name, execution=execution.pk, params=sorted(own or ()))
                self._log_unset_secrets(job.name, [own])
        return self._views([execution])[0]

    def _dead_letters(self, job: str | None, status: str | Sequence[str]) -> QuerySet[Execution]:
        rows = self._executions_of(job) if job else self._executions()
        return with_status(rows.filter(dead_letter=True), [status] if isinstance(status, str) else status)

    def _all_of(self, execution_ids: Sequence[int]) -> list[Execution]:
        return [self._execution(key, lock=True) for key in sorted(set(execution_ids))]

    def _replay(self, execution_id: int, now: datetime) -> Execution:
        attempt = replay(self._execution(execution_id), now, self.actor.name[:200])
        self._audit("execution.replayed", attempt.job_name, execution=attempt.previous_id, attempt=attempt.pk)
        return attempt
