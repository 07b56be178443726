"""From a file's bytes to its text."""

from executors.errors import Refused

LARGEST_FILE = 5_000_000

_OTHER_ENCODING = "Name its encoding with --encoding, such as cp1252 (Windows) or utf-16."


def check_size(data: bytes) -> None:
    if len(data) > LARGEST_FILE:
        raise Refused(f"The file is over {LARGEST_FILE // 1_000_000} MB. Split it, and import each part.")


def decoded(data: bytes, encoding: str | None) -> str:
    encoding = encoding or "UTF-8"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Refused(f"The file is not {encoding} text (line {line}). {_OTHER_ENCODING}") from None
    except (LookupError, ValueError):
        raise Refused(f"--encoding: {encoding[:40]!r} is not an encoding. Try cp1252 or utf-16.") from None
    if "\0" in text:
        raise Refused(f"The file is not {encoding} text: it holds NUL. {_OTHER_ENCODING}")
    return text.removeprefix("\ufeff")
