"""The pages and API calls of one web process share a few database connections."""

from collections.abc import Iterable, Iterator
from typing import Any
from wsgiref.types import InputStream, StartResponse, WSGIApplication, WSGIEnvironment

from django.core.signals import request_finished
from django.db import connection
from django.http import StreamingHttpResponse

from orchestration.runtime.connection_pool import ConnectionPool, give_back

# SQLite's cost a server nothing, and its writers hold theirs while they wait for one another.
POOL_SIZES = {"postgresql": 3, "sqlite": 8}
# A request that has waited this long for a connection is answered with 503.
WAIT_TIMEOUT = 15.0


def with_pooled_connections(application: WSGIApplication) -> WSGIApplication:
    """No request holds a connection while it waits for its client to send or to read."""
    pool = ConnectionPool(POOL_SIZES[connection.vendor], WAIT_TIMEOUT)
    request_finished.connect(_on_request_finished)

    def pooled(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        pool.join()
        environ["wsgi.input"] = _RequestBody(environ["wsgi.input"])
        try:
            response = application(environ, start_response)
        finally:
            give_back()
        if isinstance(response, StreamingHttpResponse):
            response.streaming_content = _giving_back_between(iter(response))
        return response

    return pooled


def _on_request_finished(**_: Any) -> None:
    """The end of a stream, or a project's own receiver of this signal, may have borrowed again."""
    give_back()


def _giving_back_between(chunks: Iterator[bytes]) -> Iterator[bytes]:
    for chunk in chunks:
        give_back()
        yield chunk


class _RequestBody:
    def __init__(self, stream: InputStream) -> None:
        self._stream = stream

    def read(self, size: int = -1) -> bytes:
        give_back()
        return self._stream.read(size)

    def readline(self, size: int = -1) -> bytes:
        give_back()
        return self._stream.readline(size)
