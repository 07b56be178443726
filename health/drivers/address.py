"""Reads a URL without ever quoting it: in a malformed one, any part may be the password."""

from urllib.parse import SplitResult, urlsplit

from health.phrases import phrase

MALFORMED = phrase(
    "the URL is malformed; write scheme://user:password@host:port/, with a number as the port and with "
    "/ ? # [ ] in the password percent-encoded"
)


def split_url(url: str) -> SplitResult:
    try:
        return urlsplit(url)
    except ValueError:
        raise ValueError(MALFORMED) from None


def split_address(url: str) -> SplitResult:
    """Split a URL that must name one host, with or without a port."""
    parts = split_url(url)
    try:
        usable = parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise ValueError(MALFORMED)
    if not parts.hostname:
        raise ValueError(phrase("the URL names no host"))
    return parts


def refuse_split_password(parts: SplitResult) -> None:
    """A bare / or # ends the host part early, and the rest of the password would show in errors."""
    if "@" in parts.path + parts.fragment:
        raise ValueError(MALFORMED)
