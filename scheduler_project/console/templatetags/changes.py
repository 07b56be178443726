"""The keys and values of definitions and of audit entries, worded as the forms word them."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from django import template
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from executors.models import Role
from orchestration.models.alerts import Event
from scheduler_project.console.forms.alerts import RuleForm
from scheduler_project.console.forms.calendar import CalendarForm
from scheduler_project.console.forms.fields import written_value
from scheduler_project.console.forms.job import JobForm
from scheduler_project.console.forms.steps import StepForm
from scheduler_project.console.forms.trigger import TriggerForm
from scheduler_project.console.forms.waits import WaitFields
from scheduler_project.console.templatetags.console import without_password
from scheduler_project.facade.audit import AuditView, DifferenceView
from triggers.references import input_in
from triggers.specs import KeyPath

register = template.Library()

_FIELDS = {
    key: field
    for form in (CalendarForm, RuleForm, TriggerForm, StepForm, JobForm)
    for key, field in form.base_fields.items()
}
_LABELS = {key: field.label for key, field in _FIELDS.items()} | {
    "http": _("HTTP request"),
    "retries": _("Retries"),
    "wait_for": _("Waits for"),
    "after": _("After"),
    "paused": _("Paused"),
    "tags": _("Tags"),
    "triggers": _("Triggers"),
    "steps": _("Steps"),
    "declared_triggers": _("Triggers declared in code"),
    "alerts": _("Alerts"),
    "blackouts": _("Blackout windows"),
    "optional": _("Optional holidays"),
    "start": _("From"),
    "end": _("Until"),
    "reason": _("Reason"),
    "limit": _("Limit"),
    "role": _("Role"),
    "server_access": _("Server access"),
    "username": _("User name"),
    "first_name": _("First name"),
    "last_name": _("Last name"),
    "email": _("E-mail address"),
    "is_active": _("May sign in"),
    **dict.fromkeys(("is_superuser", "superuser"), _("Superuser")),
}
_ORDER = {key: place for place, key in enumerate(_LABELS)}
_OF_A_WAIT = {key.removeprefix("wait_"): field.label for key, field in WaitFields.base_fields.items()}
# Keys of an audit entry's details.
_DETAILS = {
    "to": _("Successor"),
    "primary_of": _("Primary of"),
    "skipped": _("Skipped slots"),
    "until": _("Until"),
    "skip_until": _("Slots skipped until"),
    "count": _("Count"),
    "jobs": _("Jobs"),
    "executions": _("Executions"),
    "key": _("Key"),
    "comment": _("Comment"),
    "was": _("Former name"),
    "version": _("Version"),
    "slots": _("Slots"),
    "trigger": _("Trigger"),
    "executor": _("Executor"),
    "connection": _("Probed connection"),
    "all_companies": _("in all companies"),
    "joined": _("Groups joined"),
    "left": _("Groups left"),
}
# The word for one item of each list of mappings.
_ITEMS = {
    "triggers": _("Trigger"),
    "steps": _("Step"),
    "declared_triggers": _("Trigger declared in code"),
    "alerts": _("Rule"),
    "blackouts": _("Blackout window"),
}
_CHOICES: dict[object, Mapping[str, Any]] = {
    **{key: dict(field.choices) for key, field in _FIELDS.items() if hasattr(field, "choices")},
    "events": dict(Event.choices),
    "role": dict(Role.choices),
    "approval": dict(Role.choices),
}
# Below these keys, names and values are the user's own, and are never translated.
_NAMED_VALUES = ("env", "headers")
_JSON = ("params", "args", "body")
_MOMENTS = ("at", "start", "end", "until", "skip_until")


class Row(NamedTuple):
    label: str
    before: str
    after: str


@register.inclusion_tag("console/parts/differences.html")
def differences(found: Iterable[DifferenceView]) -> dict[str, list[Row]]:
    return {
        "rows": [
            Row(_label(one.path), _value(one.path, one.before), _value(one.path, one.after)) for one in found
        ]
    }


@register.filter
def details(entry: AuditView) -> list[str]:
    """What an entry says besides its differences and its executions."""
    shown = {one.path[0] for one in entry.differences} | {"execution", "attempt"}
    chips = []
    for key, value in entry.details.items():
        if key == "keys":
            chips += [] if entry.differences else [_label(tuple(one.split("."))) for one in value]
        elif value and key not in shown:
            text = ", ".join(value) if key == "params" else _value((key,), value)
            label = str(_DETAILS.get(key) or _label((key,)))
            chips.append(label if value is True else f"{label}: {text}")
    return chips


def _label(path: KeyPath) -> str:
    words: list[str] = []
    for parent, step in zip(("", *path), path, strict=False):
        if isinstance(step, int):
            words[-1] = f"{_ITEMS.get(str(parent), words[-1])} {step + 1}"
        else:
            words.append(str(_labels_below(parent).get(step, step)))
    return " · ".join(words)


def _labels_below(key: object) -> Mapping[Any, Any]:
    if key in _NAMED_VALUES:
        return {}
    return _OF_A_WAIT if key == "wait_for" else _LABELS


def _value(path: KeyPath, value: Any) -> str:
    return "" if value is None else without_password(_worded(path, value))


def _worded(path: KeyPath, value: Any) -> str:
    key = None if any(step in _NAMED_VALUES for step in path[:-1]) else path[-1]
    if key in _JSON:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if isinstance(value, bool):
        return gettext("Yes") if value else gettext("No")
    if isinstance(value, dict):
        if key not in _NAMED_VALUES and ("secret" in value or input_in(value)):
            return written_value(value)
        labels = _labels_below(key)
        # PostgreSQL keeps JSON's keys by length, which puts a window's end before its start.
        keys = sorted(value, key=lambda own: _ORDER.get(own, len(_ORDER)) if labels else 0)
        return "\n".join(f"{labels.get(own, own)}: {_worded((*path, own), value[own])}" for own in keys)
    if isinstance(value, list):
        return ", ".join(_worded(path, item) for item in value)
    if key in _MOMENTS:
        with suppress(TypeError, ValueError):
            return datetime.fromisoformat(value).isoformat(" ")
    return str(_CHOICES.get(key, {}).get(value, value))
