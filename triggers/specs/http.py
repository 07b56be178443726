"""The request that an HTTP job makes."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from executors.errors import phrase
from triggers.specs.payloads import Headers, Json
from triggers.specs.spec import Spec
from triggers.specs.text import Text

LONGEST_URL = 8000


def _url(typed: str) -> str:
    url = typed.strip()
    if len(url) > LONGEST_URL:
        raise ValueError(f"The URL has {len(url):,} characters; the limit is {LONGEST_URL:,}.")
    if " " in url or not url.isprintable():
        raise ValueError(phrase("A URL holds no spaces or control characters. Write a space as %20."))
    try:
        parts = urlsplit(url)
        whole = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        whole = False
    # The URL is not quoted back, since it may hold a password.
    if not whole:
        raise ValueError(phrase("Expected a whole http or https URL, such as https://example.com:8443/path."))
    return url


def _method(typed: str) -> str:
    if not re.fullmatch("[A-Z]{3,20}", method := typed.strip().upper()):
        raise ValueError(phrase("{typed!r} is not an HTTP method, such as GET or POST.", typed=typed[:60]))
    return method


class HttpSpec(Spec):
    """A `body` that is text is sent as it is, and any other as JSON."""

    example = "{url: https://example.com/path, method: POST}"
    hints = {"json": "Did you mean 'body'?", "data": "Did you mean 'body'?"}

    url: Annotated[Text, AfterValidator(_url)]
    method: Annotated[Text, AfterValidator(_method)] | None = None
    headers: Headers = Field(default_factory=dict)
    body: Json = None

    @classmethod
    def _spelled_out(cls, data: object) -> object:
        return {"url": data} if isinstance(data, str) else data


def usual_method(body: object) -> str:
    return "GET" if body is None else "POST"
