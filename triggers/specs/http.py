"""The request that an HTTP job makes."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field

from executors.errors import phrase
from triggers.specs.payloads import Headers, Json
from triggers.specs.spec import Spec
from triggers.specs.text import Text, text
from triggers.specs.values import FLAGS, Whole, keyword, listed

LONGEST_URL = 8000


def _url(typed: str) -> str:
    url = typed.strip()
    if len(url) > LONGEST_URL:
        raise ValueError(
            phrase(
                "The URL has {count:,} characters; the limit is {most:,}.", count=len(url), most=LONGEST_URL
            )
        )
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


def _status(status: int) -> int:
    if not 200 <= status <= 599:
        raise ValueError(
            phrase("{status} is not a final HTTP status. Give one from 200 to 599.", status=status)
        )
    return status


def _statuses(statuses: tuple[int, ...]) -> tuple[int, ...]:
    if not statuses:
        raise ValueError(phrase("No status would end it well. Give one, or leave `success` out for any 2xx."))
    return tuple(sorted(set(statuses)))


def _verify(value: object) -> bool | str:
    typed = text(value).strip()
    if keyword(typed) in FLAGS:
        return FLAGS[keyword(typed)]
    if not re.search("[/.]", typed) or not typed.isprintable():
        raise ValueError(
            phrase("Expected false, or the path of a file of certificates, such as /etc/ssl/erp-ca.pem.")
        )
    return typed


Statuses = Annotated[
    tuple[Annotated[Whole, AfterValidator(_status)], ...], BeforeValidator(listed), AfterValidator(_statuses)
]


class HttpSpec(Spec):
    """A `body` that is text is sent as it is, and any other as JSON.

    `success` has the statuses that end it well, by default any 2xx. `verify` is false, or the path on the
    executor of the certificates to trust in place of the system's.
    """

    example = "{url: https://example.com/path, method: POST}"
    hints = {
        **dict.fromkeys(("json", "data"), phrase("Did you mean 'body'?")),
        **dict.fromkeys(("status", "status_code", "expect"), phrase("Did you mean 'success'?")),
        **dict.fromkeys(("insecure", "cacert", "ca"), phrase("Did you mean 'verify'?")),
    }

    url: Annotated[Text, AfterValidator(_url)]
    method: Annotated[Text, AfterValidator(_method)] | None = None
    headers: Headers = Field(default_factory=dict)
    body: Json = None
    success: Statuses | None = None
    verify: Annotated[bool | str, BeforeValidator(_verify)] = True

    @classmethod
    def _spelled_out(cls, data: object) -> object:
        return {"url": data} if isinstance(data, str) else data


def usual_method(body: object) -> str:
    return "GET" if body is None else "POST"
