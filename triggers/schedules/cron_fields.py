"""One field of a cron expression: its numbers, names, lists, ranges and steps."""

import re
from dataclasses import dataclass

from health.phrases import phrase, phrase_in
from triggers.schedules.errors import ScheduleError

MONTH_NAMES = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
DAY_NAMES = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
_TERM = re.compile(r"(?:\*|(?P<first>\w+)(?:-(?P<last>\w+))?|(?=/))(?:/(?P<step>[0-9]+))?")


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    low: int
    high: int
    cycle: int  # After how many values the field starts again; years do not.
    names: tuple[str, ...] = ()

    def error(self, text: str, advice: str) -> ScheduleError:
        return ScheduleError(
            "cron",
            phrase("The {field} field has {text!r}: {advice}", field=self.name, text=text, advice=advice),
        )

    def values(self, text: str) -> tuple[int, ...]:
        return tuple(sorted({value for term in text.split(",") for value in self.term(term, text)}))

    def term(self, term: str, text: str, *, any_step: bool = False) -> list[int]:
        """The values of one item of the list `text`."""
        match = _TERM.fullmatch(term)
        if not match:
            a, b = self.low + 1, self.low + 4
            forms = f"*, {a}, {a}-{b}, */2, {a}-{b}/2"
            raise self.error(
                term or text,
                phrase(
                    "write a value, a range or a step ({forms}), or several with commas and no spaces.",
                    forms=forms,
                ),
            )
        first = self.value(match["first"]) if match["first"] else self.low
        last = first if match["first"] and not match["step"] else self.high
        if match["last"]:
            last = self.value(match["last"])
        step = int(match["step"] or 1)
        if step == 0:
            raise self.error(
                term,
                phrase("a step must be 1 or more. For a single value, leave the step out."),
            )
        if not self.cycle:
            if last < first:
                raise self.error(term, phrase("put the earlier year first."))
            return list(range(first, last + 1, step))
        if step > self.cycle and not any_step:
            raise self.error(
                term,
                phrase(
                    "a step cannot pass {cycle}, where the field starts again. For a longer interval use "
                    "`every`, as in `every: 90m`.",
                    cycle=self.cycle,
                ),
            )
        if last < first:
            last += self.cycle
        return [(value - self.low) % self.cycle + self.low for value in range(first, last + 1, step)]

    def value(self, text: str) -> int:
        if text.isascii() and text.isdigit() and self.low <= int(text) <= self.high:
            return int(text)
        for number, name in enumerate(self.names, self.low):
            if len(text) >= 3 and name.upper().startswith(text):
                return number
        if not self.names:
            raise self.error(text, phrase("use {low} to {high}.", low=self.low, high=self.high))
        first, names = self.names[0], ", ".join(name[:3].upper() for name in self.names)
        raise self.error(
            text,
            phrase(
                "use {low} to {high} ({low} is {first}) or a name: {names}.",
                low=self.low,
                high=self.high,
                first=first,
                names=names,
            ),
        )


SECONDS = Field(phrase_in("cron field", "second"), 0, 59, 60)
MINUTES = Field(phrase_in("cron field", "minute"), 0, 59, 60)
HOURS = Field(phrase_in("cron field", "hour"), 0, 23, 24)
DAYS = Field(phrase_in("cron field", "day of month"), 1, 31, 31)
MONTHS = Field(phrase_in("cron field", "month"), 1, 12, 12, MONTH_NAMES)
UNIX_WEEKDAYS = Field(phrase_in("cron field", "day of week"), 0, 7, 7, DAY_NAMES)
QUARTZ_WEEKDAYS = Field(phrase_in("cron field", "day of week"), 1, 7, 7, DAY_NAMES)
YEARS = Field(phrase_in("cron field", "year"), 1970, 2199, 0)
