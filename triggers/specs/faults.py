"""What is wrong with a definition, and under which key."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from pydantic import ValidationError
from pydantic_core import ErrorDetails, InitErrorDetails

from executors.errors import Refused, phrase
from health import phrases
from triggers.schedules import ScheduleError

KeyPath = tuple[str | int, ...]

MOST_FAULTS = 20
_MOST_NAMED = 3


@dataclass(frozen=True, slots=True)
class Fault:
    """`path` leads to the key at fault, as in ("jobs", 0, "triggers", 1, "cron")."""

    path: KeyPath
    message: str
    line: int | None = None
    is_unknown_key: bool = False
    # In a folder, the file that has the line.
    file: str = ""
    # In a file for many companies, the slugs of those that have this fault.
    companies: tuple[str, ...] = ()

    @classmethod
    def on(cls, line: int | None, path: KeyPath, message: str) -> Self:
        return cls(path, message).at(line)

    def at(self, line: int | None) -> Self:
        """A line that was read from a folder knows its file."""
        return replace(self, line=int(line) if line else None, file=getattr(line, "file", self.file))

    @classmethod
    def of_schedule(cls, path: KeyPath, error: ScheduleError) -> Self:
        keyed = path if path[-1:] == (error.field,) else (*path, error.field)
        return cls(keyed, str(error))

    @property
    def key(self) -> str:
        return "".join(map(_step, self.path)).removeprefix(".")

    def worded(self, language: str) -> str:
        return phrases.in_language(self.message, language)

    def __str__(self) -> str:
        """With its translations, since a screen shows a warning as this text."""
        parts = [self.file, self.line and phrase("line {number}", number=self.line), self.key]
        if self.companies and self.path[:1] != ("companies",):
            parts.append(phrase("for {companies}", companies=some_of(self.companies)))
        place = phrases.joined(", ", filter(None, parts))
        return phrases.joined(": ", (place, self.message)) if place else self.message


class Invalid(Refused, ValueError):
    """A definition was refused. `faults` holds the first MOST_FAULTS things wrong with it."""

    def __init__(self, faults: Iterable[Fault]) -> None:
        self.faults = tuple(faults)[:MOST_FAULTS]
        super().__init__(self.faults)

    @classmethod
    def of_validation(cls, error: ValidationError) -> Self:
        return cls(map(_fault, error.errors(include_url=False, include_input=False)))

    def within(self, *prefix: str | int) -> Self:
        """The same faults, with paths that start below `prefix`."""
        size = len(prefix)
        return type(self)(
            replace(f, path=f.path[size:]) if f.path[:size] == prefix else f for f in self.faults
        )

    def __str__(self) -> str:
        return "\n".join(map(str, self.faults))


class WrongKey(ValueError):
    """Lets the check of a whole mapping or list point at one of its members."""

    def __init__(self, message: str, *path: str | int) -> None:
        super().__init__(message)
        self.path = path


class UnknownKey(WrongKey):
    """The mapping would be read the same without this key."""


def some_of(names: Sequence[str]) -> str:
    """As in "acme, globex, initech and 297 more"."""
    if len(names) <= _MOST_NAMED:
        return ", ".join(names)
    shown = ", ".join(names[:_MOST_NAMED])
    return phrase("{names} and {count:,} more", names=shown, count=len(names) - _MOST_NAMED)


def as_details(error: ValueError) -> ErrorDetails:
    return ErrorDetails(type="value_error", loc=(), msg=str(error), input=None, ctx={"error": error})


def joined(title: str, errors: Iterable[ErrorDetails]) -> ValidationError:
    """One error for a validator to raise, which pydantic takes apart again. It holds no input."""
    lines = [InitErrorDetails(type=e["type"], loc=e["loc"], input=None, ctx=e.get("ctx", {})) for e in errors]
    return ValidationError.from_exception_data(title, lines, hide_input=True)


def _fault(details: ErrorDetails) -> Fault:
    path, context = details["loc"], details.get("ctx", {})
    match context.get("error"):
        case ScheduleError() as error:
            return Fault.of_schedule(path, error)
        case WrongKey() as error:
            return Fault((*path, *error.path), str(error), is_unknown_key=isinstance(error, UnknownKey))
        case ValueError() as error:
            return Fault(path, str(error))
    return Fault(path, _wording(details))


def _wording(details: ErrorDetails) -> str:
    context = details.get("ctx", {})
    match details["type"]:
        case "missing":
            return phrase("This key is required.")
        case "too_long":
            return phrase("It takes at most {max_length} entries, and has {actual_length}.", **context)
        case "greater_than_equal":
            return phrase("It must be {ge} or more.", **context)
        case "less_than_equal":
            return phrase("It must be {le} or less.", **context)
    return f"{details['msg']}."


def _step(step: str | int) -> str:
    if isinstance(step, int):
        return f"[{step}]"
    return f".{step}" if step.isprintable() and 0 < len(step) <= 60 else f"[{step[:60]!r}]"
