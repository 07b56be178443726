"""What a library says of a connection that failed, with the usual causes named in the reader's language."""

import socket
import ssl
from collections.abc import Iterator

from health.phrases import phrase_in

_DEEPEST_CAUSE = 10


def described(error: BaseException) -> str:
    """In English it is the error's own name and text, to which a translation adds the cause."""
    text = f"{type(error).__name__}: {error}"
    for cause in _causes(error):
        match cause:
            case ConnectionRefusedError():
                return phrase_in("the connection was refused", "{error}", error=text)
            case ConnectionError():
                return phrase_in("the connection dropped", "{error}", error=text)
            case socket.gaierror():
                return phrase_in("the host's name was not found", "{error}", error=text)
            case TimeoutError():
                return phrase_in("no answer came in time", "{error}", error=text)
            case ssl.SSLCertVerificationError():
                return phrase_in("the certificate was not accepted", "{error}", error=text)
            case ssl.SSLError():
                return phrase_in("TLS failed", "{error}", error=text)
    return text


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(_DEEPEST_CAUSE):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__
