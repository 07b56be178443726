"""The grammar of one line of a crontab, as Debian's cron and cronie share it."""

import re
from typing import NamedTuple

from health.phrases import phrase
from triggers.importers.user_column import can_be_a_user, is_surely_a_user, seems_a_user
from triggers.schedules import Cron
from triggers.schedules.cron_fields import DAYS, HOURS, MINUTES, MONTHS, UNIX_WEEKDAYS, Field

_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_FIELDS = (MINUTES, HOURS, DAYS, MONTHS, UNIX_WEEKDAYS)
_NAME = "(?:{})[a-z]*".format("|".join(name[:3] for name in (*MONTHS.names, *UNIX_WEEKDAYS.names)))
# `|(?!)` never matches. Without it, Python before 3.11.5 may end a possessive repeat in the wrong place.
_FIELD = re.compile(
    rf"(?:[0-9*?~]|{_NAME}|L(?![a-z])|LW)(?:{_NAME}|[0-9*?~,/#LW\u2010-\u2013-]|(?!))*+", re.I
)
_SIXTH_FIELD = re.compile(r"[*?]|[0-9*][0-9,/#L-]*|(?:(?:SUN|MON|TUE|WED|THU|FRI|SAT)[,-]?)+")
_TERM = re.compile(r"(?:\*|(?P<first>\w+)(?:-(?P<last>\w+))?)(?P<step>/[0-9]+)?")
_SETTING = re.compile(r"""("[^"=]+"|'[^'=]+'|[^\s="'#]+)\s*=\s*(.*)""", re.DOTALL)
_UP_TO_PERCENT = re.compile(r"((?:[^\\%]|\\.?|(?!))*+)(%?)", re.DOTALL)


class Line(NamedTuple):
    """`likely_user` is the command's first word, if it looks like the user column of a system crontab."""

    cron: str
    user: str | None
    command: str
    stdin: str | None
    likely_user: str | None


def setting_in(text: str) -> tuple[str, str | None] | None:
    """The name and value of `NAME = value`. The value is None if its quotes are wrong."""
    if not (found := _SETTING.fullmatch(text)):
        return None
    name, value = found[1].strip("\"'"), found[2]
    if not value.startswith(("'", '"')):
        return name, value
    return name, value[1:-1] if value.find(value[0], 1) == len(value) - 1 else None


def starts_like_an_entry(text: str) -> bool:
    """Tells an entry that was commented out from prose."""
    words = text.removeprefix("-").split(None, 6)
    if words and words[0].lower() in (*_MACROS, "@reboot"):
        return len(words) > 1
    return len(words) > 5 and all(map(_FIELD.fullmatch, words[:5])) and bool(re.search(r"[^\s*]", words[-1]))


def entry_in(text: str, *, system: bool) -> Line:
    """Raises ValueError. The message never quotes the command, which may hold a password."""
    # cronie's leading dash only keeps the run out of syslog.
    cron, rest = _schedule_and_rest(text.removeprefix("-"))
    first, after_first = _first_word(rest)
    user = None
    if system:
        if not can_be_a_user(first, after_first):
            raise ValueError(
                phrase(
                    "A system crontab has a user and then a command after the time. If this is a user's "
                    "crontab, leave out --system."
                )
            )
        user, rest = first, after_first
    elif is_surely_a_user(first, after_first):
        raise ValueError(
            phrase(
                "The user {first} stands before the command. Import a system crontab with --system.",
                first=first,
            )
        )
    # cronie's -n asks for mail only on failure, which is what an alert does anyway.
    command, *lines = _split_at_percents(re.sub(r"^-n(?:\s+|$)", "", rest))
    if not command.strip():
        raise ValueError(phrase("There is no command after the time."))
    stdin = "\n".join(lines)
    likely_user = first if not system and seems_a_user(first, after_first) else None
    return Line(cron, user, command.strip(), stdin.removesuffix("\n") + "\n" if stdin else None, likely_user)


def _first_word(text: str) -> tuple[str, str]:
    first, rest, *_ = *text.split(None, 1), "", ""
    return first, rest


def _schedule_and_rest(text: str) -> tuple[str, str]:
    if text.startswith("@"):
        macro, rest = _first_word(text)
        if macro.lower() == "@reboot":
            raise ValueError(phrase("@reboot runs at boot, not at a time. Move it to a service unit."))
        if macro.lower() not in _MACROS:
            raise ValueError(
                phrase(
                    "Cron has no {macro!r}. It knows {macros}.", macro=macro[:30], macros=", ".join(_MACROS)
                )
            )
        return _MACROS[macro.lower()], rest
    words = text.split(None, 5)
    count = next((n for n, word in enumerate(words[:5]) if not _FIELD.fullmatch(word)), len(words[:5]))
    if count == 0:
        raise ValueError(
            phrase("This is neither an entry nor a setting (NAME=value, with no `export` before it).")
        )
    if count < 5:
        raise ValueError(
            phrase(
                "It has only {count} of the five time fields: the {field} is missing or wrong.",
                count=count,
                field=_FIELDS[count].name,
            )
        )
    fields, rest = words[:5], "".join(words[5:])
    if "?" in fields or _SIXTH_FIELD.fullmatch(_first_word(rest)[0]):
        raise ValueError(
            phrase(
                "This is a Quartz expression, with seconds first. Cron reads five fields and takes the "
                "sixth as the command. Write five, or give the expression to a job in a job file."
            )
        )
    if "~" in "".join(fields):
        raise ValueError(
            phrase("A random range (~) has no fixed time. Choose a value; `spread` can scatter the runs.")
        )
    cron = Cron(" ".join(fields)).expression
    for field, typed in zip(_FIELDS, cron.split(), strict=True):
        for term in typed.split(","):
            _refuse_what_cron_lacks(field, term)
    return cron, rest


def _refuse_what_cron_lacks(field: Field, term: str) -> None:
    """Agenda reads these forms, so it would run the job at times when cron did not."""
    found = _TERM.fullmatch(term)
    if not found or re.fullmatch(r"L.*|[0-9]+[LW]|(?:SUN|MON|TUE|WED|THU|FRI|SAT)L", term):
        advice = phrase("cron has no such form. If you mean it, give it to a job in a job file")
    elif found["first"] and found["step"] and not found["last"]:
        stepped = f"{found['first']}-{field.high}{found['step']}"
        advice = phrase("cron takes a step only after * or a range. Write {stepped}", stepped=stepped)
    elif found["last"] and 0 < field.value(found["last"]) < field.value(found["first"]):
        advice = phrase("cron's ranges do not wrap around. Write two ranges, with a comma between them")
    else:
        return
    raise field.error(term, advice + ".")


def _split_at_percents(text: str) -> list[str]:
    pieces = []
    for found in _UP_TO_PERCENT.finditer(text):
        pieces.append(found[1].replace("\\%", "%"))
        if not found[2]:
            break
    return pieces
