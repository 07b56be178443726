"""Who is told, and of what."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal, Self, get_args
from urllib.parse import parse_qsl

from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from executors.errors import phrase
from health.phrases import known_language
from triggers.references import has_reference_shape, reference_in
from triggers.schedules.spelling import plain
from triggers.specs.faults import WrongKey
from triggers.specs.http import LONGEST_URL
from triggers.specs.payloads import TextOrSecret
from triggers.specs.spec import Spec
from triggers.specs.text import name, text
from triggers.specs.times import TimeLimit, TimeOrDuration
from triggers.specs.values import keyword, listed, one_of, under

MOST_RULES = 20
MOST_DESTINATIONS = 20
_LONGEST_ADDRESS = 254

AlertEvent = Literal[
    "failed", "missed", "aborted", "approval_needed", "recovered", "succeeded", "executor_offline"
]
Language = Literal["en", "pt-BR"]
_LANGUAGE_NAMES = {"english": "en", "ingles": "en", "portuguese": "pt-BR", "portugues": "pt-BR"}

# These show a pop-up, write a log, print or run a program on the server itself.
_LOCAL_SCHEMES = frozenset(
    {"blink1", "cups", "cupss", "dbus", "gio", "glib", "gnome", "kde", "macosx", "qt", "syslog", "windows"}
)
# With these options, apprise reads a file of the server's.
_FILE_OPTIONS = frozenset({"template", "keyfile", "subfile", "pgpkey", "pgppub", "pgpprv"})


def is_url(destination: object) -> bool:
    return isinstance(destination, str) and "://" in destination


def checked_url(url: str) -> str:
    """No message quotes the URL, since it holds credentials."""
    url = url.strip()
    found = re.match(r"([A-Za-z0-9]{1,32})://\S*$", url)
    if not found or not url.isprintable() or len(url) > LONGEST_URL:
        raise ValueError(
            phrase(
                "Expected one URL of up to {most:,} characters with no spaces, such as "
                "jsons://example.com/hook.",
                most=LONGEST_URL,
            )
        )
    if (scheme := found[1].lower()) in _LOCAL_SCHEMES:
        raise ValueError(
            phrase(
                "{scheme}:// acts on the server itself. Use a service that is reached by network.",
                scheme=scheme,
            )
        )
    for option, _ in parse_qsl(url.partition("?")[2].replace(";", "&"), keep_blank_values=True):
        if (option := option.strip().lower()) in _FILE_OPTIONS:
            raise ValueError(
                phrase(
                    "The option `{option}` can read a file on the server. Take it out of the URL.",
                    option=option,
                )
            )
    return url


def _destination(value: object) -> TextOrSecret:
    if isinstance(value, Mapping) and [keyword(str(key)) for key in value] == ["secret"]:
        return {"secret": under("secret", name, *value.values())}
    typed = "" if isinstance(value, Mapping) else text(value).strip()
    if is_url(typed):
        return checked_url(typed)
    try:
        validate_email(typed if len(typed) <= _LONGEST_ADDRESS else "")
    except ValidationError:
        raise ValueError(
            phrase("Expected an e-mail address, a URL such as slack://…, or {{secret: NAME}}.")
        ) from None
    mailbox, _, domain = typed.rpartition("@")
    return f"{mailbox}@{domain.lower()}"


def _destinations(value: object) -> list[TextOrSecret]:
    if isinstance(value, str) and not is_url(value):
        value = [address for address in value.split(",") if address.strip()]
    items = value if isinstance(value, list | tuple) else [value]
    if not 1 <= len(items) <= MOST_DESTINATIONS:
        raise ValueError(phrase("Give from 1 to {most} destinations.", most=MOST_DESTINATIONS))
    found = [under(index, _destination, item) for index, item in enumerate(items)]
    return [one for index, one in enumerate(found) if one not in found[:index]]


def _language(value: object) -> str:
    typed = text(value).strip()[:60]
    if language := _LANGUAGE_NAMES.get(plain(typed)) or known_language(typed):
        return language
    raise ValueError(phrase("Alerts cannot be sent in {typed!r}. Use en or pt-BR.", typed=typed))


class AlertSpec(Spec):
    """One rule. `to` takes e-mail addresses, apprise URLs and {secret: NAME}, a secret that holds such a URL.

    A URL is moved into a secret when it is saved. Each of the two durations switches its own alert on,
    and so does `done_by`: a time of day in the trigger's zone, or a duration after the slot.
    With no `language`, a destination gets the one that another rule gives it, or else English.
    """

    example = "{to: [ops@example.com], events: [failed, recovered]}"
    hints = {
        **dict.fromkeys(("on", "when"), phrase("Did you mean 'events'?")),
        **dict.fromkeys(("deadline", "sla"), phrase("Did you mean 'done_by'?")),
        **dict.fromkeys(("lang", "locale", "idioma"), phrase("Did you mean 'language'?")),
        **dict.fromkeys(("url", "email", "mail", "secret"), phrase("Destinations go in `to`.")),
    }

    to: Annotated[tuple[TextOrSecret, ...], BeforeValidator(_destinations)]
    events: Annotated[
        tuple[Annotated[AlertEvent, one_of(get_args(AlertEvent))], ...],
        BeforeValidator(listed),
        AfterValidator(lambda given: tuple(event for event in get_args(AlertEvent) if event in given)),
    ] = ("failed", "missed", "recovered")
    running_longer_than: TimeLimit | None = None
    no_success_for: TimeLimit | None = None
    done_by: TimeOrDuration | None = None
    language: Annotated[Language, BeforeValidator(_language)] | None = None

    @property
    def secrets(self) -> list[str]:
        return [found.name for destination in self.to if (found := reference_in(destination))]

    @classmethod
    def _spelled_out(cls, data: object) -> object:
        is_destination = isinstance(data, str) or has_reference_shape(data)
        return {"to": data} if is_destination else data

    @model_validator(mode="after")
    def _tells_of_something(self) -> Self:
        limits = {self.running_longer_than, self.no_success_for, self.done_by}
        if set(self.events) <= {"recovered"} and limits == {None}:
            raise WrongKey(phrase("This rule would never alert. Add an event such as failed."), "events")
        return self


def _of_a_job(rules: tuple[AlertSpec, ...]) -> tuple[AlertSpec, ...]:
    for index, rule in enumerate(rules):
        if "executor_offline" in rule.events:
            raise WrongKey(
                phrase("executor_offline belongs in the company's alerts, not a job's."), index, "events"
            )
    return rules


def _of_a_company(rules: tuple[AlertSpec, ...]) -> tuple[AlertSpec, ...]:
    for index, rule in enumerate(rules):
        if rule.no_success_for:
            message = phrase("How long is too long differs by job. Put no_success_for in a job's own alerts.")
            raise WrongKey(message, index, "no_success_for")
    return rules


_Rules = Annotated[
    tuple[AlertSpec, ...],
    Field(max_length=MOST_RULES),
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
]
JobAlerts = Annotated[_Rules, AfterValidator(_of_a_job)]
CompanyAlerts = Annotated[_Rules, AfterValidator(_of_a_company)]
