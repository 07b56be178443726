"""Time zones by name."""

from functools import cache, lru_cache
from importlib.resources import files
from zoneinfo import ZoneInfo

from triggers.schedules.spelling import plain, unknown_name


@lru_cache(maxsize=1024)
def zone(name: str) -> ZoneInfo:
    """The IANA zone of that name, in any letter case. Its `key` is the proper spelling."""
    names = _names()
    if key := names.get(plain(name)):
        return ZoneInfo(key)
    cities = {spelling.rpartition("/")[2]: key for spelling, key in reversed(names.items())}
    noun = ("time zone", "um fuso horário conhecido")
    raise unknown_name("timezone", name, cities | names, noun, "America/Sao_Paulo, UTC")


def known_zones() -> list[str]:
    return sorted(_names().values())


@cache
def _names() -> dict[str, str]:
    # The package's list, not the host's: that one has entries such as "localtime", which differ by server.
    keys = files("tzdata").joinpath("zones").read_text(encoding="utf-8").split()
    return {plain(key): key for key in keys if key != "Factory"}
