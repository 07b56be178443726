"""Puts the routes together, and keeps every answer in English and in the API's own shape."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed
from django.shortcuts import redirect
from django.urls import URLPattern, path, re_path, reverse
from django.utils import translation
from django.views.decorators.csrf import csrf_exempt
from ninja import NinjaAPI, Swagger
from ninja.errors import HttpError, ValidationErrorContext
from ninja.parser import Parser
from pydantic_core import from_json

from scheduler_project.api import errors
from scheduler_project.api.access import COMPANY_HEADER, Token
from scheduler_project.api.routes import (
    alerts,
    all_companies,
    cluster,
    executions,
    files,
    holds,
    jobs,
    one_offs,
    resources,
    shared_alerts,
    silences,
    tenancy,
)
from triggers.specs import Invalid

_DESCRIPTION = f"""All that Agenda's command line and screens do.

Make a token with `agenda tokens create NAME --role ROLE`, and send it as `Authorization: Bearer TOKEN`.
A token acts in its own company. A superuser's token may name another in the header `{COMPANY_HEADER}`,
and reaches them all under `/all-companies`."""


class Api(NinjaAPI):
    def validation_error_from_error_contexts(self, error_contexts: list[ValidationErrorContext[Any]]) -> Any:
        """A wrong parameter or body is worded like a wrong job file."""
        each = (Invalid.of_validation(context.pydantic_validation_error) for context in error_contexts)
        return Invalid(fault for invalid in each for fault in invalid.within("body").faults)


class StrictParser(Parser):
    """Unlike the standard library, it refuses NaN, half a surrogate pair and endless nesting."""

    def parse_body(self, request: HttpRequest) -> Any:
        return from_json(request.body.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)


def _guarded(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    @csrf_exempt
    @wraps(view)
    def guarded(request: HttpRequest, **named: Any) -> HttpResponse:
        # Django would take it for an empty body, and pruning by an empty file deletes every job.
        if "Transfer-Encoding" in request.headers:
            response = errors.error(411, "Send the body with a Content-Length, not in chunks.")
        else:
            with translation.override("en"):
                response = view(request, **named)
        if isinstance(response, HttpResponseNotAllowed):
            allowed = response["Allow"]
            response = errors.error(405, f"This address takes {allowed}.", Allow=allowed)
        response["Content-Language"], response["Cache-Control"] = "en", "no-store"
        return response

    return guarded


def _unknown(request: HttpRequest) -> HttpResponse:
    return errors.error(404, f"There is no such route. They are listed at {reverse('api:openapi-view')}.")


api = Api(
    title="Agenda",
    version="1",
    description=_DESCRIPTION,
    urls_namespace="api",
    auth=Token(),
    parser=StrictParser(),
    # By default the page asks a public service to validate the schema.
    docs=Swagger({"validatorUrl": None}),
)
for _failure in (Exception, HttpError):
    api.add_exception_handler(_failure, errors.answer)
for _module in (
    jobs,
    one_offs,
    executions,
    holds,
    files,
    resources,
    alerts,
    shared_alerts,
    silences,
    cluster,
    tenancy,
):
    api.add_router("", _module.routes)
api.add_router("/all-companies", all_companies.routes)

_patterns, _, app_name = api.urls
urlpatterns = [
    path("", lambda request: redirect("api:openapi-view")),
    *(
        URLPattern(p.pattern, _guarded(p.callback), name=p.name)
        for p in _patterns
        if isinstance(p, URLPattern)
    ),
    re_path("", _guarded(_unknown)),
]
