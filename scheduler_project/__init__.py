"""Agenda's public names. Each is imported when it is first asked for, so `next_fires` needs no settings."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from executors.errors import Forbidden, NotFound, Refused, Stale
    from health.probes import Check, register_probe
    from orchestration.running.context import JobContext
    from scheduler_project import testing
    from scheduler_project.adoption import adopt
    from scheduler_project.attachment import attach
    from scheduler_project.facade import Scheduler
    from triggers.handlers import job
    from triggers.hooks import around_job
    from triggers.schedules import next_fires

__all__ = [
    "Check",
    "Forbidden",
    "JobContext",
    "NotFound",
    "Refused",
    "Scheduler",
    "Stale",
    "adopt",
    "around_job",
    "attach",
    "job",
    "next_fires",
    "register_probe",
    "testing",
]

_HOMES = {
    "Check": "health.probes",
    "Forbidden": "executors.errors",
    "JobContext": "orchestration.running.context",
    "NotFound": "executors.errors",
    "Refused": "executors.errors",
    "Scheduler": "scheduler_project.facade",
    "Stale": "executors.errors",
    "adopt": "scheduler_project.adoption",
    "around_job": "triggers.hooks",
    "attach": "scheduler_project.attachment",
    "job": "triggers.handlers",
    "next_fires": "triggers.schedules",
    "register_probe": "health.probes",
}


def _load(name: str) -> Any:
    if name == "testing":
        return import_module(f"{__name__}.testing")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "Scheduler" and not import_module("django.apps").apps.models_ready:
        import_module("scheduler_project.processes.startup").start_django()
    return getattr(import_module(_HOMES[name]), name)


if not TYPE_CHECKING:  # Or mypy would accept any misspelt name.
    __getattr__ = _load
