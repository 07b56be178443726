"""Serves the site under the path of `public_url`, whether or not a proxy takes that path off."""

from collections.abc import Callable

from django.conf import settings
from django.core.exceptions import MiddlewareNotUsed
from django.http import HttpRequest, HttpResponse

# Where the routes of urls.py and the static files begin.
_ROOTS = ("/admin/", "/api/v1/", "/static/")


class PathPrefixMiddleware:
    """`FORCE_SCRIPT_NAME` puts the prefix into every link. This takes it off the requests that have it."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        if not settings.FORCE_SCRIPT_NAME:
            raise MiddlewareNotUsed
        self._get_response = get_response
        self._prefix: str = settings.FORCE_SCRIPT_NAME

    def __call__(self, request: HttpRequest) -> HttpResponse:
        request.path_info = request.META["PATH_INFO"] = without_prefix(request.path_info, self._prefix)
        request.path = self._prefix + request.path_info
        return self._get_response(request)


def without_prefix(path: str, prefix: str) -> str:
    """A prefix may look like the start of a route, as /api does, so it comes off only if a route is left."""
    if not path.startswith(prefix):
        return path
    rest = path.removeprefix(prefix)
    if rest in ("", "/"):
        return path if prefix == "/admin" else "/"  # / redirects to /admin/, which would go round for ever.
    return rest if f"{rest}/".startswith(_ROOTS) else path
