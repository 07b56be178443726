"""Reads a network URL without ever quoting it: in a malformed one, any part may be the password."""

from urllib.parse import SplitResult, urlsplit

MALFORMED = (
    "the URL is malformed; write scheme://user:password@host:port/, with a number as the port "
    "and with / ? # [ ] in the password percent-encoded"
)


def split_address(url: str) -> SplitResult:
    try:
        parts = urlsplit(url)
        usable = parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise ValueError(MALFORMED)
    if not parts.hostname:
        raise ValueError("the URL names no host")
    return parts


def refuse_split_password(parts: SplitResult) -> None:
    """A bare / or # ends the host part early, and the rest of the password would show in errors."""
    if "@" in parts.path + parts.fragment:
        raise ValueError(MALFORMED)
