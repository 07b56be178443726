from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin
from django.utils.log import log_response


class DatabaseOutageMiddleware(MiddlewareMixin):
    """Answers 503 while the database is away, which tells a proxy or a client to try again."""

    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        if not isinstance(exception, OperationalError | InterfaceError):
            return None
        response = HttpResponse(
            "O banco de dados não está disponível. Tente de novo em instantes.\n"
            "The database is not available. Try again in a moment.\n",
            status=503,
            content_type="text/plain; charset=utf-8",
            headers={"Retry-After": "5"},
        )
        log_response("web.database_unavailable", response=response, request=request, exception=exception)
        return response
