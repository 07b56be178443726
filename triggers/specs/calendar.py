"""Which days are business days."""

from contextlib import suppress
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from executors.errors import phrase, suggestion
from triggers.schedules import Blackout, BusinessCalendar
from triggers.schedules.calendars import MOST_BLACKOUTS, MOST_DAYS
from triggers.specs.faults import WrongKey
from triggers.specs.spec import Spec
from triggers.specs.text import Label, folded, name, text
from triggers.specs.times import Day, Instant
from triggers.specs.values import flag, listed, under

MOST_OPTIONAL_HOLIDAYS = 100
WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")

_IN_FULL = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NUMBERS = {name: number for names in (WEEKDAYS, _IN_FULL) for number, name in enumerate(names)}

Days = Annotated[tuple[Day, ...], Field(max_length=MOST_DAYS), BeforeValidator(listed)]


def _workweek(value: object) -> tuple[str, ...]:
    days: set[int] = set()
    for span in value if isinstance(value, list | tuple) else text(value).split(","):
        first, _, last = text(span).partition("-")
        start, end = _weekday(first), _weekday(last or first)
        days.update((start + step) % 7 for step in range((end - start) % 7 + 1))
    return tuple(WEEKDAYS[day] for day in sorted(days))


def _weekday(typed: str) -> int:
    if folded(typed) in _NUMBERS:
        return _NUMBERS[folded(typed)]
    advice = suggestion(typed[:60], _NUMBERS) or phrase(" Use names, as in [mon, wed] or mon-sat.")
    raise ValueError(phrase("{typed!r} is not a day of the week.{advice}", typed=typed[:60], advice=advice))


def _optional(value: object) -> bool | tuple[str, ...]:
    if not isinstance(value, list | tuple):
        with suppress(ValueError):
            return flag(value)
        value = text(value).split(",")
    if len(value) > MOST_OPTIONAL_HOLIDAYS:
        raise ValueError(
            phrase("It takes at most {most} names. Write true for all.", most=MOST_OPTIONAL_HOLIDAYS)
        )
    return tuple(under(index, name, item) for index, item in enumerate(value))


class BlackoutSpec(Spec):
    example = "{start: 2027-03-06T22:00-03:00, end: 2027-03-07T04:00-03:00, reason: Upgrade}"

    start: Instant
    end: Instant
    reason: Label = ""

    @model_validator(mode="after")
    def _has_offsets(self) -> Self:
        for key in ("start", "end"):
            if getattr(self, key).tzinfo is None:
                raise WrongKey(
                    phrase("A calendar has no time zone, so add the offset: 2027-03-06T22:00-03:00."), key
                )
        return self


class CalendarSpec(Spec):
    example = "{country: BR, subdivision: SP}"
    hints = {
        "state": phrase("Did you mean 'subdivision'?"),
        "holidays": phrase("List your own holidays in 'closed'."),
    }

    country: Label = ""
    subdivision: Label = ""
    market: Label = ""
    optional: Annotated[bool | tuple[str, ...], BeforeValidator(_optional)] = False
    workweek: Annotated[tuple[str, ...], BeforeValidator(_workweek)] = WEEKDAYS[:5]
    closed: Days = ()
    open: Days = ()
    blackouts: Annotated[
        tuple[BlackoutSpec, ...], Field(max_length=MOST_BLACKOUTS), BeforeValidator(listed)
    ] = ()

    def business_calendar(self) -> BusinessCalendar:
        return BusinessCalendar(
            self.country,
            self.subdivision,
            self.market,
            self.optional if isinstance(self.optional, bool) else frozenset(self.optional),
            frozenset(map(WEEKDAYS.index, self.workweek)),
            frozenset(self.closed),
            frozenset(self.open),
            tuple(Blackout(window.start, window.end, window.reason) for window in self.blackouts),
        )

    @model_validator(mode="after")
    def _in_one_spelling(self) -> Self:
        """So that `br` for `BR`, or the same days in another order, is not a change."""
        calendar = self.business_calendar()
        optional = calendar.optional
        vars(self).update(
            country=calendar.country,
            subdivision=calendar.subdivision,
            market=calendar.market,
            optional=optional if isinstance(optional, bool) else tuple(sorted(optional)),
            closed=tuple(sorted(calendar.closed)),
            open=tuple(sorted(calendar.open)),
        )
        return self
