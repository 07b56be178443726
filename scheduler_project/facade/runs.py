"""Starting and stopping executions by hand."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import Exists, OuterRef, QuerySet

from executors import features
from executors.errors import Refused, phrase, suggestion
from executors.models import Role
from orchestration import transitions
from orchestration.completion import steps
from orchestration.models import Execution
from orchestration.scheduling import enqueueing
from orchestration.scheduling.replay import replay
from orchestration.states import Cause, Outcome, Reason, Status, StatusName
from scheduler_project.facade.core import View
from scheduler_project.facade.execution_views import ExecutionView
from scheduler_project.facade.history import History, with_status
from triggers import catalog, references
from triggers.models import Job, Kind
from triggers.specs import checked_data, checked_params
from triggers.specs.text import is_storable

LONGEST_KEY = 200
_REPLAYED_TOGETHER = 50
_HAS_ITS_JOB = Exists(Job.objects.filter(pk=OuterRef("job_id")))
# So that one request of the API or the screens stays short.
MOST_REPLAYED_BY_A_REQUEST = 500


class Replayed(View):
    """`passed_over` cannot run again, as when the job was deleted. `remaining` were beyond the limit."""

    replayed: int
    passed_over: int
    remaining: int


class Runs(History):
    def run(
        self,
        job: str,
        params: Mapping[str, Any] | None = None,
        *,
        data: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
    ) -> ExecutionView:
        """Run it now, through its gates, even if it is paused. `params` are laid over the job's own.

        In `params`, `{"secret": NAME}` hands over that secret. `data` are parameters too, but reach the job
        just as they are: use it for whatever comes from your users.

        A key that the job has been run with before gives that execution again, and starts nothing.
        """
        key = (idempotency_key or "").strip()
        if len(key) > LONGEST_KEY or not is_storable(key):
            raise Refused(phrase("An idempotency key is text of up to {most} characters.", most=LONGEST_KEY))
        with self._changing(Role.OPERATOR) as now:
            found = catalog.find_job(self._company, job)
            own = self._other_params(found, params or {}, data or {})
            try:
                with transaction.atomic():
                    fields: dict[str, Any] = {
                        "params": own,
                        "caused_by": self.actor.name[:200],
                        "idempotency_key": key,
                    }
                    execution = enqueueing.prepare(found, Cause.MANUAL, now, **fields)
            except IntegrityError:
                execution = Execution.objects.exclude(idempotency_key="").get(job=found, idempotency_key=key)
                if execution.params != own:
                    raise Refused(
                        phrase("That idempotency key was used with other parameters. Use a new one.")
                    ) from None
            else:
                self._audit("job.run", found.name, execution=execution.pk, params=sorted(own or ()))
        return self._views([execution])[0]

    def stop(self, execution_id: int) -> ExecutionView:
        """A running execution is interrupted by its executor within a moment. A waiting one is skipped.

        Stopping a run of steps ends all of them. A step that is stopped by itself fails its run.
        """
        with self._changing(Role.OPERATOR):
            row, by = self._execution(execution_id, lock=True), {"by": self.actor.name[:200]}
            if row.status == Status.PREPARING:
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

    def _dead_letters(self, job: str | None, status: str | Sequence[str]) -> QuerySet[Execution]:
        rows = self._executions_of(job) if job else self._executions()
        return with_status(rows.filter(dead_letter=True), [status] if isinstance(status, str) else status)

    def _all_of(self, execution_ids: Sequence[int]) -> list[Execution]:
        return [self._execution(key, lock=True) for key in sorted(set(execution_ids))]

    def _replay(self, execution_id: int, now: datetime) -> Execution:
        attempt = replay(self._execution(execution_id, lock=True), now, self.actor.name[:200])
        self._audit("execution.replayed", attempt.job_name, execution=attempt.previous_id, attempt=attempt.pk)
        return attempt

    def _other_params(
        self, job: Job, params: Mapping[str, Any], data: Mapping[str, Any]
    ) -> dict[str, Any] | None:
        own, literal = checked_params(dict(params)), checked_data(dict(data))
        if twice := own.keys() & literal.keys():
            raise Refused(phrase("{key!r} is in both `params` and `data`. Keep one.", key=min(twice)[:60]))
        own |= literal
        changed = {
            key: value for key, value in own.items() if key not in job.params or job.params[key] != value
        }
        if changed and job.kind in (Kind.COMMAND, Kind.HTTP):
            raise Refused(
                phrase(
                    "{name} is a {kind} job, and only python and task jobs take parameters.",
                    name=job.name,
                    kind=job.kind,
                )
            )
        if job.kind == Kind.STEPS:
            self._check_params_of_steps(job, changed)
        if changed and job.kind == Kind.TASK:
            self._require_server_access(phrase("Changing a Celery task's parameters"))
        # Or an operator could have a handler that prints its arguments fetch any secret of the company.
        if references.secret_names(changed):
            self._require(Role.ADMIN)
        if references.needs_feature_level_1(own):
            features.require(1, phrase("Data that has the shape of a secret's reference"))
        return own or None

    def _check_params_of_steps(self, job: Job, changed: Mapping[str, Any]) -> None:
        """Whoever defined the steps chose what takes a parameter, so changing one needs no further right."""
        for name in changed.keys() - job.params.keys():
            advice = suggestion(name[:60], job.params)
            raise Refused(
                phrase(
                    "{job} has no parameter {name!r}.{advice}", job=job.name, name=name[:60], advice=advice
                )
            )
        if references.secret_names(changed) and catalog.spec_of(job).reaches_server:
            self._require_server_access(phrase("Handing a secret to these steps"))
