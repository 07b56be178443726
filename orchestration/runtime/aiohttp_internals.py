"""What HTTP jobs need of aiohttp's private names."""

import asyncio
import ssl
from functools import partial
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler


class HeadFirstConnector(aiohttp.TCPConnector):
    """Its requests get an answer's status and headers, whatever bytes follow them.

    aiohttp parses all that arrives together, and a fault anywhere in it loses the status too. A server
    causes that with a body that is longer than its Content-Length, or with any body in a 204.
    """

    def __init__(self, context: ssl.SSLContext | bool) -> None:
        super().__init__(ssl=context)
        self._factory: Any = partial(_HeadFirstHandler, loop=asyncio.get_running_loop())


class _HeadFirstHandler(ResponseHandler):
    _awaits_head = False

    def set_response_params(self, **params: Any) -> None:
        """Called for each request on this connection."""
        self._awaits_head = True
        super().set_response_params(**params)

    def feed_data(self, data: Any, size: int = 0) -> None:
        message, _ = data
        self._awaits_head = message.code < 200  # After a 100 or a 103, the real answer is still to come.
        super().feed_data(data, size)

    def set_exception(self, exc: BaseException, *cause: Any, **named: Any) -> None:
        """After a faulty chunk, aiohttp hangs up and leaves the body's reader waiting for ever."""
        if self._payload is not None and not self._payload.is_eof() and not self._payload.exception():
            self._payload.set_exception(exc)
        super().set_exception(exc, *cause, **named)

    def data_received(self, data: bytes) -> None:
        start = 0
        while self._awaits_head and not self.exception() and (end := data.find(b"\n", start) + 1):
            super().data_received(data[start:end])
            start = end
        # With no data at all, aiohttp is telling itself to go on with what it has.
        if not data or (start < len(data) and not self.exception()):
            super().data_received(data[start:])
