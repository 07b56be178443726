"""Takes secrets out of text that is about to be logged, shown or exported. In doubt, it hides too much."""

import json
import re
from collections.abc import Iterator
from urllib.parse import quote, quote_plus, unquote

MASK = "***"

# A shorter secret is hidden only where it stands alone: "a" would otherwise blank half of every message.
_SHORTEST_INSIDE_A_WORD = 4
# A shorter line of a secret, such as a JSON file's `},`, gives nothing away by itself.
_SHORTEST_LINE = 8

_SECRET_NAME = r"(?:password|passwd|passphrase|pwd|secret|token|signature|(?:api|access|secret)[_-]?key)"
# `|(?!)` never matches. Without it, Python before 3.11.5 may end a possessive repeat in the wrong place.
_QUOTED = r"""'(?:\\.|[^'\\]|(?!))*+'|"(?:\\.|[^"\\]|(?!))*+\""""
_NAMED_SECRETS = re.compile(
    rf"""
      [?&](?:[\w.-]{{0,64}}?{_SECRET_NAME}|key|sig|pass)=({_QUOTED}|[^\s&]+)  # ?password=...&
    | {_SECRET_NAME}[ ]?=[ ]?({_QUOTED}|\S+)                                  # password=... in a DSN
    | {_SECRET_NAME}["']:[ ]?({_QUOTED})                                      # "password": "..."
    | authorization["']?:[ ]?["']?(?:bearer|basic|token)[ ]([^\s"']+)
    """,
    re.IGNORECASE | re.VERBOSE,
)
_URL_PASSWORD = re.compile(r"[\w+]+://[^:/@]*:(.+)@")
_AFTER_SCHEME = re.compile(r"://(\S+)")

_secrets: set[str] = set()


def keep_secret(value: str) -> None:
    """Hide `value` from now on, in each of its spellings."""
    if value := value.strip():
        _secrets.update(spellings_of(value))


def spellings_of(secret: str) -> set[str]:
    """As it is, and as a URL, JSON, a shell's quotes or `repr` would have it. Of several lines, each too."""
    lines = {line for line in map(str.strip, secret.splitlines()) if len(line) >= _SHORTEST_LINE}
    found = set()
    for text in {secret, secret.replace("'", "'\"'\"'"), *lines}:
        encoded = text.encode(errors="backslashreplace")
        found |= {text, quote(encoded, safe=""), quote_plus(encoded)}
        found |= {json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}
        # `repr` escapes an apostrophe only in text that also has a double quote, here or further on.
        found |= {repr(text)[1:-1], repr(text + '"')[1:-2], repr(encoded)[2:-1], repr(encoded + b'"')[2:-2]}
    return found


def sensitive_parts(value: str) -> set[str]:
    """The value and, if it is a URL, its password, which a client's error may show on its own."""
    found = _URL_PASSWORD.match(value)
    return {value, found[1], unquote(found[1])} if found else {value}


def redact(text: str) -> str:
    """Return `text` without credentials in URLs, `password=` values and the like, or any kept secret."""
    # Most of a log line is single words, and every pattern needs one of these two signs.
    if ":" not in text and "=" not in text and not any(map(text.__contains__, _secrets.copy())):
        return text
    # Every rule reads the original text, so that one mask cannot stop another rule from matching.
    return _masked(text, [*_url_credentials(text), *_named_secrets(text), *_kept_secrets(text)])


def without_credentials(text: str) -> str:
    """As `redact`, for text that its reader chose: a mask over a kept secret would confirm a guess."""
    return _masked(text, [*_url_credentials(text), *_named_secrets(text)])


def is_secret_name(name: str) -> bool:
    """Whether a variable, header or parameter of that name is likely to hold a credential."""
    return bool(re.search(rf"{_SECRET_NAME}|authorization|cookie|senha|(?:^|[_-])pass$", name, re.IGNORECASE))


def _masked(text: str, spans: list[tuple[int, int]]) -> str:
    pieces: list[str] = []
    shown_from = 0
    for start, end in sorted(spans):
        if start > shown_from or not pieces:
            pieces += [text[shown_from:start], MASK]
        shown_from = max(shown_from, end)
    return "".join(pieces) + text[shown_from:]


def redact_shortened(text: str) -> str:
    """As `redact`, for text that someone may have cut in the middle of a secret, and ended with `...`."""
    if not text.endswith("..."):
        return redact(text)
    kept = text.removesuffix("...")
    cut_secrets = [
        found.start()
        for secret in _secrets.copy()
        for found in re.finditer(f"(?={re.escape(secret[:_SHORTEST_INSIDE_A_WORD])})", kept)
        if secret.startswith(kept[found.start() :])
    ]
    return redact(kept[: min(cut_secrets)] + MASK if cut_secrets else text)


def _url_credentials(text: str) -> Iterator[tuple[int, int]]:
    for match in _AFTER_SCHEME.finditer(text):
        # Up to the last @, because people type passwords with a bare @ or / in them.
        credentials = match[1].rpartition("@")[0]
        if credentials and (":" in credentials or "/" not in credentials):
            yield match.start(1), match.start(1) + len(credentials)


def _named_secrets(text: str) -> Iterator[tuple[int, int]]:
    for match in _NAMED_SECRETS.finditer(text):
        yield match.span(match.lastindex or 0)


def _kept_secrets(text: str) -> Iterator[tuple[int, int]]:
    for secret in _secrets.copy():  # Another thread may add one meanwhile.
        start = text.find(secret)
        while start >= 0:
            end = start + len(secret)
            inside_a_word = text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()
            if len(secret) >= _SHORTEST_INSIDE_A_WORD or not inside_a_word:
                yield start, end
            start = text.find(secret, start + 1)
