"""Business calendars: which days are open, and when nothing may start."""

from dataclasses import dataclass
from datetime import date, datetime

from health.phrases import phrase
from triggers.schedules.clock import in_utc
from triggers.schedules.errors import ScheduleError
from triggers.schedules.public_holidays import (
    country_code,
    has_optional_holidays,
    holidays_of,
    market_code,
    optional_holiday,
    subdivision_code,
)

MOST_DAYS = 5000
MOST_BLACKOUTS = 500


@dataclass(frozen=True, slots=True)
class Closure:
    """Why a slot does not run: "holiday" or "blackout" with its name, "weekend" or "closed_day"."""

    code: str
    name: str = ""


@dataclass(frozen=True, slots=True)
class Blackout:
    """A window in which no slot runs, from `start` up to but not including `end`."""

    start: datetime
    end: datetime
    reason: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "start", in_utc(self.start, "blackouts"))
        object.__setattr__(self, "end", in_utc(self.end, "blackouts"))
        if self.end <= self.start:
            raise ScheduleError(
                "blackouts",
                phrase(
                    "The blackout that starts at {start} must end later than that.",
                    start=self.start.isoformat(),
                ),
            )


@dataclass(frozen=True, slots=True)
class BusinessCalendar:
    """`workweek` counts from Monday as 0. The company's own `open` and `closed` days beat all else.

    `optional` closes all of the country's optional holidays, or those that it names.
    """

    country: str = ""
    subdivision: str = ""
    market: str = ""
    optional: bool | frozenset[str] = False
    workweek: frozenset[int] = frozenset(range(5))
    closed: frozenset[date] = frozenset()
    open: frozenset[date] = frozenset()
    blackouts: tuple[Blackout, ...] = ()

    def __post_init__(self) -> None:
        country = self.country.strip() and country_code(self.country)
        subdivision = self.subdivision.strip() and subdivision_code(country, self.subdivision)
        optional = self.optional
        if not isinstance(optional, bool):
            optional = frozenset(optional_holiday(country, subdivision, n) for n in sorted(optional)) or False
        cleaned = {
            "country": country,
            "subdivision": subdivision,
            "optional": optional,
            "market": self.market.strip() and market_code(self.market),
            "workweek": frozenset(self.workweek),
            "closed": frozenset(self.closed),
            "open": frozenset(self.open),
            "blackouts": tuple(self.blackouts),
        }
        for name, value in cleaned.items():
            object.__setattr__(self, name, value)
        self._check()

    @property
    def has_optional_holidays(self) -> bool:
        return bool(self.country) and has_optional_holidays(self.country)

    def closure(self, day: date) -> Closure | None:
        """Why that day is closed, or None if it is a business day. Blackouts close times, not days."""
        if day in self.open:
            return None
        if self.country and (name := self._country_holiday(day)):
            return Closure("holiday", name)
        if self.market and (name := holidays_of(day.year, self.market).get(day)):
            return Closure("holiday", name)
        if day in self.closed:
            return Closure("closed_day")
        return None if day.weekday() in self.workweek else Closure("weekend")

    def _country_holiday(self, day: date) -> str | None:
        return holidays_of(day.year, self.country, self.subdivision, self.optional).get(day)

    def _check(self) -> None:
        if not self.workweek or not self.workweek <= set(range(7)):
            raise ScheduleError(
                "workweek",
                phrase("The working week needs at least one day, from Monday (0) to Sunday (6)."),
            )
        for field, most in (("closed", MOST_DAYS), ("open", MOST_DAYS), ("blackouts", MOST_BLACKOUTS)):
            if len(getattr(self, field)) > most:
                raise ScheduleError(
                    field,
                    phrase(
                        "{field} takes at most {most} entries. Remove those that are past.",
                        field=field,
                        most=most,
                    ),
                )
        if both := self.closed & self.open:
            raise ScheduleError(
                "open",
                phrase("{day} is listed as both open and closed. Keep it in one list.", day=min(both)),
            )
