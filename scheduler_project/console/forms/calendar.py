from datetime import date, datetime
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils import timezone
from django.utils.dates import WEEKDAYS_ABBR
from django.utils.translation import gettext_lazy as _

from scheduler_project.console.forms.base import Form, without_blanks
from scheduler_project.console.forms.fields import Lines, flag, line, moment
from triggers.differences import Definition
from triggers.specs import CalendarSpec
from triggers.specs.calendar import WEEKDAYS

DAY_NAMES = {day: WEEKDAYS_ABBR[number] for number, day in enumerate(WEEKDAYS)}
_KEYS = ("country", "subdivision", "market", "optional", "workweek", "closed", "open")


class BlackoutForm(Form):
    start = moment(_("From"), required=True)
    end = moment(_("Until"), required=True)
    reason = line(_("Reason"))


BlackoutForms = forms.formset_factory(BlackoutForm, can_delete=True)


class CalendarForm(Form):
    field_of = {("optional",): "optional_names"}

    name = forms.CharField(label=_("Name"))
    country = line(_("Country"), _("Its public holidays are closed."), "BR")
    subdivision = line(_("State or region"), example="SP")
    market = line(_("Market"), _("An exchange's holidays."), "BVMF")
    optional = flag(_("Also close on all optional holidays"))
    optional_names = Lines(
        _("Or only on these optional holidays"),
        _("One name a line. Brazil's banks close on Carnaval and Corpus Christi."),
        "Carnaval",
    )
    workweek = forms.MultipleChoiceField(
        label=_("Working week"), choices=DAY_NAMES, initial=WEEKDAYS[:5], widget=forms.CheckboxSelectMultiple
    )
    closed = Lines(_("Own closed days"), _("One date a line."), "2027-01-25", rows=4)
    open = Lines(_("Own open days"), _("Open even on a holiday or a weekend."), "2027-11-20", rows=4)

    def __init__(self, data: QueryDict | None, name: str = "", shown: Definition | None = None) -> None:
        """`shown` is as `editable` gives it. With a `name`, that cannot be changed."""
        initial = {"name": name, **(shown or {})}
        if isinstance(initial.get("optional"), list):
            initial |= {"optional": False, "optional_names": initial["optional"]}
        super().__init__(data, initial=initial)
        self.fields["name"].disabled = bool(name)
        windows = [
            window | {key: datetime.fromisoformat(window[key]) for key in ("start", "end")}
            for window in (shown or {}).get("blackouts", ())
        ]
        self.blackouts = BlackoutForms(data, prefix="blackouts", initial=None if data else windows)

    def is_valid(self) -> bool:
        return all([super().is_valid(), self.blackouts.is_valid()])

    def clean_optional_names(self) -> list[str]:
        names: list[str] = self.cleaned_data["optional_names"]
        if names and self.cleaned_data["optional"]:
            raise forms.ValidationError(_("Choose all optional holidays, or name some: one of the two."))
        return names

    def clean_closed(self) -> list[date]:
        return _dates(self.cleaned_data["closed"])

    def clean_open(self) -> list[date]:
        return _dates(self.cleaned_data["open"])

    def as_data(self) -> dict[str, Any]:
        windows = [
            {"start": _iso(given["start"]), "end": _iso(given["end"]), "reason": given["reason"]}
            for form in self.blackouts
            if (given := form.cleaned_data) and not given["DELETE"]
        ]
        data = {key: self.cleaned_data[key] for key in _KEYS} | {"blackouts": windows}
        return without_blanks(data | {"optional": self.cleaned_data["optional_names"] or data["optional"]})


def editable(spec: CalendarSpec) -> Definition:
    """Its windows are in the viewer's zone, as the form sends them back."""
    data = spec.as_data()
    for written, window in zip(data.get("blackouts", ()), spec.blackouts, strict=True):
        written |= {"start": _iso(window.start), "end": _iso(window.end)}
    return data


def _dates(lines: list[str]) -> list[date]:
    """ISO, or as the viewer's language writes a date."""
    days = []
    for text in lines:
        try:
            days.append(forms.DateField().clean(text))
        except forms.ValidationError:
            raise forms.ValidationError(_("“%(text)s” is not a date."), params={"text": text[:40]}) from None
    return days


def _iso(moment: datetime) -> str:
    return timezone.localtime(moment).isoformat()
