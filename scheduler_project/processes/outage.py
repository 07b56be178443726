from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin
from django.utils.log import log_response

from health.breaker import CircuitOpen


class DatabaseOutageMiddleware(MiddlewareMixin):
    """Answers 503 while the database is away, which tells a proxy or a client to try again."""

    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        if not isinstance(exception, OperationalError | InterfaceError | CircuitOpen):
            return None
        refused = isinstance(exception, CircuitOpen)
        response = HttpResponse(
            "O banco de dados não está disponível. Tente de novo em instantes.\n"
            f"The database is not available{f' ({exception})' if refused else ''}. Try again in a moment.\n",
            status=503,
            content_type="text/plain; charset=utf-8",
            headers={"Retry-After": "5"},
        )
        cause = None if refused else exception
        log_response("web.database_unavailable", response=response, request=request, exception=cause)
        return response
