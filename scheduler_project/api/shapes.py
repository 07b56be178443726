"""What many routes share: pages, instants, bodies and the router that renders the facade's views."""

from base64 import b64decode, urlsafe_b64encode
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import wraps
from http import HTTPStatus
from typing import Annotated, Any, Generic, TypeVar

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router
from ninja.errors import HttpError
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic_core import to_json

from executors.errors import Refused
from scheduler_project.api.errors import Error
from triggers.specs.times import instant

T = TypeVar("T")

USUAL_PAGE = 50
LONGEST_PAGE = 500
_LARGEST_ID = 2**63 - 1
# Ninja would build a model for each error of each route, which takes a fifth of the web server's start.
# So it is given only 400, and the others refer to the schema of that one.
_OTHER_ERRORS = {
    status: {
        "description": HTTPStatus(status).phrase,
        "content": {"application/json": {"schema": {"$ref": f"#/components/schemas/{Error.__name__}"}}},
    }
    for status in (401, 403, 404, 409, 413, 422, 429, 503)
}
# The web server answers this itself, and not in JSON.
_ADDRESS_TOO_LONG = 414


def _aware(value: object) -> datetime:
    # In a query, an offset's + arrives as a space unless it was escaped.
    typed = value[:19] + value[19:].rstrip().replace(" ", "+") if isinstance(value, str) else value
    if (moment := instant(typed, suggest_offset=True)).utcoffset() is None:
        raise ValueError("Add an offset, such as -03:00 or Z.")
    if moment.year > 9000:
        raise ValueError("The year must be 9000 or earlier.")
    return moment


Instant = Annotated[datetime, BeforeValidator(_aware)]
Id = Annotated[int, Field(ge=0, le=_LARGEST_ID)]
Limit = Annotated[int, Query(ge=1, le=LONGEST_PAGE)]
Cursor = Annotated[str | None, Query(description="The `next` of the page before.")]
IfRevision = Annotated[
    str | None,
    Query(
        description="Save only if it still has this `revision`, or with `none` only if it is new. Else 409."
    ),
]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)


class Page(BaseModel, Generic[T]):
    items: Sequence[T]
    next: str | None = Field(None, description="Pass it as `cursor` for the next page. Null on the last.")


def page(items: Sequence[T], limit: int, key: Callable[[T], object]) -> Page[T]:
    """`items` were fetched with a limit of one more, which shows whether there is a next page."""
    cursor = urlsafe_b64encode(str(key(items[limit - 1])).encode()).decode() if items[limit:] else None
    return Page.model_construct(items=items[:limit], next=cursor and cursor.rstrip("="))


def whole(items: Sequence[T]) -> Page[T]:
    return Page.model_construct(items=items, next=None)


def key_in(cursor: str | None, read: Callable[[str], T]) -> T | None:
    try:
        return (
            read(b64decode(cursor + "=" * (-len(cursor) % 4), "-_", validate=True).decode())
            if cursor
            else None
        )
    except ValueError:
        raise Refused("That is not a cursor. Pass the `next` of the page before.") from None


def file_in(request: HttpRequest, largest: int) -> bytes:
    content = request.read(largest + 1)
    if len(content) > largest:
        raise HttpError(413, f"The file is over {largest:,} bytes. Split it.")
    if len(content) < int(request.headers.get("Content-Length") or 0):
        raise HttpError(400, "The file was cut short on its way. Send it again.")
    return content


def takes_file(media_type: str, example: str) -> dict[str, Any]:
    return {"requestBody": {"content": {media_type: {"schema": {"type": "string", "examples": [example]}}}}}


class Routes(Router):
    """`response` only documents. A view is rendered unchecked, so that a broken row can still be seen."""

    def add_api_operation(self, path: str, methods: list[str], view_func: Any, **options: Any) -> None:
        response = options["response"]
        [(status, model)] = response.items() if isinstance(response, dict) else [(200, response)]
        status = 204 if model is None else status

        @wraps(view_func)
        def render(*args: Any, **kwargs: Any) -> HttpResponse:
            result = view_func(*args, **kwargs)
            if isinstance(result, HttpResponse):
                return result
            return HttpResponse(b"" if model is None else to_json(result), "application/json", status)

        extra = options.get("openapi_extra") or {}
        options |= {
            "response": {status: model, 400: Error, _ADDRESS_TOO_LONG: None},
            "openapi_extra": extra | {"responses": _OTHER_ERRORS | extra.get("responses", {})},
            "operation_id": view_func.__name__,
        }
        super().add_api_operation(path, methods, render, **options)
