"""The health routes, as a WSGI layer in front of Django: no session, login or Host allow-list applies."""

import json
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from http import HTTPStatus
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from prometheus_client.registry import Collector

from health import metrics
from health.checking import Outcome, check_for_error, run_probes, start_probes
from health.probes import Check, Probe, deadline_for
from health.runner import Runner
from health.self_probe import SelfProbe

TENANT_ROUTE = "/readyz/tenant/"
TENANT_MANAGER = "tenant_manager"
LONGEST_TENANT_ID = 255
# Anybody can ask for any id, so the lookups of all companies share one bound.
MOST_TENANT_LOOKUPS = 8

_DRAINING = {"draining": Outcome(Check("down", reason="graceful drain in progress"))}
_STARTING = {"executor": Outcome(Check("down", reason="not yet registered, synced and in the election"))}


class TenantNotFound(LookupError):
    """No company has this id."""


@dataclass(frozen=True)
class Tenancy:
    """What `/readyz/tenant/:id` asks."""

    # Finds a company's own probes, or raises TenantNotFound. It may block: it has a thread and a deadline.
    probes_of: Callable[[str], Sequence[Probe]]
    # Those of what all companies use. They run even when the company cannot be looked up.
    shared_probes: Sequence[Probe] = ()
    # Adds to the lookup's check what only the caller knows, such as its breaker's state.
    describe_lookup: Callable[[Check], Check] = lambda check: check


@dataclass(frozen=True)
class _Response:
    status: HTTPStatus
    body: bytes
    content_type: str = "application/json"


def _json(status: HTTPStatus, /, **body: object) -> _Response:
    return _Response(status, json.dumps(body, separators=(",", ":")).encode())


