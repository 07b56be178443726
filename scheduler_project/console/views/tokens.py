"""Keys to the REST API."""

from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from scheduler_project.console.forms.tokens import TokenForm
from scheduler_project.console.pages import action, page, typed
from scheduler_project.console.scheduler import ConsoleScheduler


def listing(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    form, made = TokenForm(request.POST or None, scheduler), None
    if form.is_valid():
        with form.showing_refusals():
            # Shown in this answer: a redirect would have to carry it in the session or a cookie.
            made, form = scheduler.create_token(**form.cleaned_data), TokenForm(None, scheduler)
    return page(request, "tokens", _("API tokens"), tokens=scheduler.tokens(), form=form, made=made)


@action
def revoke(request: HttpRequest, scheduler: ConsoleScheduler) -> str:
    scheduler.revoke_token(typed(request, "name"))
    return _("Revoked. It has stopped working.")
