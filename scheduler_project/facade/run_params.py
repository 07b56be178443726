"""The parameters that a caller lays over a job's own, and the rights that this takes."""

import logging
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from executors.errors import Refused, phrase, suggestion
from executors.models import Role
from orchestration.models import Execution
from scheduler_project.facade.core import Core
from triggers import catalog, handlers, references
from triggers.models import Job, Kind
from triggers.parameters import as_json
from triggers.specs import checked_data, checked_params

log = logging.getLogger(__name__)


class RunParams(Core):
    def param_warnings(self, params: Mapping[str, Any] | None) -> list[str]:
        """One for each secret that `params` name and that is not set.

        `run` accepts them, as saving a job does, since a secret is read only when the run starts.
        """
        return self._secret_warnings([checked_params(as_json(params or {}))])

    def _secret_warnings(self, runs: Iterable[Mapping[str, Any] | None]) -> list[str]:
        names = {name for params in runs for name in references.secret_names(params or {})}
        return [
            phrase(
                "The secret {name!r} is not set, so the run will fail unless it is set first. "
                "See `agenda secrets set`.",
                name=name,
            )
            for name in self._unset_secrets(sorted(names))
        ]

    def _log_unset_secrets(self, job_name: str, runs: Iterable[Mapping[str, Any] | None]) -> None:
        """The command line and the screens show `param_warnings` instead."""
        if self.actor.via not in ("cli", "screen"):
            for warning in self._secret_warnings(runs):
                fields = {"job": job_name, "company": self.company, "hint": warning}
                log.warning("run.secret_not_set", extra=fields)

    def _other_params(
        self, job: Job, params: Mapping[str, Any], data: Mapping[str, Any]
    ) -> dict[str, Any] | None:
        own, literal = checked_params(as_json(params)), checked_data(as_json(data))
        if twice := own.keys() & literal.keys():
            raise Refused(phrase("{key!r} is in both `params` and `data`. Keep one.", key=min(twice)[:60]))
        own |= literal
        changed = {
            key: value for key, value in own.items() if key not in job.params or job.params[key] != value
        }
        if changed and job.kind in (Kind.COMMAND, Kind.HTTP):
            raise Refused(
                phrase(
                    "{name} is a {kind} job. Only python, task and steps jobs take parameters.",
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
        if job.kind == Kind.PYTHON and (own or job.for_handler):
            self._check_params_of_a_handler(job, own)
        return own or None

    def _check_params_of_a_handler(self, job: Job, own: Mapping[str, Any]) -> None:
        """If this process has its code. For a saved job, only what could never have run is refused."""
        handler = handlers.if_importable(job.target)
        if handler is None or not handler.serves(self.company):
            return
        if job.for_handler or not handler.parameters.is_decorated:
            handler.parameters.check_names(job.options.get("args", ()), {**job.params, **own})
        known_now = {key: value for key, value in own.items() if not references.reference_in(value)}
        for fault in handler.parameters.convert((), references.written(known_now)).faults:
            if job.for_handler:
                raise Refused(fault)
            if fault not in self._warned_of:
                self._warned_of.add(fault)
                log.warning("run.parameter_passed_as_it_is", extra={"job": job.name, "hint": fault})

    @cached_property
    def _warned_of(self) -> set[str]:
        """Or `run_many` would log a line for each run."""
        return set()

    def _run_before(self, job: Job, idempotency_key: str, params: Mapping[str, Any] | None) -> Execution:
        used = Execution.objects.exclude(idempotency_key="").get(job=job, idempotency_key=idempotency_key)
        if used.params != params:
            raise Refused(
                phrase("That idempotency key was used with other parameters. Use a new one.")
            ) from None
        return used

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
