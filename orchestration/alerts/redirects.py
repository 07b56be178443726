"""Keeps a redirect from dropping an alert's body.

apprise sends with requests, which follows a 301 or a 302 with an empty GET and reports that one's status.
apprise can only switch all redirects off, also the 307 and 308 that keep the body. So this wraps the method
with which requests prepares each hop. Outside `refusing_to_drop_the_body`, the wrapper changes nothing.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from http import HTTPStatus
from urllib.parse import urlsplit

from health.phrases import phrase

# A 303 is not among them: with it, the server says that it has taken the message.
_DROPPING = (HTTPStatus.MOVED_PERMANENTLY, HTTPStatus.FOUND)

_refusals: ContextVar[list[str] | None] = ContextVar("refused_redirects", default=None)


@contextmanager
def refusing_to_drop_the_body() -> Iterator[list[str]]:
    """Gives a list that gets a sentence for each redirect that was not followed."""
    _wrap_requests()
    refusals: list[str] = []
    token = _refusals.set(refusals)
    try:
        yield refusals
    finally:
        _refusals.reset(token)


@cache
def _wrap_requests() -> None:
    import requests  # Slow, so not before the first message.

    original = requests.Session.rebuild_method

    def rebuild_method(
        self: requests.Session, prepared_request: requests.PreparedRequest, response: requests.Response
    ) -> None:
        refusals, sent = _refusals.get(), response.request
        has_more_than_a_url = sent.body or sent.method not in ("GET", "HEAD")
        if refusals is not None and response.status_code in _DROPPING and has_more_than_a_url:
            # Without the query, which may hold a token that we do not know.
            location = urlsplit(response.headers["Location"])._replace(query="", fragment="").geturl()
            refusals.append(
                phrase(
                    "The server answered {status_code} with the Location {location}, and following that "
                    "would drop the message. Give the new address as the destination.",
                    status_code=response.status_code,
                    location=location,
                )
            )
            raise requests.TooManyRedirects(response=response)
        original(self, prepared_request, response)

    requests.Session.rebuild_method = rebuild_method  # type: ignore[method-assign, assignment]
