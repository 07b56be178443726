"""Which zone somebody means by an abbreviation, a city or a misspelt name. A wrong guess costs hours."""

import re
from collections.abc import Mapping
from difflib import get_close_matches

from tzlocal.windows_tz import win_tz

from health.phrases import alternatives, phrase
from triggers.schedules.errors import ScheduleError
from triggers.schedules.spelling import plain

_LONGEST_NAME = 64
# Among six hundred names, a looser match finds Bratislava for Brasília.
_LIKENESS = 0.82
# An abbreviation is not matched by likeness: one letter makes it another zone.
_LONGEST_ABBREVIATION = 4

# What people call each zone. A name under several zones is offered all of them.
_ALSO_CALLED = {
    "America/Sao_Paulo": "brt, brst, bet, br, sp, brasil, brazil, brasilia, rio, rio de janeiro, "
    "belo horizonte, curitiba, porto alegre, florianopolis, goiania, vitoria, campinas",
    "America/Bahia": "salvador",
    "America/Fortaleza": "natal, joao pessoa, teresina, sao luis",
    "America/Maceio": "aracaju",
    "America/Belem": "macapa",
    "America/Araguaina": "palmas",
    "America/Manaus": "amt, amazonas",
    "America/Cuiaba": "mato grosso",
    "America/Campo_Grande": "mato grosso do sul",
    "America/Rio_Branco": "act",
    "America/Noronha": "fnt, fernando de noronha",
    "America/Argentina/Buenos_Aires": "art, argentina",
    "America/Montevideo": "uyt",
    "America/Asuncion": "pyt",
    "America/Santiago": "clt, clst",
    "America/Bogota": "cot",
    "America/Lima": "pet",
    "America/New_York": "et, edt, eastern, nova york, nova iorque, washington, miami",
    "America/Chicago": "ct, cst, cdt, central",
    "America/Denver": "mt, mdt, mountain",
    "America/Los_Angeles": "pt, pst, pdt, pacific, san francisco, seattle",
    "Europe/Lisbon": "pt, west, lisboa",
    "Europe/London": "bst, uk, londres",
    "Europe/Berlin": "cest",
    "Europe/Athens": "eest",
    "Europe/Moscow": "msk",
    "Asia/Kolkata": "ist, india, delhi, new delhi, mumbai",
    "Asia/Jerusalem": "ist",
    "Europe/Dublin": "ist",
    "Asia/Shanghai": "cst, china, beijing",
    "Asia/Singapore": "sgt",
    "Asia/Tokyo": "jst",
    "Asia/Seoul": "kst",
    "Australia/Sydney": "aest, aedt",
    "UTC": "z",
}
# What surrounds the place in "(UTC-03:00) Brasília", "Horário de Brasília" or "Brasilia Standard Time".
_AROUND_THE_PLACE = re.compile(
    r"^\(.*?\) ?| ?\(.*\)$|^(?:hora|horario|fuso|fuso horario)(?: oficial| padrao)? d[eo] "
    r"|(?: standard| daylight| summer)? time$"
)


def unknown_zone(typed: str, known: Mapping[str, str]) -> ScheduleError:
    """The error for a name that is not in `known`, which maps plain spellings to IANA names."""
    typed = typed.strip()[:_LONGEST_NAME]
    advice = phrase("Use a name such as America/Sao_Paulo or UTC.")
    if meant := _meant(plain(typed), known):
        advice = phrase("Did you mean {name}?", name=alternatives(meant))
    return ScheduleError(
        "timezone", phrase("{typed!r} is not a known time zone. {advice}", typed=typed, advice=advice)
    )


def windows_zone(typed: str) -> str | None:
    """The IANA name for one of Windows's, such as E. South America Standard Time."""
    return next((key for name, key in win_tz.items() if plain(name) == plain(typed)), None)


def _meant(typed: str, known: Mapping[str, str]) -> list[str]:
    if key := windows_zone(typed):
        return [key]
    # Names with digits are left out: Etc/GMT-3 looks like GMT-3, and is six hours from it.
    names = {spelling: [key] for spelling, key in known.items() if not re.search("[0-9]", key)}
    places = {spelling.rpartition("/")[2]: keys for spelling, keys in reversed(names.items())}
    called: dict[str, list[str]] = {}
    for key, others in _ALSO_CALLED.items():
        for other in others.split(", "):
            called.setdefault(other, []).append(key)
    places |= called
    place = _AROUND_THE_PLACE.sub("", re.split(r"[/\\]", typed)[-1].strip()).replace("-", " ")
    if place in places:
        return places[place]
    for text, among in ((place, places), (typed, names)):
        if len(place) > _LONGEST_ABBREVIATION and not re.search("[0-9]", place):
            for nearest in get_close_matches(text, among, n=1, cutoff=_LIKENESS if among is places else 0.9):
                return among[nearest]
    return []
