"""Keys to the REST API."""

from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from scheduler_project.console.desk import Desk
from scheduler_project.console.forms.tokens import TokenForm
from scheduler_project.console.pages import action, page, typed


def listing(request: HttpRequest, desk: Desk) -> HttpResponse:
    form, made = TokenForm(request.POST or None, desk), None
    if form.is_valid():
        with form.showing_refusals():
            # Shown in this answer: a redirect would have to carry it in the session or a cookie.
            made, form = desk.create_token(**form.cleaned_data), TokenForm(None, desk)
    return page(request, "tokens", _("API tokens"), tokens=desk.tokens(), form=form, made=made)


@action
def revoke(request: HttpRequest, desk: Desk) -> str:
    desk.revoke_token(typed(request, "name"))
    return _("Revoked. It has stopped working.")
