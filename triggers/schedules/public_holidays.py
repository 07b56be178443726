"""Holidays of countries and markets. `holidays` is slow to import, so it is loaded on first use."""

from collections.abc import Iterable, Mapping
from datetime import date
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from health.phrases import phrase
from triggers.schedules.errors import ScheduleError
from triggers.schedules.spelling import plain, unknown_name

if TYPE_CHECKING:
    from holidays import HolidayBase

_OPTIONAL = "optional"
# Fixed, so that a name which was accepted once does not become unknown as the years pass.
_YEARS_SEARCHED = range(2020, 2036)


def country_code(typed: str) -> str:
    return _code("country", typed, _registered(markets=False), phrase("country"), "BR, US")


def market_code(typed: str) -> str:
    return _code("market", typed, _registered(markets=True), phrase("market"), "BVMF, XNYS")


def subdivision_code(country: str, typed: str) -> str:
    if not country:
        raise ScheduleError(
            "country",
            phrase("A subdivision needs its country, such as BR."),
        )
    source = _source(country)
    if not source.subdivisions:
        raise ScheduleError(
            "subdivision",
            phrase(
                "{country} has no regional holidays on record. Leave the subdivision out.", country=country
            ),
        )
    known = {plain(alias): code for alias, code in source.subdivisions_aliases.items()}
    for code in source.subdivisions:
        known[plain(code)] = known[plain(f"{country}-{code}")] = code
    noun = phrase("subdivision of {country}", country=country)
    return _code("subdivision", typed, known, noun, ", ".join(source.subdivisions[:30]))


@lru_cache(maxsize=1024)
def holidays_of(
    year: int, code: str, subdivision: str = "", optional: bool | frozenset[str] = False
) -> Mapping[date, str]:
    """A country's or market's holidays in one year, named in its own language.

    `optional` adds all of its optional holidays, or those with these names.
    """
    categories = {_source(code).default_category}
    if optional is True and has_optional_holidays(code):
        categories.add(_OPTIONAL)
    found = dict(_listed(code, subdivision, [year], categories))
    if isinstance(optional, frozenset):
        others = _listed(code, subdivision, [year], {_OPTIONAL})
        for day in others:
            for name in others.get_list(day):
                # A day off in place of one that falls on a weekend is "Boxing Day (observed)".
                if name in optional or name.rpartition(" (")[0] in optional:
                    found.setdefault(day, name)
    return found


def has_optional_holidays(country: str) -> bool:
    return _OPTIONAL in _source(country).supported_categories


def optional_holiday(country: str, subdivision: str, typed: str) -> str:
    """Its name in the country's own language. It may be typed in any that the `holidays` package has."""
    if not country:
        raise ScheduleError(
            "country",
            phrase("An optional holiday needs its country, such as BR."),
        )
    source, known = _source(country), {}
    if has_optional_holidays(country):
        known = _optional_names(country, subdivision, source.default_language)
        for language in (source.default_language, *source.supported_languages):
            if name := _optional_names(country, subdivision, language).get(plain(typed)):
                return name
    place, typed = f"{country}-{subdivision}" if subdivision else country, typed.strip()[:60]
    names = ", ".join(sorted(known.values())[:30]) or phrase("none on record")
    raise ScheduleError(
        "optional",
        phrase(
            "{typed!r} is not an optional holiday of {place}, which has {names}. Write true for all, or put "
            "other dates in `closed`.",
            typed=typed,
            place=place,
            names=names,
        ),
    )


@lru_cache(maxsize=256)
def _optional_names(country: str, subdivision: str, language: str | None) -> dict[str, str]:
    """The country's own name of each optional holiday, by its plain spelling in that language."""
    own = _listed(country, subdivision, _YEARS_SEARCHED, {_OPTIONAL})
    if language == _source(country).default_language:
        return {plain(name): name for day in own for name in own.get_list(day)}
    translated = _listed(country, subdivision, _YEARS_SEARCHED, {_OPTIONAL}, language)
    # The names of one day are in alphabetical order, which differs by language.
    return {plain(translated[day]): own[day] for day in own if len(own.get_list(day)) == 1}


def _listed(
    code: str, subdivision: str, years: Iterable[int], categories: set[str], language: str | None = None
) -> "HolidayBase":
    source = _source(code)
    return type(source)(
        years=years,
        expand=False,
        subdiv=subdivision or None,
        categories=categories,
        language=language or source.default_language,
    )


def _code(field: str, typed: str, known: Mapping[str, str], noun: str, examples: str) -> str:
    if code := known.get(plain(typed)):
        return code
    raise unknown_name(field, typed, known, noun, examples)


@cache
def _registered(*, markets: bool) -> dict[str, str]:
    from holidays.registry import COUNTRIES, FINANCIAL

    known: dict[str, str] = {}
    for name, (_, code, *aliases) in (FINANCIAL if markets else COUNTRIES).items():
        known |= {plain(spelling): code for spelling in (name, code, *aliases)}
    return known


@cache
def _source(code: str) -> "HolidayBase":
    import holidays

    is_market = code in _registered(markets=True).values()
    return holidays.financial_holidays(code) if is_market else holidays.country_holidays(code)
