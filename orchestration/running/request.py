"""Makes a job's HTTP request, and keeps the answer as its output."""

import ssl
from functools import cache

import httpx

from executors.errors import Refused
from orchestration.running.assignment import Assignment
from orchestration.states import SUCCESS, Outcome, Reason, Status

CONNECT_TIMEOUT = 30.0
# For a job with no timeout of its own: how long the server may stay silent.
SILENCE_TIMEOUT = 3600.0


def run_request(assignment: Assignment) -> Outcome:
    try:
        status = _request(assignment)
    except Refused as error:
        return assignment.failure(Reason.COULD_NOT_START, str(error))
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return assignment.failure(Reason.REQUEST_FAILED, f"{type(error).__name__}: {error}")
    return SUCCESS if 200 <= status < 300 else Outcome(Status.FAIL, Reason.HTTP_STATUS, {"status": status})


def _request(assignment: Assignment) -> int:
    run, output = assignment.run, assignment.recording.output
    options = run.options
    own = assignment.with_secrets(options.get("headers", {}))
    headers = httpx.Headers({"User-Agent": "Agenda"}, encoding="utf-8")
    headers.update({name: value.strip() for name, value in own.items()})
    if assignment.traceparent:
        headers["traceparent"] = assignment.traceparent
    home = httpx.URL(run.target)

    def keep_headers_at_home(request: httpx.Request) -> None:
        # They may hold secrets, and httpx takes only Authorization off a redirect to another host.
        upgraded = (home.scheme, request.url.scheme) == ("http", "https")
        if request.url.netloc != home.netloc or (request.url.scheme != home.scheme and not upgraded):
            for name in own.keys() - {name for name in own if name.lower() == "content-type"}:
                request.headers.pop(name, None)

    body = options.get("body")
    content, json = (body, None) if isinstance(body, str) else (None, body)
    timeout = httpx.Timeout(None if run.timeout else SILENCE_TIMEOUT, connect=CONNECT_TIMEOUT)
    hooks = {"request": [keep_headers_at_home]}
    # A client for each run, so that no cookie passes from one job to another.
    with (
        httpx.Client(
            verify=_certificates(), follow_redirects=True, timeout=timeout, event_hooks=hooks
        ) as client,
        client.stream(
            options.get("method", "GET"), home, headers=headers, content=content, json=json
        ) as response,
    ):
        output.write(f"{response.http_version} {response.status_code} {response.reason_phrase}\n")
        for text in response.iter_text():
            output.write(text)
        return response.status_code


@cache
def _certificates() -> ssl.SSLContext:
    return httpx.create_ssl_context()
