"""Lengths of time: as people write them, and as a stable share of a spread."""

import re
from datetime import timedelta
from decimal import Decimal
from hashlib import sha256

from executors.errors import phrase

_MICROSECONDS = {"d": 86_400_000_000, "h": 3_600_000_000, "m": 60_000_000, "s": 1_000_000, "ms": 1000}
_NUMBER = r"(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)"
_PART = re.compile(rf"({_NUMBER})\s*(ms|[dhms])\s*")
# The same for a JSON Schema, whose patterns have no flags.
DURATION_PATTERN = rf"{_NUMBER}|(?:{_NUMBER}\s*(?:[mM][sS]|[dhmsDHMS])\s*)+"
_LONGEST_TEXT = 64
_LONGEST = timedelta(days=36_500)


def parse_duration(value: str | int | float) -> timedelta:
    """Read plain seconds, or amounts with units: "30s", "5m", "2h", "7d", "1h30m", "500ms"."""
    text = f"{value:f}" if isinstance(value, float) else str(value).strip().lower()
    if re.fullmatch(_NUMBER, text[:_LONGEST_TEXT]):
        text += "s"
    if not text or len(text) > _LONGEST_TEXT or _PART.sub("", text):
        raise ValueError(
            phrase(
                "{typed!r} is not a duration. Write seconds, or amounts with units, such as "
                "500ms, 30s, 5m, 1h30m or 7d.",
                typed=str(value)[:_LONGEST_TEXT],
            )
        )
    total = round(sum(Decimal(amount) * _MICROSECONDS[unit] for amount, unit in _PART.findall(text)))
    if total > _LONGEST // timedelta.resolution:
        raise ValueError(
            phrase("{value!r} is too long: a duration is at most {most}d.", value=value, most=_LONGEST.days)
        )
    return timedelta(microseconds=total)


def format_duration(duration: timedelta) -> str:
    """The text, largest unit first, that `parse_duration` reads back as this duration."""
    if duration < timedelta(0):
        return "-" + format_duration(-duration)
    text, rest = "", duration // timedelta.resolution
    for unit in "dhms":
        amount, rest = divmod(rest, _MICROSECONDS[unit])
        if amount:
            text += f"{amount}{unit}"
    if rest:
        text += f"{rest / 1000:g}ms"
    return text or "0s"


def stable_offset(key: str, spread: timedelta) -> timedelta:
    """Whole seconds in [0, spread), the same for a key in every process.

    Changing this formula would move the due times of existing triggers.
    """
    choices = max(1, -(-spread // timedelta(seconds=1)))
    return timedelta(seconds=int.from_bytes(sha256(key.encode()).digest()[:8]) % choices)
