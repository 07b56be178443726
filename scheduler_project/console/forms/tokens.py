from datetime import timedelta
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.translation import gettext_lazy as _

from executors.models import Role
from scheduler_project.console.forms.base import Form
from scheduler_project.console.forms.fields import flag
from scheduler_project.console.scheduler import ConsoleScheduler


class TokenForm(Form):
    """Its cleaned data are arguments of `Scheduler.create_token`."""

    name = forms.CharField(label=_("Name of the token"), widget=forms.TextInput({"autocomplete": "off"}))
    role = forms.ChoiceField(label=_("Role"), choices=Role.choices)
    expires_in = forms.TypedChoiceField(
        label=_("Expires"),
        required=False,
        initial=365,
        choices=[(30, _("In 30 days")), (90, _("In 90 days")), (365, _("In a year")), ("", _("Never"))],
        coerce=lambda days: timedelta(days=int(days)),
        empty_value=None,
    )
    server_access = flag(_("server access"))

    def __init__(self, data: QueryDict | None, scheduler: ConsoleScheduler, **kwargs: Any) -> None:
        super().__init__(data, **kwargs)
        if not scheduler.grant.server_access:
            del self.fields["server_access"]
