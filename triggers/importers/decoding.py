"""From a file's bytes to its text."""

from executors.errors import Refused, phrase

LARGEST_FILE = 5_000_000

_OTHER_ENCODING = phrase("Name its encoding with --encoding, such as cp1252 (Windows) or utf-16.")


def check_size(data: bytes) -> None:
    if len(data) > LARGEST_FILE:
        raise Refused(
            phrase(
                "The file is over {most} MB. Split it, and import each part.", most=LARGEST_FILE // 1_000_000
            )
        )


def decoded(data: bytes, encoding: str | None) -> str:
    encoding = encoding or "UTF-8"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Refused(
            phrase(
                "The file is not {encoding} text (line {line}). {other_encoding}",
                encoding=encoding,
                line=line,
                other_encoding=_OTHER_ENCODING,
            )
        ) from None
    except (LookupError, ValueError):
        raise Refused(
            phrase(
                "--encoding: {encoding!r} is not an encoding. Try cp1252 or utf-16.", encoding=encoding[:40]
            )
        ) from None
    if "\0" in text:
        raise Refused(
            phrase(
                "The file is not {encoding} text: it holds NUL. {other_encoding}",
                encoding=encoding,
                other_encoding=_OTHER_ENCODING,
            )
        )
    return text.removeprefix("\ufeff")
