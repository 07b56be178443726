"""Warnings about values that are valid, but are read in a way that their author may not expect.

They compare a spec with what was typed for it, so a spec made from stored rows has none.
No warning quotes a variable's, a header's or a URL's text, which may hold a password.
"""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from itertools import islice

from executors.errors import phrase
from triggers.schedules import zone
from triggers.schedules.surprises import cron_surprises, duration_surprises, zone_surprises
from triggers.specs.calendar import CalendarSpec
from triggers.specs.document import Document
from triggers.specs.faults import MOST_FAULTS, Fault, KeyPath
from triggers.specs.http import HttpSpec
from triggers.specs.spec import Spec
from triggers.specs.text import Bare, text
from triggers.specs.times import placed
from triggers.specs.trigger import TriggerSpec
from triggers.specs.wait import WaitSpec
from triggers.specs.work import RetrySpec, WorkSpec

# Where each is, below the value that was looked at, and what to say.
Found = Iterator[tuple[KeyPath, str]]

_JSON_KEYS = ("params", "args", "body")
_VARIABLE = re.compile(r"\$(?:\{\w[^}]{0,100}\}|[A-Z_][A-Z0-9_]+(?![a-z]))")
_FOR_A_SHELL = re.compile(rf"{_VARIABLE.pattern}|\$\(|(?:^|:)~(?:/|$)")
_LIKE_TEXT = re.compile(r"^\+|^-?0[0-9]|\.[0-9]+0$|^[0-9]+[eE][0-9]|[0-9.]{19}")
_QUOTED = re.compile(r"""'[^']*+'|"[^"]*+"|(?<!\S)#.*""")
_TYPOGRAPHY = re.compile(r"[\xa0\u2000-\u200b\u202f\u2018\u201c]|(?<=\s)[\u2010-\u2014\u2212](?=\w)")
_INPUT_IN_TEXT = re.compile(r"\{(?:param|result): ?[\w.-]{1,200}\}")
_INVISIBLE = re.compile("[\xa0\xad\u200b\u200e\u200f\u2060\ufeff]")


def surprises(spec: Spec, usual_zone: str) -> list[Fault]:
    """The first MOST_FAULTS, and one more if there are others. `usual_zone` is for triggers with none."""
    return [Fault(*found) for found in islice(_in_spec(spec, usual_zone), MOST_FAULTS + 1)]


def number_surprise(typed: str, number: float) -> str | None:
    """For an unquoted number that a job will not get as it was typed, such as a postcode or a version."""
    if typed == str(number):
        return None
    # 1e-5 and .5 are only other ways to write a number. Digits beyond a float's seventeen are lost.
    if isinstance(number, float) and not _LIKE_TEXT.search(typed):
        return None
    return phrase(
        "{typed} is read as the number {number}. If it is text, put it in quotes.",
        typed=typed[:60],
        number=number,
    )


def command_surprises(command: str) -> Iterator[str]:
    """For what a page or a word processor makes of a command's spaces, dashes and quotes."""
    if not command.isascii() and (found := _TYPOGRAPHY.search(_QUOTED.sub("''", command))):
        yield phrase(
            "The command holds U+{code:04X}, which a shell does not take for a space, a dash or a quote. "
            "Type it again.",
            code=ord(found[0]),
        )


def _in_spec(spec: Spec, usual_zone: str) -> Found:
    for key, typed in spec.as_typed.items():
        value = getattr(spec, key)
        found = _in_json(typed) if key in _JSON_KEYS else _in_value(value, typed, usual_zone)
        yield from (((key, *path), message) for path, message in found)
    if not spec.as_typed:
        return
    match spec:
        case Document():
            yield from _in_document(spec)
        case WorkSpec():
            yield from _in_work(spec)
        case TriggerSpec():
            yield from _in_trigger(spec, usual_zone)
        case HttpSpec():
            yield from _in_request(spec)
        case WaitSpec():
            yield from _in_wait(spec)
        case RetrySpec(attempts=1) if "delay" in spec.model_fields_set:
            yield ("delay",), phrase("With 1 attempt there is no retry to delay: the first run counts too.")
        case CalendarSpec(optional=True) if not spec.business_calendar().has_optional_holidays:
            yield ("optional",), phrase("`optional` closes nothing without a country that has such holidays.")


def _in_value(value: object, typed: object, usual_zone: str) -> Found:
    if isinstance(value, Spec):
        yield from _in_spec(value, usual_zone)
    elif isinstance(value, tuple | dict):
        for step, member in value.items() if isinstance(value, dict) else enumerate(value):
            typed_member = typed.get(step) if isinstance(typed, Mapping) else None
            for path, message in _in_value(member, typed_member, usual_zone):
                yield (step, *path), message
    elif isinstance(value, timedelta) and isinstance(typed, str | Bare):
        yield from (((), message) for message in duration_surprises(text(typed)))
    elif type(value) is int and isinstance(typed, str | Bare) and text(typed).strip().endswith(".000"):
        why = phrase("The point marks a fraction, not thousands.")
        yield (), phrase("{typed!r} is read as {read}. {why}", typed=text(typed), read=value, why=why)


