"""Times the screens and the API's lists over HTTP, as a signed-in admin and with a token."""

import math
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import httpx

from benchmarks.visitors import CONSOLE, sidebar, signed_in

_API = "/api/v1/"
# The first is a whole job file, and the others cannot be asked without naming jobs.
_NOT_PLAIN_LISTS = ("/export", "/placements", "/versions")
_NOT_OF_A_COMPANY = (f"{_API}all-companies/", f"{_API}shared/")


def time_all(bench, agenda, rows):
    [(execution,)] = agenda.sql("SELECT min(id) FROM orchestration_execution WHERE dead_letter")
    with signed_in_with_a_token(bench, agenda) as client:
        paths = [*_screens(client, agenda, execution), *_api_lists(client, agenda, execution)]
        time_paths(bench, "pages", agenda, client, list(dict.fromkeys(paths)), rows)


@contextmanager
def signed_in_with_a_token(bench, agenda, *options):
    with signed_in(agenda, bench.cap) as client:
        token = agenda.site.cli("tokens", "create", "bench", "--role", "admin", *options).stdout.strip()
        client.headers["Authorization"] = f"Bearer {token}"
        yield client


def time_paths(bench, case, agenda, client, paths, rows):
    for path in paths:  # The first request to a view compiles its template.
        _seconds(client, path)
    runs = []
    for _ in range(bench.runs):
        times = {path: _seconds(client, path) for path in paths}
        runs.append({"rows": rows, "slowest": max(times.values()), "pages": times})
        bench.record(case, agenda, runs)
    for path in sorted(times, key=times.get, reverse=True)[:10]:
        print(f"  {times[path] * 1000:6.0f} ms  {path}")


def _screens(client, agenda, execution):
    """Whatever the sidebar leads to, and the screens and filters behind those."""
    behind = [
        "jobs/?q=job-77",
        "jobs/?state=paused",
        "jobs/names/?q=77",
        *(f"job/{page}?name=job-77" for page in ("", "edit/", "run/", "backfill/")),
        "history/grid/",
        "history/grid/?span=week",
        "history/dead-letters/",
        "history/?status=unsuccessful",
        *(f"history/?{query}" for query in _history_filters(agenda, "%Y-%m-%dT%H:%M")),
        f"executions/{execution}/",
        f"executors/{agenda.site.uuid}/moves/",
    ]
    return [*sidebar(client), *(CONSOLE + path for path in behind)]


def _api_lists(client, agenda, execution):
    """Every GET in the API's own description, and the filters of the long lists."""
    described = client.get(f"{_API}openapi.json").raise_for_status().json()["paths"]
    names = {"name": "job-77", "id": execution, "executor": agenda.site.name}
    return [
        *(
            path.format(**names)
            for path, methods in described.items()
            if "get" in methods
            and not path.endswith(_NOT_PLAIN_LISTS)
            and not path.startswith(_NOT_OF_A_COMPANY)
        ),
        f"{_API}jobs?search=job-77",
        f"{_API}placements?job=job-77",
        f"{_API}versions?job=job-77",
        f"{_API}dead-letters?job=job-77",
        *(f"{_API}executions?{query}" for query in _history_filters(agenda, "%Y-%m-%dT%H:%MZ")),
    ]


def _history_filters(agenda, time_format):
    """Among them are some that nothing matches, which are the ones that tempt a scan."""
    filters = [
        {"job": "job-77"},
        {"job": "job-77", "status": "FAIL"},
        *({"status": status} for status in ("SUCCESS", "FAIL", "RUNNING", "PREPARING", "INTERRUPTED")),
        {"executor": agenda.site.name},
        {"executor": "retired"},
        {"until": (datetime.now(UTC) - timedelta(days=20)).strftime(time_format)},
    ]
    return map(urlencode, filters)


def _seconds(client, path):
    """Infinite for a page that fails, so that it misses the target and the others are still timed."""
    began = time.perf_counter()
    try:
        client.get(path).raise_for_status()
    except httpx.HTTPError as error:
        print(f"  {path} failed: {error}".splitlines()[0], flush=True)
        return math.inf
    return time.perf_counter() - began
