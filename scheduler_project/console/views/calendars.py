"""Business calendars, each with the closed days that come next."""

from datetime import date, timedelta
from itertools import islice

from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.translation import gettext as _

from executors.errors import NotFound, Refused
from executors.models import Role
from scheduler_project.console.editing import conflict_of, opened_with, signed
from scheduler_project.console.forms.calendar import DAY_NAMES, CalendarForm, editable
from scheduler_project.console.pages import action, go_to, page, tell_saved, typed
from scheduler_project.console.scheduler import ConsoleScheduler
from scheduler_project.facade.revisions import ABSENT
from triggers.catalog import Names
from triggers.specs import CalendarSpec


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
    name = request.GET.get("name", "")
    known = {one.name: one for one in scheduler.calendars()}
    calendar = known.get(Names("calendar", known).find(name) or "")
    if name and calendar is None and request.method != "POST":
        raise NotFound(_("There is no such calendar."))
    name, stored = (calendar.name, editable(calendar.spec)) if calendar else (name, {})
    opened, conflict = opened_with(request, stored), None
    form = CalendarForm(request.POST or None, name, stored)
    if form.is_valid():
        with form.showing_refusals():
            if calendar is None and "opened" in request.POST:
                raise Refused(_("This calendar was deleted meanwhile. Save again to make it anew."))
            if opened == stored:
                revision = calendar.revision if calendar else ABSENT
                saved = scheduler.save_calendar(
                    form.cleaned_data["name"], form.as_data(), if_revision=revision
                )
                tell_saved(request, saved, _("Saved. The next runs of its triggers have moved with it."))
                return go_to(scheduler, "calendars")
            conflict = conflict_of(
                opened, editable(CalendarSpec.parse(form.as_data())), stored, CalendarSpec.parse
            )
            form, opened = CalendarForm(None, name, conflict.merged), stored
    return page(
        request,
        "calendar",
        name or _("New calendar"),
        form=form,
        opened=signed(opened) if calendar else None,
        conflict=conflict,
    )


@action
def delete(request: HttpRequest, scheduler: ConsoleScheduler) -> str:
    scheduler.delete_calendar(typed(request, "name"))
    return _("Removed.")


def _next_closures(spec: CalendarSpec) -> list[tuple[date, str]]:
    calendar, today = spec.business_calendar(), timezone.localdate()
    days = (today + timedelta(days=ahead) for ahead in range(366))
    closures = ((day, calendar.closure(day)) for day in days)
    return list(islice(((day, why.name) for day, why in closures if why and why.code != "weekend"), 6))