class Health:
    """One process's answers to `/health`, `/readyz`, `/readyz/tenant/:id`, `/metrics` and `/version`.

    `probes`, `started`, `stall` and `draining` are called on the request's thread and must not block. `stall`
    gives the reason why an executor starts nothing. Without `tenancy`, multi-tenant mode is off.
    """

    def __init__(
        self,
        probes: Callable[[], Sequence[Probe]],
        *,
        version: str,
        deployment_mode: str,
        draining: Callable[[], bool],
        started: Callable[[], bool] = lambda: True,
        stall: Callable[[], str | None] = lambda: None,
        tenancy: Tenancy | None = None,
        serves_version: bool = False,
        collectors: Sequence[Collector] = (),
    ) -> None:
        self._probes = probes
        self._version = version
        self._deployment_mode = deployment_mode
        self._draining = draining
        self._started = started
        self._reloaded = False
        self._stall = stall
        self._tenancy = tenancy
        self._collectors = tuple(collectors)
        self._lookups = Runner(capacity=MOST_TENANT_LOOKUPS)
        self._self_probe = SelfProbe(self._probe_for_boot)
        self._routes = {"/health": self._health, "/readyz": self._readyz, "/metrics": self._metrics}
        if serves_version:
            self._routes["/version"] = self._version_and_date

    def start_self_probe(self, *, reloaded: bool = False) -> None:
        """Probe in the background until every dependency passes; `/health` answers 503 until then."""
        self._reloaded = reloaded  # Then `/health` does not wait for it: the server was alive already.
        self._self_probe.start()

    def wsgi(self, application: WSGIApplication | None = None) -> WSGIApplication:
        """A WSGI application that answers the health routes and hands all else to `application`."""

        def with_health(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
            route = self._route(environ.get("PATH_INFO", "").removesuffix("/"))
            if route is None and application is not None:
                return application(environ, start_response)
            method = environ["REQUEST_METHOD"]
            headers = [("Cache-Control", "no-store"), ("X-Content-Type-Options", "nosniff")]
            if route is None:
                response = _json(HTTPStatus.NOT_FOUND, error="not found")
            elif method in ("GET", "HEAD"):
                response = route()
            else:
                response = _json(HTTPStatus.METHOD_NOT_ALLOWED, error="method not allowed")
                headers.append(("Allow", "GET, HEAD"))
            headers += [("Content-Type", response.content_type), ("Content-Length", str(len(response.body)))]
            start_response(f"{response.status.value} {response.status.phrase}", headers)
            return [] if method == "HEAD" else [response.body]

        return with_health

    def _route(self, path: str) -> Callable[[], _Response] | None:
        if path.startswith(TENANT_ROUTE):
            # WSGI hands over the path's bytes as Latin-1.
            tenant_id = path.removeprefix(TENANT_ROUTE).encode("latin-1").decode(errors="replace")
            return partial(self._tenant_readyz, tenant_id)
        return self._routes.get(path)

    def _health(self) -> _Response:
        if self._self_probe.has_passed() or self._reloaded:
            return _json(HTTPStatus.OK, status="healthy")
        return _json(HTTPStatus.SERVICE_UNAVAILABLE, status="unhealthy", reason="self-probe failed")

    def _readyz(self) -> _Response:
        if self._draining():
            return self._readiness(_DRAINING)
        shared_outcomes = dict if self._self_probe.has_passed() else self._start_shared_probes()
        outcomes = self._probe_all()
        self._self_probe.offer({**outcomes, **shared_outcomes()})
        if reason := self._stall():
            return self._readiness({**outcomes, "executor": Outcome(Check("down", reason=reason))})
        return self._readiness(outcomes if self._started() else {**outcomes, **_STARTING})

    def _tenant_readyz(self, tenant_id: str) -> _Response:
        if self._tenancy is None:
            return _json(HTTPStatus.BAD_REQUEST, error="multi-tenant mode is disabled")
        if self._draining():
            return self._readiness(_DRAINING, tenant_id=tenant_id)
        not_found = _json(HTTPStatus.NOT_FOUND, error="tenant not found", tenant_id=tenant_id)
        # The database would refuse a NUL with an error, and errors open the breaker for every company.
        if len(tenant_id) > LONGEST_TENANT_ID or not tenant_id.isprintable():
            return not_found
        start = time.monotonic()
        shared_outcomes = self._start_shared_probes()
        find_probes = partial(self._tenancy.probes_of, tenant_id)
        lookup = self._lookups.start(tenant_id, find_probes, deadline_for(TENANT_MANAGER))
        try:
            probes, resolution = lookup.result(), Check("up")
        except TenantNotFound:
            return not_found
        except Exception as error:
            probes, resolution = [], check_for_error(error)
        resolved = Outcome.timed(self._tenancy.describe_lookup(resolution), lookup.seconds_since(start))
        own = run_probes(probes, scope=(self, tenant_id))
        outcomes = {**shared_outcomes(), TENANT_MANAGER: resolved, **own}
        return self._readiness(outcomes, label=metrics.company_label, tenant_id=tenant_id)

    def _metrics(self) -> _Response:
        return _Response(HTTPStatus.OK, metrics.exposition(self._collectors), metrics.CONTENT_TYPE)

    def _version_and_date(self) -> _Response:
        return _json(HTTPStatus.OK, version=self._version, requestDate=datetime.now(UTC).isoformat())

    def _start_shared_probes(self) -> Callable[[], dict[str, Outcome]]:
        return start_probes(self._tenancy.shared_probes if self._tenancy else (), scope=(self, None))

    def _probe_for_boot(self) -> Mapping[str, Outcome]:
        """In multi-tenant mode `/readyz` shows the database and the broker as n/a, but a boot needs both."""
        shared_outcomes = self._start_shared_probes()
        return {**self._probe_all(), **shared_outcomes()}

    def _probe_all(self) -> Mapping[str, Outcome]:
        try:
            return run_probes(self._probes(), scope=self)
        except Exception as error:
            return {"probes": Outcome(check_for_error(error))}

    def _readiness(
        self, outcomes: Mapping[str, Outcome], label: Callable[[str], str] = str, **extra: str
    ) -> _Response:
        for name, outcome in outcomes.items():
            metrics.record_check(label(name), outcome.check.status, outcome.milliseconds)
        failing = any(outcome.check.failing for outcome in outcomes.values())
        return _json(
            HTTPStatus.SERVICE_UNAVAILABLE if failing else HTTPStatus.OK,
            status="unhealthy" if failing else "healthy",
            checks={name: outcome.check.as_json() for name, outcome in outcomes.items()},
            version=self._version,
            deployment_mode=self._deployment_mode,
            **extra,
        )
