"""Listing silences, beginning one and ending it: in one company, or in all."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from executors.models import Role
from scheduler_project.console.forms.silences import SilenceForm
from scheduler_project.console.pages import action, go_to, page, typed
from scheduler_project.console.scheduler import ConsoleScope
from scheduler_project.console.templatetags.companies import some
from scheduler_project.console.views.all_companies import noting_the_barred
from scheduler_project.facade.all_companies.actions import Done


def listing(request: HttpRequest, scheduler: ConsoleScope) -> HttpResponse:
    return page(request, "silences", _("Alerts"))


def begin(request: HttpRequest, scheduler: ConsoleScope) -> HttpResponse:
    scheduler.require(Role.OPERATOR)
    sent = request.POST if request.method == "POST" else None
    form = SilenceForm(sent, initial={"job": typed(request, "job")})
    if form.is_valid():
        given = form.cleaned_data
        with form.showing_refusals():
            done = scheduler.silence(given["job"] or None, duration=given["duration"], reason=given["reason"])
            if isinstance(done, Done):
                count = len(noting_the_barred(request, done).results)
                told = ngettext("Silenced in %(count)s company.", "Silenced in %(count)s companies.", count)
                messages.success(request, told % {"count": count})
            begun = done.results.values() if isinstance(done, Done) else [done]
            if shortened := [one.company for one in begun if one.cut_short]:
                told = _("It has replaced a longer silence in %(companies)s.")
                messages.warning(request, told % {"companies": some(shortened)})
            return go_to(scheduler, "silences")
    return page(request, "silence", _("Silence alerts"), form=form)


@action
def end(request: HttpRequest, scheduler: ConsoleScope) -> str:
    done = scheduler.end_silence(typed(request, "job") or None)
    each = noting_the_barred(request, done).results.values() if isinstance(done, Done) else [done]
    if not (count := sum(one.was_on for one in each)):
        return _("That silence had already ended.")
    return ngettext("%(count)s silence ended.", "%(count)s silences ended.", count) % {"count": count}
