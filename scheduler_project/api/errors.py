"""The one shape of an error, and what each failure becomes."""

from collections.abc import Iterable

from django.core.exceptions import RequestDataTooBig, SuspiciousOperation
from django.http import HttpRequest, HttpResponse, UnreadablePostError
from django.http.multipartparser import MultiPartParserError
from django.utils.log import log_response
from ninja.errors import AuthenticationError, HttpError
from pydantic import BaseModel, Field

from executors import encoding, sessions
from executors.errors import Forbidden, NotFound, Refused, Stale
from health.breaker import CircuitOpen
from triggers.specs import Fault, Invalid

_CODES = {
    400: "refused",
    401: "unauthenticated",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    409: "stale",
    411: "length_required",
    413: "too_large",
    422: "invalid",
    429: "rate_limited",
    500: "internal_error",
    503: "unavailable",
}


class FaultAt(BaseModel):
    key: str = Field(examples=["jobs[0].triggers[1].cron"])
    line: int | None
    message: str
    file: str = Field(
        "", exclude_if=lambda name: not name, description="Of a folder, the file with the line."
    )
    companies: tuple[str, ...] = Field((), exclude_if=lambda slugs: not slugs)


class Problem(BaseModel):
    code: str = Field(examples=["not_found"], description=f"One of: {', '.join(_CODES.values())}.")
    message: str
    faults: list[FaultAt]


class Error(BaseModel):
    error: Problem


class RateLimited(Exception):
    def __init__(self, limit: int, retry_after: int) -> None:
        super().__init__(f"A token may make {limit:,} requests a minute. Try again in {retry_after} s.")
        self.retry_after = retry_after


def error(status: int, message: str, faults: Iterable[Fault] = (), **headers: str) -> HttpResponse:
    found = [FaultAt.model_validate(fault, from_attributes=True) for fault in faults]
    body = Error(error=Problem(code=_CODES[status], message=message, faults=found))
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return HttpResponse(body.model_dump_json(), "application/json", status, headers=named)


def answer(request: HttpRequest, failure: Exception | type[Exception]) -> HttpResponse:
    match failure:
        case Invalid():
            return error(422, str(failure), failure.faults)
        case NotFound():
            return error(404, str(failure))
        case Forbidden():
            return error(403, str(failure))
        case Stale():
            return error(409, str(failure))
        case Refused():
            return error(400, str(failure))
        case AuthenticationError():
            message = "Send a valid token as `Authorization: Bearer TOKEN`. `agenda tokens create` makes one."
            return error(401, message, WWW_Authenticate="Bearer")
        case RateLimited():
            return error(429, str(failure), Retry_After=str(failure.retry_after))
        case HttpError() if isinstance(failure.__cause__, ValueError):
            return error(400, f"The body is not JSON: {failure.__cause__}.")
        case HttpError():
            return error(failure.status_code, str(failure))
        case RequestDataTooBig():
            return error(413, "The body is over 2.5 MB. Many jobs go in a job file, to POST /apply.")
        case SuspiciousOperation() | UnreadablePostError():
            return error(400, "The request could not be read: it is cut short, or has too many parameters.")
        case MultiPartParserError():
            return error(400, "The body is not the multipart/form-data that its Content-Type says.")
        case Exception() if refusal := encoding.refusal_for(failure):
            return error(400, str(refusal))
        case Exception() if isinstance(failure, CircuitOpen) or sessions.is_outage(failure):
            response = error(503, "The database is not available. Try again in a moment.", Retry_After="5")
        case _:
            response = error(500, "Something went wrong in the server. Its log has the details.")
    assert isinstance(failure, Exception)
    log_response("api.failed", response=response, request=request, exception=failure)
    return response
