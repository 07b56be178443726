"""Holidays of countries and markets. `holidays` is slow to import, so it is loaded on first use."""

from collections.abc import Mapping
from datetime import date
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from triggers.schedules.errors import ScheduleError
from triggers.schedules.spelling import plain, unknown_name

if TYPE_CHECKING:
    from holidays import HolidayBase


def country_code(typed: str) -> str:
    return _code("country", typed, _registered(markets=False), ("country", "um país conhecido"), "BR, US")


def market_code(typed: str) -> str:
    return _code("market", typed, _registered(markets=True), ("market", "um mercado conhecido"), "BVMF, XNYS")


def subdivision_code(country: str, typed: str) -> str:
    if not country:
        raise ScheduleError(
            "country",
            "A subdivision needs its country, such as BR.",
            "Um estado precisa do seu país, como BR.",
        )
    source = _source(country)
    if not source.subdivisions:
        raise ScheduleError(
            "subdivision",
            f"{country} has no regional holidays on record. Leave the subdivision out.",
            f"{country} não tem feriados regionais cadastrados. Deixe o estado em branco.",
        )
    known = {plain(alias): code for alias, code in source.subdivisions_aliases.items()}
    for code in source.subdivisions:
        known[plain(code)] = known[plain(f"{country}-{code}")] = code
    noun = (f"subdivision of {country}", f"um estado conhecido de {country}")
    return _code("subdivision", typed, known, noun, ", ".join(source.subdivisions[:30]))


@lru_cache(maxsize=1024)
def holidays_of(year: int, code: str, subdivision: str = "", optional: bool = False) -> Mapping[date, str]:
    """A country's or market's holidays in one year, named in its own language."""
    source = _source(code)
    categories = {source.default_category}
    if optional and "optional" in source.supported_categories:
        categories.add("optional")
    found = type(source)(
        years=year, subdiv=subdivision or None, categories=categories, language=source.default_language
    )
    return dict(found)


def _code(field: str, typed: str, known: Mapping[str, str], noun: tuple[str, str], examples: str) -> str:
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
