"""What every view answers with: a page, or a message and the way back."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any
from urllib.parse import urlencode

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.translation import get_language
from django.utils.translation import gettext as _

from executors.errors import Forbidden, Refused
from scheduler_project.console.refusals import in_words, translated
from scheduler_project.console.scheduler import ConsoleAllCompanies, ConsoleScope
from scheduler_project.facade.job_views import ApplyResult


def language() -> str:
    return get_language() or "en"


def is_refresh(request: HttpRequest) -> bool:
    """Whether an open page's script sent it, in the background."""
    return "X-Refresh" in request.headers


def address(scope: ConsoleScope | str, route: str, /, *arguments: object, **query: object) -> str:
    """`scope` may be a company's slug. Names go in the query, since they may hold slashes and dots."""
    if isinstance(scope, ConsoleAllCompanies):
        path = reverse(f"admin:all_{route}", args=arguments)
    else:
        path = reverse(
            f"admin:{route}", args=[scope if isinstance(scope, str) else scope.company, *arguments]
        )
    given = urlencode({key: value for key, value in query.items() if value not in (None, "")})
    return f"{path}?{given}" if given else path


def executions_prefix(scope: ConsoleScope | str) -> str:
    """An execution's address, up to its id. `address` is too slow for a page that links to a thousand."""
    return address(scope, "execution", 0).removesuffix("0/")


def page(request: HttpRequest, template: str, title: str, /, **context: Any) -> TemplateResponse:
    return TemplateResponse(request, f"console/{template}.html", {"title": title, **context})


def go_to(scheduler: ConsoleScope, route: str, /, *arguments: object, **query: object) -> HttpResponse:
    return HttpResponseRedirect(address(scheduler, route, *arguments, **query))


def refusal_page(request: HttpRequest, refusal: Exception, status: int) -> HttpResponse:
    titles = {403: _("Not allowed"), 404: _("Not found"), 503: _("Try again in a moment")}
    response = page(request, "refusal", titles.get(status, _("Refused")), reason=in_words(refusal))
    response.status_code = status
    return response


def action(change: Callable[..., str | HttpResponse]) -> Callable[..., HttpResponse]:
    """For a button. What it returns, or its refusal, is told on the page that the button was on."""

    @wraps(change)
    def view(request: HttpRequest, scheduler: ConsoleScope, **arguments: Any) -> HttpResponse:
        try:
            outcome = change(request, scheduler, **arguments)
        except Forbidden:
            raise
        except Refused as refusal:
            messages.error(request, in_words(refusal))
        else:
            if isinstance(outcome, HttpResponse):
                return outcome
            messages.success(request, outcome)
        back = way_back(request)
        return HttpResponseRedirect(back) if back else go_to(scheduler, "now")

    return view


def way_back(request: HttpRequest) -> str | None:
    """The page that the form was on."""
    return local_path(request.POST.get("back", ""))


def local_path(typed: str) -> str | None:
    """Unless a redirect to it would leave this site."""
    is_ours = typed.startswith("/") and url_has_allowed_host_and_scheme(typed, None) and typed.isprintable()
    return typed if is_ours else None


def tell_saved(request: HttpRequest, saved: ApplyResult, text: str) -> None:
    messages.success(request, text)
    tell_warnings(request, saved.warnings)


def tell_warnings(request: HttpRequest, warnings: Iterable[str]) -> None:
    for warning in warnings:
        messages.warning(request, translated(warning))


def typed(request: HttpRequest, name: str) -> str:
    """A field of the form or, failing that, of the query."""
    return (request.POST.get(name) or request.GET.get(name) or "").replace("\0", "").strip()


def revision(request: HttpRequest) -> str | None:
    """That of the thing as the form showed it, for the facade's `if_revision`."""
    return typed(request, "revision") or None


def number(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise Refused(_("“%(text)s” is not a whole number.") % {"text": text[:40]})
    return int(text)


def chosen(request: HttpRequest, name: str) -> list[str]:
    if values := request.POST.getlist(name):
        return values
    raise Refused(_("Nothing is selected. Tick the rows first."))
