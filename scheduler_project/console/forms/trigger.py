from collections.abc import Sequence
from typing import Any

from django import forms
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from scheduler_project.console.forms.base import Form, without_blanks
from scheduler_project.console.forms.fields import Json, Lines, WallTime, choice, line, wall_time
from triggers.differences import Definition
from triggers.models import Misfire, OnClosedDay
from triggers.specs.trigger import RULES

_MOMENTS = ("at", "start", "end")
_SHARED = (
    "name",
    "timezone",
    "start",
    "end",
    "calendar",
    "on_closed_day",
    "spread",
    "misfire",
    "tags",
    "params",
)


class TriggerForm(Form):
    # Its place among the stored triggers, if it is one of them.
    place = forms.IntegerField(required=False, min_value=0, widget=forms.HiddenInput)
    rule = forms.ChoiceField(
        label=_("Repeats"),
        initial="cron",
        widget=forms.RadioSelect,
        choices=[
            ("cron", _("Cron")),
            ("every", _("Interval")),
            ("business_day", _("Business day")),
            ("at", _("Once")),
        ],
    )
    cron = line(
        _("Cron expression"),
        _("Five fields as in cron (minute, hour, day, month, weekday), or six or seven as in Quartz."),
        "0 6 * * MON-FRI",
        list="cron-examples",
    )
    every = line(_("Every"), _("Such as 30s, 5m, 1h30m or 7d."), "15m")
    at = WallTime(_("Date and time"))
    business_day = line(_("Business day of the month"), _("5 is the fifth, and -1 the last."), "5")
    time = line(_("Time of day"), example="06:00")
    timezone = line(_("Time zone"), list="zones")
    calendar = choice(_("Calendar"), ())
    on_closed_day = choice(_("On a closed day"), OnClosedDay.choices)
    name = line(_("Trigger name"))
    start = WallTime(_("Not before"))
    end = WallTime(_("Not after"))
    spread = line(
        _("Spread"), _("Delays it by a fixed share of this, so that jobs do not all start together."), "5m"
    )
    misfire = choice(_("Late slots"), Misfire.choices, _("After an outage, or behind a busy worker."))
    tags = Lines(_("Own tags"), _("One a line. They replace the job's."))
    params = Json(_("Own parameters"), _("JSON, laid over the job's."))

    def __init__(self, *args: Any, calendars: Sequence[str], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["timezone"].initial = timezone.get_current_timezone_name()
        self.fields["calendar"].choices = [("", _("None")), *zip(calendars, calendars, strict=True)]  # type: ignore[attr-defined]

    @staticmethod
    def initial_of(place: int | None, trigger: Definition) -> dict[str, Any]:
        moments = {key: wall_time(trigger[key]) for key in _MOMENTS if key in trigger}
        rule = next((rule for rule in RULES if rule in trigger), "cron")
        return trigger | moments | {"place": place, "rule": rule}

    @property
    def unfolded(self) -> bool:
        """Whether something under "More options" is set or wrong."""
        keys = ("name", "start", "end", "spread", "tags", "params")
        return any(self[key].value() or self[key].errors for key in keys)

    def has_changed(self) -> bool:
        """Or the formset would drop a new trigger that was left blank, and save a job that never runs."""
        return True

    def as_data(self, stored: Sequence[Definition] = ()) -> dict[str, Any]:
        given = self.cleaned_data
        own = ("business_day", "time") if given["rule"] == "business_day" else (given["rule"],)
        data = without_blanks({key: given[key] for key in (*own, *_SHARED)})
        if "calendar" not in data:
            data.pop("on_closed_day", None)
        # Said outright, or a trigger that moves up would take over the pause of a removed one.
        if given["place"] is None or given["place"] >= len(stored):
            return data | {"paused": False}
        former = stored[given["place"]]
        return data | _untouched_moments(data, former) | {"paused": bool(former.get("paused"))}

    def add_fault(self, path: tuple[str | int, ...], message: str) -> None:
        rule = self["rule"].value()
        super().add_fault((rule,) if path[:1] and path[0] in RULES else path, message)


def _untouched_moments(data: dict[str, Any], stored: Definition) -> dict[str, Any]:
    """A browser's field holds neither fractions of a second nor which pass of a repeated hour is meant."""
    return {
        key: moment
        for key in _MOMENTS
        if (moment := stored.get(key))
        and data.get("timezone") == stored.get("timezone")
        and wall_time(moment) in (data.get(key), f"{data.get(key)}:00")
    }
