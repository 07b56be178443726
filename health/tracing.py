"""The tracer that the engine sees. It does nothing until `health.telemetry` replaces it."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

Attributes = Mapping[str, str | bool | int | float]


class Span(Protocol):
    @property
    def traceparent(self) -> str:
        """The W3C header that continues the trace from this span; empty when tracing is off."""

    def fail(self, message: str) -> None:
        """Mark the span as failed. An exception that leaves the block does so too."""


class OpenSpan(Protocol):
    """A span that belongs to no thread and no block."""

    @property
    def traceparent(self) -> str: ...

    def end(self, failure: str | None) -> None: ...


class Tracer(Protocol):
    def open_span(self, name: str, *, parent: str, attributes: Attributes) -> OpenSpan: ...

    def span(
        self, name: str, *, parent: str = "", attributes: Attributes | None = None
    ) -> AbstractContextManager[Span]: ...


class _NoSpan:
    traceparent = ""

    def fail(self, message: str) -> None:
        pass

    def end(self, failure: str | None) -> None:
        pass


_NO_SPAN: AbstractContextManager[Span] = nullcontext(_NoSpan())
_tracer: Tracer | None = None


def span(
    name: str, *, parent: str = "", attributes: Attributes | None = None
) -> AbstractContextManager[Span]:
    """Open a span under the traceparent `parent`, or else under the span that is open in this thread."""
    if _tracer is None:
        return _NO_SPAN
    return _tracer.span(name, parent=parent, attributes=attributes)


def open_span(name: str, *, parent: str, attributes: Attributes) -> OpenSpan:
    return _tracer.open_span(name, parent=parent, attributes=attributes) if _tracer else _NoSpan()


def use_tracer(tracer: Tracer | None) -> None:
    """Send every later `span` to `tracer`; None turns tracing off."""
    global _tracer
    _tracer = tracer
