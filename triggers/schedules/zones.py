"""Time zones, by name or by their offset from UTC."""

import re
from functools import cache, lru_cache
from importlib.resources import files
from zoneinfo import ZoneInfo

from health.phrases import phrase
from triggers.schedules.errors import ScheduleError
from triggers.schedules.spelling import plain
from triggers.schedules.zone_suggestions import unknown_zone

_OFFSET = re.compile(
    r"(?:utc|gmt|ut)? ?(?P<sign>[-+\u2010-\u2014\u2212]) ?"
    r"(?P<hours>[0-9]{1,2})(?:[:h]?(?P<minutes>[0-9]{2})|h)?"
)
_ETC = re.compile(r"Etc/GMT([-+][1-9][0-9]?)")
# Etc/ has whole hours only. These places keep one offset all year.
_PART_HOURS = {
    "-9:30": "Pacific/Marquesas", "+3:30": "Asia/Tehran", "+4:30": "Asia/Kabul", "+5:30": "Asia/Kolkata",
    "+5:45": "Asia/Kathmandu", "+6:30": "Asia/Yangon", "+8:45": "Australia/Eucla",
    "+9:30": "Australia/Darwin",
}  # fmt: skip


@lru_cache(maxsize=1024)
def zone(name: str) -> ZoneInfo:
    """The IANA zone of that name, in any letter case, or at that offset. Its `key` is the IANA name.

    GMT-3 is three hours behind UTC, as people mean it. In a TZ variable it is ahead: use `named_zone` there.
    """
    if plain(name) not in _names() and (offset := _OFFSET.fullmatch(plain(name))):
        sign = "+" if offset["sign"] == "+" else "-"
        return ZoneInfo(_at_offset(name.strip(), sign, int(offset["hours"]), offset["minutes"] or "00"))
    return named_zone(name)


def named_zone(name: str) -> ZoneInfo:
    """As `zone`, but an offset is refused."""
    if key := _names().get(plain(name)):
        return ZoneInfo(key)
    raise unknown_zone(name, _names())


def is_offset(typed: str) -> bool:
    return plain(typed) not in _names() and bool(_OFFSET.fullmatch(plain(typed)))


def etc_offset(key: str) -> str | None:
    """UTC-03:00 for Etc/GMT+3: the signs under Etc/ are the opposite of everyone else's."""
    return f"UTC{-int(found[1]):+03d}:00" if (found := _ETC.fullmatch(key)) else None


def zone_label(key: str) -> str:
    """The name to show, with the offset where the name alone would mislead."""
    return f"{key} = {offset}" if (offset := etc_offset(key)) else key


def known_zones() -> list[str]:
    return sorted(_names().values())


def _at_offset(typed: str, sign: str, hours: int, minutes: str) -> str:
    if minutes == "00" and hours <= (14 if sign == "+" else 12):
        return f"Etc/GMT{'-' if sign == '+' else '+'}{hours}" if hours else "UTC"
    if key := _PART_HOURS.get(f"{sign}{hours}:{minutes}"):
        return key
    raise ScheduleError(
        "timezone",
        phrase("No time zone stays at {typed} all year. Write the name of the place's zone.", typed=typed),
    )


@cache
def _names() -> dict[str, str]:
    # The package's list, not the host's: that one has entries such as "localtime", which differ by server.
    keys = files("tzdata").joinpath("zones").read_text(encoding="utf-8").split()
    return {plain(key): key for key in keys if key != "Factory"}
