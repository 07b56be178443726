"""An execution's reason, from its stored code and values to a sentence."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any

from django.conf import settings
from django.utils.translation import get_language
from django.utils.translation import gettext_lazy as _

from executors.labels import label_in
from health.phrases import composed, in_language, with_versions
from orchestration.states import (
    ERROR_VERSIONS,
    FOLDER_SILENT,
    FOLDER_UNREADABLE,
    HELD_AND_OWED,
    OTHER_COMPANY,
    OWED,
    SHARED,
    STILL_WAITING,
    TRIED,
    Delay,
    Reason,
    Values,
)
from triggers.schedules import zone

_DELAYED = {
    Reason.MISSED: _("Missed, because %(delay)s."),
    Reason.SUPERSEDED: _("Missed, because %(delay)s. A newer slot took its place."),
    Reason.START_DEADLINE: _("Did not start within its start deadline, because %(delay)s."),
}
_BY_CAUSE = {
    OTHER_COMPANY: _("The handler %(handler)s belongs to another company."),
    OWED: _("The semaphore %(semaphore)s was free, but kept for the earlier %(waiters)s."),
    HELD_AND_OWED: _(
        "The semaphore %(semaphore)s was taken by %(holders)s, and kept for the earlier %(waiters)s."
    ),
    SHARED: _("The shared semaphore %(semaphore)s was full, or it was other companies' turn."),
    STILL_WAITING: _("The same job was still waiting to start, as execution %(execution)s."),
    FOLDER_UNREADABLE: _(
        "Waiting for a file that matches %(pattern)s. Its folder cannot be read: %(error)s."
    ),
    FOLDER_SILENT: _("Waiting for a file that matches %(pattern)s. Its folder does not answer."),
    TRIED: _("Waiting for its check to pass. %(outcome)s %(output)s"),
}
_APPROVERS = {"viewer": _("any member"), "operator": _("an operator"), "admin": _("an admin")}
# The values that are instants, in ISO 8601.
_TIMES = ("first", "last", "since", "until")


def in_the_settings_zone(moment: datetime) -> str:
    return moment.astimezone(zone(settings.AGENDA.timezone)).isoformat(timespec="seconds")


def in_words(
    reason: str, values: Values | None = None, show_time: Callable[[datetime], str] = in_the_settings_zone
) -> str:
    """In the active language. A code that a later version wrote is shown as it is."""
    return _worded(reason, values or {}, show_time, get_language(), str)


def as_phrase(reason: str, values: Values | None, show_time: Callable[[datetime], str]) -> str:
    """As `in_words`, for a reader who is not known yet."""
    return composed(
        lambda language: _worded(
            reason, values or {}, show_time, language, partial(label_in, language=language)
        )
    )


def _worded(
    reason: str,
    values: Values,
    show_time: Callable[[datetime], str],
    language: str | None,
    translate: Callable[[object], str],
) -> str:
    if reason not in Reason.values:
        return reason
    code, shown = Reason(reason), _Gapless(values)
    for key in shown.keys() & _TIMES:
        shown[key] = in_language(show_time(datetime.fromisoformat(shown[key])), language)
    if ERROR_VERSIONS in shown:
        shown["error"] = in_language(with_versions(shown["error"], shown[ERROR_VERSIONS]), language)
    if code == Reason.WAITING_FOR_APPROVAL:
        shown["role"] = translate(_APPROVERS.get(shown["role"], shown["role"]))
    if code == Reason.STEP_FAILED:
        shown["why"] = _worded(
            shown["step_reason"], shown["step_values"] or {}, show_time, language, translate
        )
    cause = shown.get("cause", "")
    if cause == TRIED:
        shown["outcome"] = _worded(
            shown["outcome"], shown["outcome_values"] or {}, show_time, language, translate
        )
    wording = _BY_CAUSE.get(cause, code.label)
    if code in _DELAYED and cause in Delay.values:
        wording, shown["delay"] = _DELAYED[code], translate(Delay(cause).label) % shown
    return (translate(wording) % shown).strip()


class _Gapless(dict[str, Any]):
    def __missing__(self, key: str) -> str:
        return "?"
