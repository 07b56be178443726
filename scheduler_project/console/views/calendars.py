"""Business calendars, each with the closed days that come next."""

from datetime import date, timedelta
from itertools import islice

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.translation import gettext as _

from executors.errors import NotFound, Refused
from executors.models import Role
from scheduler_project.console.forms.calendar import DAY_NAMES, CalendarForm
from scheduler_project.console.pages import action, go_to, page, typed
from scheduler_project.console.refusals import translated
from scheduler_project.console.scheduler import ConsoleScheduler
from triggers.specs import CalendarSpec, folded


def listing(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    now = timezone.now()
    rows = [
        {
            "calendar": one,
            "workweek": [DAY_NAMES[day] for day in one.spec.workweek],
            "closures": _next_closures(one.spec),
            "blackouts": [window for window in one.spec.blackouts if window.end > now][:3],
        }
        for one in scheduler.calendars()
    ]
    return page(request, "calendars", _("Calendars"), rows=rows)


def edit(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    scheduler.require(Role.ADMIN)
    name, known = request.GET.get("name", ""), {folded(one.name): one for one in scheduler.calendars()}
    stored = known.get(folded(name))
    if name and stored is None:
        raise NotFound(_("There is no such calendar."))
    form = CalendarForm(request.POST or None, stored)
    if form.is_valid():
        with form.showing_refusals():
            if stored is None and folded(form.cleaned_data["name"]) in known:
                raise Refused(_("There is already a calendar of that name."))
            saved = scheduler.save_calendar(form.cleaned_data["name"], form.as_data())
            messages.success(request, _("Saved. The next runs of its triggers have moved with it."))
            for warning in saved.warnings:
                messages.warning(request, translated(warning))
            return go_to(scheduler, "calendars")
    return page(request, "calendar", stored.name if stored else _("New calendar"), form=form)


@action
def delete(request: HttpRequest, scheduler: ConsoleScheduler) -> str:
    scheduler.delete_calendar(typed(request, "name"))
    return _("Removed.")


def _next_closures(spec: CalendarSpec) -> list[tuple[date, str]]:
    calendar, today = spec.business_calendar(), timezone.localdate()
    days = (today + timedelta(days=ahead) for ahead in range(366))
    closures = ((day, calendar.closure(day)) for day in days)
    return list(islice(((day, why.name) for day, why in closures if why and why.code != "weekend"), 6))
