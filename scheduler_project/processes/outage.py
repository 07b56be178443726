from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin
from django.utils.log import log_response

from executors import encoding, sessions
from health.breaker import CircuitOpen
from scheduler_project.console.refusals import translated


class DatabaseOutageMiddleware(MiddlewareMixin):
    """Answers 503 while the database is away, which tells a proxy or a client to try again.

    A character that the database cannot store, as in a search, is the request's fault.
    """

    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        if refusal := encoding.refusal_for(exception):
            return HttpResponse(f"{translated(str(refusal))}\n", "text/plain; charset=utf-8", status=400)
        if not (isinstance(exception, CircuitOpen) or sessions.is_outage(exception)):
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
