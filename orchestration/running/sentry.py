"""Tells a project's Sentry what a Python job raised. Nothing here acts unless the project has imported it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import TracebackType
from typing import Any

from health.redaction import redact_shortened
from orchestration.running.run import Run

# The options that see each kind of message last, once it is plain data. Not every SDK has them all.
_LAST_LOOKS = (
    *("before_send", "before_send_transaction", "before_send_span"),
    *("before_send_log", "before_send_metric"),
)
# Sentry drops a message in which one of these is malformed, as it would be if a short secret matched it.
_NEVER_MASKED = ("event_id", "trace_id", "span_id", "parent_span_id", "timestamp", "start_timestamp")
_NO_SENTRY = nullcontext()


def watching(run: Run) -> AbstractContextManager[None]:
    """Whatever is sent meanwhile names the run, and has no breadcrumb of an earlier one."""
    sdk = _active_sdk()
    return _isolated(sdk, run) if sdk else _NO_SENTRY


def report(run: Run, error: Exception, trace: TracebackType | None) -> None:
    if sdk := _active_sdk():
        with sdk.new_scope() as scope:
            _label(scope, run)  # The job itself may have started the SDK.
            # As the SDK's own integrations do: `capture_exception` would show it as handled.
            mechanism = {"type": "agenda", "handled": False}
            event, hint = sdk.utils.event_from_exception((type(error), error, trace), mechanism=mechanism)
            sdk.capture_event(event, hint=hint)


def _active_sdk() -> Any:
    sdk = sys.modules.get("sentry_sdk")
    if sdk is None or not hasattr(sdk, "get_client") or not sdk.get_client().is_active():
        return None
    options = sdk.get_client().options
    for name in _LAST_LOOKS:
        if name in options and not isinstance(options[name], _Masking):
            options[name] = _Masking(options[name] or (options.get("_experiments") or {}).get(name))
    return sdk


@contextmanager
def _isolated(sdk: Any, run: Run) -> Iterator[None]:
    with sdk.isolation_scope() as scope:
        scope.clear_breadcrumbs()
        scope.set_new_propagation_context()
        _label(scope, run)
        yield


def _label(scope: Any, run: Run) -> None:
    scope.set_transaction_name(run.job_name, source="task")
    for name, value in run.span_attributes.items():
        scope.set_tag(name, str(value))


class _Masking:
    """Takes the place of the project's own callback, and masks what that lets through."""

    def __init__(self, theirs: Callable[[Any, Any], Any] | None) -> None:
        self._theirs = theirs

    def __call__(self, message: Any, hint: Any) -> Any:
        return _masked(self._theirs(message, hint) if self._theirs else message)


def _masked(value: Any) -> Any:
    if isinstance(value, dict):
        return {_masked(key): item if key in _NEVER_MASKED else _masked(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_masked, value))
    return redact_shortened(value) if isinstance(value, str) else value