def _in_json(typed: object) -> Found:
    if isinstance(typed, Mapping | list | tuple):
        for step, member in typed.items() if isinstance(typed, Mapping) else enumerate(typed):
            if step != "secret":  # Its value is a name, which is taken as typed.
                yield from (((step, *path), message) for path, message in _in_json(member))
    elif isinstance(typed, Bare) and typed.value is not None and not isinstance(typed.value, bool):
        if message := number_surprise(typed.typed, typed.value):
            yield (), message
    elif isinstance(typed, str) and re.fullmatch(_VARIABLE, typed):
        yield (), _not_expanded(phrase("A value"))


def _in_document(document: Document) -> Found:
    for key in ("tags", "semaphores", "calendars"):
        for name in getattr(document, key):
            yield from (((key, name), message) for message in _in_name(name))


def _in_work(job: WorkSpec) -> Found:
    for key, written in (("command", job.command), ("stdin", job.stdin), ("http", job.http and job.http.url)):
        if written and (found := _INPUT_IN_TEXT.search(written)):
            message = phrase(
                "The letters {text} are passed on as they are. In a step, such a reference replaces a whole "
                "value of `env`, `headers`, `params`, `args` or `body`.",
                text=found[0],
            )
            yield (key,), message
    yield from ((("name",), message) for message in _in_name(job.name))
    yield from ((("command",), message) for message in command_surprises(job.command or ""))
    for name, value in job.env.items():
        if isinstance(value, str) and _FOR_A_SHELL.search(value):
            message = phrase(
                "{name} is taken as written: $ and ~ are not expanded in `env`. "
                "Write the whole value, or export the variable in the command.",
                name=name,
            )
            yield ("env", name), message
    if job.cwd and _VARIABLE.search(job.cwd):
        yield ("cwd",), _not_expanded("`cwd`")
    if job.as_typed.get("cwd") == Bare("~", None):
        yield ("cwd",), phrase('In YAML a bare ~ means no value. For the home folder, write "~".')


def _in_wait(wait: WaitSpec) -> Found:
    yield from ((("check",), message) for message in command_surprises(wait.check or ""))
    if wait.file and _VARIABLE.search(wait.file):
        yield ("file",), _not_expanded("`file`")


def _in_request(request: HttpSpec) -> Found:
    if _VARIABLE.search(request.url):
        yield ("url",), _not_expanded("`url`")
    for name, value in request.headers.items():
        if isinstance(value, str) and _VARIABLE.search(value):
            yield ("headers", name), _not_expanded(name)


def _in_trigger(trigger: TriggerSpec, usual_zone: str) -> Found:
    if trigger.cron:
        yield from ((("cron",), message) for message in cron_surprises(trigger.cron))
    if trigger.timezone:
        yield from ((("timezone",), one) for one in zone_surprises(text(trigger.as_typed["timezone"])))
    for key in ("at", "start", "end"):
        # A datetime from Python is an instant, whatever its offset. A date alone names no time of day.
        if isinstance(typed := trigger.as_typed.get(key), str) and ":" in typed:
            moment = getattr(trigger, key)
            if trigger.timezone or not moment.tzinfo:
                yield from (((key,), one) for one in _in_moment(moment, trigger.timezone or usual_zone))


def _in_moment(moment: datetime, timezone: str) -> Iterator[str]:
    local = placed(moment, zone(timezone)).astimezone(zone(timezone))
    if moment.year >= 9000 or local.replace(tzinfo=None) == moment.replace(tzinfo=None):
        return
    shown = {"typed": moment.isoformat(timespec="minutes"), "local": f"{local:%Y-%m-%dT%H:%M}"}
    if moment.tzinfo:
        yield phrase("{typed} has its own offset, so it is {local} in {zone}.", zone=timezone, **shown)
    else:
        yield phrase("The clock skips {typed} in {zone}, so it is read as {local}.", zone=timezone, **shown)


def _in_name(name: str) -> Iterator[str]:
    if {".", ".."} & set(name.split("/")):
        yield phrase(
            "The API cannot reach the name {name!r}: in a URL, . and .. move between folders. Rename it.",
            name=name,
        )
    if found := _INVISIBLE.search(name):
        yield phrase(
            "The name {name!r} holds the invisible character U+{code:04X}. Type it again.",
            name=name,
            code=ord(found[0]),
        )


def _not_expanded(what: str) -> str:
    return phrase("{what} is taken as written: a $VARIABLE in it is not expanded.", what=what)
