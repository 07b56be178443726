"""Fields for the values of a job file. Each shows a value as text that reads back as the same value."""

import json
import re
from contextlib import suppress
from datetime import datetime
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

_REFERENCE = re.compile(r"\{\s*(secret|param|result)\s*:(.+?)(?:,\s*prefix\s*:(.*))?\}", re.IGNORECASE)


def line(label: Any, hint: Any = "", example: Any = "", **attrs: str) -> forms.CharField:
    widget = forms.TextInput({"placeholder": example, "autocomplete": "off", "spellcheck": "false", **attrs})
    return forms.CharField(label=label, help_text=hint, required=False, widget=widget)


def flag(label: Any, hint: Any = "", *, initial: bool = False) -> forms.BooleanField:
    return forms.BooleanField(label=label, help_text=hint, required=False, initial=initial)


def choice(label: Any, choices: Any, hint: Any = "") -> forms.ChoiceField:
    return forms.ChoiceField(label=label, help_text=hint, choices=choices, required=False)


def moment(label: Any, *, required: bool = False) -> forms.DateTimeField:
    """In the viewer's zone."""
    widget = forms.DateTimeInput({"type": "datetime-local"}, format="%Y-%m-%dT%H:%M:%S")
    return forms.DateTimeField(label=label, required=required, widget=widget, validators=[_within_reason])


class Text(forms.CharField):
    """Several lines. Browsers send CRLF, which a shell would take as part of the command."""

    def __init__(self, label: Any, hint: Any = "", example: str = "", rows: int = 2, **attrs: str) -> None:
        widget = forms.Textarea({"rows": rows, "placeholder": example, "spellcheck": "false", **attrs})
        super().__init__(label=label, help_text=hint, required=False, strip=False, widget=widget)

    def to_python(self, value: Any) -> Any:
        return unix_lines(value or "")


class Lines(Text):
    """A list, one item a line."""

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list | tuple) else value

    def to_python(self, value: Any) -> Any:
        return [item.strip() for item in super().to_python(value).split("\n") if item.strip()]

    def has_changed(self, initial: Any, data: Any) -> bool:
        # Django takes an empty list for a change from nothing, and would not skip a formset's blank form.
        return bool(initial or (data or "").strip()) and super().has_changed(initial, data)


class Json(Text):
    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, str | None):
            return value
        return json.dumps(value, indent=2, ensure_ascii=False) if value else ""

    def to_python(self, value: Any) -> Any:
        return read_json(value) if value and value.strip() else None


class Pairs(Lines):
    """NAME=value or Name: value, one a line. A value may be a reference, or quoted as in JSON."""

    def __init__(self, separator: str, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.separator = separator

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return "\n".join(f"{name}{self.separator}{written_value(item)}" for name, item in value.items())

    def to_python(self, value: Any) -> Any:
        pairs = {}
        for position, text in enumerate(super().to_python(value), 1):
            name, found, item = text.partition(self.separator.strip())
            if not found:
                raise ValidationError(
                    _("Line %(line)s has no “%(sign)s”."),
                    params={"line": position, "sign": self.separator.strip()},
                )
            if name.strip() in pairs:
                raise ValidationError(_("%(name)s is given twice."), params={"name": name.strip()})
            pairs[name.strip()] = read_value(item)
        return pairs


class WallTime(forms.CharField):
    """A date and time with no zone, in ISO form: the trigger's own zone will place it."""

    def __init__(self, label: Any) -> None:
        widget = forms.TextInput({"type": "datetime-local", "step": "1"})
        super().__init__(label=label, required=False, widget=widget)


def wall_time(moment: str) -> str:
    return datetime.fromisoformat(moment).replace(tzinfo=None).isoformat(timespec="seconds")


def unix_lines(text: str) -> str:
    return re.sub("\r\n?", "\n", text)


def read_json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        place = {"line": error.lineno, "column": error.colno}
        raise ValidationError(
            _("This is not JSON: see line %(line)s, column %(column)s."), params=place
        ) from None
    except (RecursionError, ValueError):
        raise ValidationError(_("This JSON is too large or too deeply nested.")) from None


def read_value(text: str) -> str | dict[str, str]:
    text = text.strip()
    if reference := _REFERENCE.fullmatch(text):
        prefix = (reference[3] or "").strip()
        prefix = prefix[1:-1] if prefix[:1] == prefix[-1:] == "'" else _unquoted(prefix)
        return {reference[1].lower(): reference[2].strip(), **({"prefix": prefix} if prefix else {})}
    return _unquoted(text)


def _unquoted(text: str) -> str:
    if text.startswith('"'):
        with suppress(ValueError):
            return str(json.loads(text))
    return text


def written_value(value: str | dict[str, str]) -> str:
    if isinstance(value, dict):
        prefix = f", prefix: {json.dumps(value['prefix'], ensure_ascii=False)}" if "prefix" in value else ""
        source = next(key for key in value if key != "prefix")
        return f"{{{source}: {value[source]}{prefix}}}"
    return (
        value if value.isprintable() and read_value(value) == value else json.dumps(value, ensure_ascii=False)
    )


def _within_reason(value: datetime) -> None:
    if not 1971 <= value.year <= 9000:
        raise ValidationError(_("The year must be from 1971 to 9000."))
