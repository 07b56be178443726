"""A job module that tells a task and a request which execution they are. Agenda tells only a tracer."""

from contextlib import contextmanager
from types import SimpleNamespace

from celery import shared_task
from django.conf import settings

from health import tracing
from tests.cluster.jobs import leave_evidence


class Labeller:
    """A label is the run's execution, job, attempt and executor."""

    current = None

    def open_span(self, name, *, parent, attributes):
        """A request sends its label as the `traceparent` header."""
        return SimpleNamespace(traceparent=" ".join(map(str, _label(attributes))), end=lambda failure: None)

    @contextmanager
    def span(self, name, *, parent="", attributes=None):
        if name == "agenda.run":
            Labeller.current = _label(attributes)
        yield SimpleNamespace(traceparent="", fail=lambda message: None)


def _label(attributes):
    own = (attributes[f"agenda.{key}"] for key in ("execution", "job", "attempt"))
    return *own, settings.AGENDA.executor_name


@shared_task(name="witness-task")
def witness_task(seconds=0, fail_first=0):
    leave_evidence(*Labeller.current, seconds=seconds, fail_first=fail_first)


tracing.use_tracer(Labeller())
