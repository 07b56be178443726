"""Putting the company on hold, and ending that."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from executors.models import Role
from scheduler_project.console.forms.holds import EndHoldForm, HoldForm
from scheduler_project.console.pages import go_to, page, revision
from scheduler_project.console.scheduler import ConsoleScheduler


def begin(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    scheduler.require(Role.OPERATOR)
    form = HoldForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        with form.showing_refusals():
            scheduler.hold(form.cleaned_data["duration"], if_revision=revision(request))
            return go_to(scheduler, "now")
    return page(request, "hold", _("Put on hold"), form=form)


def end(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    scheduler.require(Role.OPERATOR)
    form = EndHoldForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        with form.showing_refusals():
            skipped = scheduler.end_hold(**form.cleaned_data).skipped
            messages.success(request, _("The company is not on hold any more."))
            if skipped:
                told = ngettext("%(count)s execution skipped.", "%(count)s executions skipped.", skipped)
                messages.success(request, told % {"count": skipped})
            return go_to(scheduler, "now")
    return page(request, "end_hold", _("End the hold"), form=form)
