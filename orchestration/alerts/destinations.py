"""Where a message goes: an e-mail address, or the URL in a secret. Both are known by a harmless name.

Where the company is None, the destinations are those of the shared rules.
"""

import logging
import re
import smtplib
import socket
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from django.conf import settings
from django.core.mail import EmailMessage, get_connection
from django.db.models import F

from executors import secrets
from executors.errors import Refused, phrase
from executors.models import Company
from health import network_errors
from health.phrases import ENGLISH, edited, in_language, phrase_in
from health.redaction import MASK, redact
from orchestration.alerts.redirects import refusing_to_drop_the_body
from orchestration.models.alerts import Event
from triggers.alert_urls import service_and_host, service_for
from triggers.models import AlertRule
from triggers.references import reference_in
from triggers.specs import AlertSpec
from triggers.specs.alert import checked_url, is_url

NO_SMTP = phrase(
    "No mail server is set, so alerts to e-mail addresses cannot be sent. Set smtp_url (AGENDA_SMTP_URL)."
)
_SMTP_TIMEOUT = 10
_SEND_TIMEOUT = 30
_LONGEST_ERROR = 500
_TONES = {
    Event.RECOVERED: "success",
    Event.SUCCEEDED: "success",
    Event.TEST: "info",
    Event.APPROVAL_NEEDED: "info",
    Event.FAILED: "failure",
}


class Message(NamedTuple):
    event: Event
    title: str
    body: str

    def in_language(self, language: str) -> "Message":
        return Message(self.event, in_language(self.title, language), in_language(self.body, language))


# Needs no database, and never raises: it returns what went wrong, or "".
Send = Callable[[Message], str]


def names_in(rule: AlertSpec) -> list[str]:
    return [found.name if (found := reference_in(one)) else str(one) for one in rule.to if not is_url(one)]


def is_address(destination: str) -> bool:
    return "@" in destination


def problems(company: Company | None, destinations: Collection[str]) -> dict[str, str]:
    """What is known to keep each from getting its alerts, without trying."""
    found = {}
    for destination in destinations:
        try:
            _target(company, destination)
        except Refused as refusal:
            found[destination] = str(refusal)
    return found


def descriptions(company: Company | None, destinations: Collection[str]) -> dict[str, str]:
    """The service and host behind each that is a secret with a usable URL."""
    found = {}
    for destination in destinations:
        if not is_address(destination):
            with suppress(Refused, ValueError):
                found[destination] = service_and_host(_target(company, destination))
    return found


def names_in_rules(company: Company | None) -> set[str]:
    lists = (
        AlertRule.objects.filter(company=company)
        .order_by()
        .values_list("definition__to", flat=True)
        .distinct()
    )
    return {name for to in lists for name in names_in(AlertSpec(to=to))}


def languages_in(rules: Iterable[AlertSpec]) -> dict[str, str]:
    """For each destination, that of the first rule which names both it and a language. Else English."""
    found: dict[str, str] = {}
    for rule in rules:
        if rule.language:
            found = dict.fromkeys(names_in(rule), rule.language) | found
    return defaultdict(lambda: ENGLISH, found)


def languages_of(company: Company | None) -> dict[str, str]:
    """For a message about no one job, as a test or a digest. The company's own rules come first."""
    rules = AlertRule.objects.filter(company=company, definition__has_key="language")
    return languages_in(rule.spec for rule in rules.order_by(F("job_id").asc(nulls_first=True), "id"))


def sender_for(company: Company | None, destination: str) -> Send:
    try:
        target = _target(company, destination)
    except Refused as refusal:
        problem = str(refusal)
        return lambda message: problem
    return partial(_deliver, target)


def _target(company: Company | None, destination: str) -> str:
    if is_address(destination):
        if not settings.AGENDA.smtp_url:
            raise Refused(NO_SMTP)
        return destination
    url = secrets.reveal(secrets.find(company, destination))
    try:
        return checked_url(url)
    except ValueError as error:
        raise Refused(
            phrase(
                "The secret {destination} does not hold a URL for alerts. {error}",
                destination=destination,
                error=error,
            )
        ) from None


def _deliver(target: str, message: Message) -> str:
    try:
        error = _notify(target, message) if is_url(target) else _mail(target, message)
    except Exception as raised:
        error = _failure(raised)
    return edited(error, partial(_masked, target))


def _failure(error: Exception) -> str:
    text = network_errors.described(error)
    match error:
        case smtplib.SMTPAuthenticationError():
            return phrase_in("the mail server refused the user or password", "{error}", error=text)
        case smtplib.SMTPRecipientsRefused() | smtplib.SMTPSenderRefused():
            return phrase_in("the mail server refused an address", "{error}", error=text)
        case smtplib.SMTPNotSupportedError():
            return phrase_in("the mail server lacks STARTTLS or AUTH", "{error}", error=text)
        case ValueError() if not isinstance(error, OSError):  # A refused certificate is both.
            return str(error)
    return text


def _masked(target: str, error: str) -> str:
    # Any piece of the URL may be a token.
    pieces = re.split(r"[/:@?&=#]", target.partition("://")[2])
    for piece in sorted({*pieces, *map(unquote, pieces)}, key=len, reverse=True):
        if len(piece) >= 4:
            error = error.replace(piece, MASK)
    return "".join(c if c.isprintable() else " " for c in redact(error)[:_LONGEST_ERROR])


def _notify(url: str, message: Message) -> str:
    service = service_for(url)
    import apprise  # Slow, so not before the first message.

    sender = apprise.Apprise()
    sender.add(service)
    with refusing_to_drop_the_body() as refusals:
        result = sender.notify(
            message.body,
            message.title,
            _TONES.get(message.event, "warning"),
            body_format="text",
            timeout=_SEND_TIMEOUT,
            log_level=logging.WARNING,
        )
    if result:
        return ""
    if refusals:
        return refusals[0]
    said = dict.fromkeys(entry.message for one in result.results for entry in one.logs())
    if not said:
        return phrase("The service did not take the message ({status}).", status=result.status.name.lower())
    return phrase_in("the service did not take the message", "{error}", error=" ".join(said))


def _mail(address: str, message: Message) -> str:
    server = urlsplit(settings.AGENDA.smtp_url)
    tls_at_once = server.scheme == "smtps"
    connection = get_connection(
        "django.core.mail.backends.smtp.EmailBackend",
        host=server.hostname,
        port=server.port or (465 if tls_at_once else 587 if server.password else 25),
        username=unquote(server.username or ""),
        password=unquote(server.password or ""),
        use_ssl=tls_at_once,
        use_tls=not tls_at_once and (bool(server.password) or server.port == 587),
        timeout=_SMTP_TIMEOUT,
    )
    sender = settings.AGENDA.smtp_from or f"agenda@{socket.gethostname()}"
    headers = {"Auto-Submitted": "auto-generated"}
    EmailMessage(
        message.title, message.body, sender, [address], connection=connection, headers=headers
    ).send()
    return ""
