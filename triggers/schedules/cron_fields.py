"""One field of a cron expression: its numbers, names, lists, ranges and steps."""

import re
from dataclasses import dataclass

from triggers.schedules.errors import ScheduleError

MONTH_NAMES = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
DAY_NAMES = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
_TERM = re.compile(r"(?:\*|(?P<first>\w+)(?:-(?P<last>\w+))?|(?=/))(?:/(?P<step>[0-9]+))?")


@dataclass(frozen=True, slots=True)
class Field:
    english: str
    portuguese: str
    low: int
    high: int
    cycle: int  # After how many values the field starts again; years do not.
    names: tuple[str, ...] = ()

    def error(self, text: str, english: str, portuguese: str) -> ScheduleError:
        return ScheduleError(
            "cron", f"The {self.english} field has {text!r}: {english}",
            f"O campo {self.portuguese} tem {text!r}: {portuguese}",
        )  # fmt: skip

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
                f"write a value, a range or a step ({forms}), or several with commas and no spaces.",
                f"escreva um valor, um intervalo ou um passo ({forms}), ou vários com vírgula e sem espaço.",
            )
        first = self.value(match["first"]) if match["first"] else self.low
        last = first if match["first"] and not match["step"] else self.high
        if match["last"]:
            last = self.value(match["last"])
        step = int(match["step"] or 1)
        if step == 0:
            raise self.error(
                term,
                "a step must be 1 or more. For a single value, leave the step out.",
                "o passo deve ser 1 ou mais. Para um só valor, tire o passo.",
            )
        if not self.cycle:
            if last < first:
                raise self.error(term, "put the earlier year first.", "ponha o ano menor primeiro.")
            return list(range(first, last + 1, step))
        if step > self.cycle and not any_step:
            raise self.error(
                term,
                f"a step cannot pass {self.cycle}, where the field starts again. "
                "For a longer interval use `every`, as in `every: 90m`.",
                f"o passo não pode passar de {self.cycle}, onde o campo recomeça. "
                "Para um intervalo maior use `every`, como em `every: 90m`.",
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
        english, portuguese = f"use {self.low} to {self.high}", f"use de {self.low} a {self.high}"
        if self.names:
            names = ", ".join(name[:3].upper() for name in self.names)
            english += f" ({self.low} is {self.names[0]}) or a name: {names}"
            portuguese += f" ou um nome em inglês: {names} ({self.low} é {names[:3]})"
        raise self.error(text, english + ".", portuguese + ".")


SECONDS = Field("second", "segundo", 0, 59, 60)
MINUTES = Field("minute", "minuto", 0, 59, 60)
HOURS = Field("hour", "hora", 0, 23, 24)
DAYS = Field("day of month", "dia do mês", 1, 31, 31)
MONTHS = Field("month", "mês", 1, 12, 12, MONTH_NAMES)
UNIX_WEEKDAYS = Field("day of week", "dia da semana", 0, 7, 7, DAY_NAMES)
QUARTZ_WEEKDAYS = Field("day of week", "dia da semana", 1, 7, 7, DAY_NAMES)
YEARS = Field("year", "ano", 1970, 2199, 0)
