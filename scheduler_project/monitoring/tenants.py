"""Readiness in multi-tenant mode: what all companies share, and what each has of its own."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import get_args

from django.db import connection
from prometheus_client.core import GaugeMetricFamily, Metric

from executors import companies, secrets
from executors.clock import database_now
from executors.errors import NotFound
from executors.models import Company, Secret
from executors.roster import load_executors
from health.breaker import BreakerState, CircuitOpen
from health.checking import check_for_error
from health.dependencies import probe_for_url
from health.endpoints import TENANT_MANAGER, Tenancy, TenantNotFound
from health.probes import Check, Probe
from health.redaction import MASK, redact, sensitive_parts
from health.sharing import SharedTurns
from orchestration.metrics.reading import PROBES, brief_connection, turn_among

_SEE_THE_TENANT = Check("n/a", reason="multi-tenant: see /readyz/tenant/:id")
_EXECUTOR = "executor"


class Tenants:
    def __init__(self, database: Probe, broker: Probe) -> None:
        self._shared = (database, broker)
        self._tls = database.tls
        self._breaker = companies.breaker()
        # Anybody can ask about any company. One such lookup at a time queues with the server's own probes.
        self._lookups = SharedTurns()

    def global_probes(self) -> list[Probe]:
        return [
            *(replace(probe, run=lambda: _SEE_THE_TENANT) for probe in self._shared),
            Probe(TENANT_MANAGER, self._resolve_default, self._tls),
            *(replace(probe, name="multi_tenant_redis") for probe in self._shared if probe.name == "redis"),
        ]

    def tenancy(self) -> Tenancy:
        return Tenancy(self._probes_of, self._shared, self._described)

    def _resolve_default(self) -> Check:
        try:
            with brief_connection(PROBES):
                self._resolve(companies.DEFAULT)
        except Exception as error:
            return self._described(check_for_error(error))
        return self._described(Check("up"))

    def _resolve(self, slug: str) -> Company:
        company = companies.resolve(slug)
        if connection.vendor == "postgresql":  # With the default sslmode, only a connection knows.
            self._tls = connection.connection.pgconn.ssl_in_use
        return company

    def _described(self, lookup: Check) -> Check:
        state, refused = self._breaker.state, str(CircuitOpen())
        if state == "open" and lookup.error != refused:  # This very failure has opened it.
            lookup = Check("down", error=refused, reason=lookup.error)
        elif state == "half-open" and lookup.error == refused:
            lookup = Check("degraded", reason="a trial lookup is under way")
        return replace(lookup, tls=self._tls, breaker_state=state)

    def _probes_of(self, slug: str) -> list[Probe]:
        if not slug.strip():  # To `resolve`, that means the default company.
            raise TenantNotFound
        with turn_among(self._lookups), brief_connection(PROBES):
            try:
                company = self._resolve(slug)
            except NotFound:
                raise TenantNotFound from None
            connections = list(company.secrets.filter(is_connection=True))
            servers = load_executors(database_now()).values()
        served = any(server.available and server.serves(company.slug) for server in servers)
        executor = (
            Check("up") if served else Check("down", reason="no available executor serves this company")
        )
        return [Probe(_EXECUTOR, lambda: executor), *map(self._probe_of, connections)]

    def _probe_of(self, secret: Secret) -> Probe:
        taken = (TENANT_MANAGER, _EXECUTOR, "draining", *(probe.name for probe in self._shared))
        name = f"company_{secret.name}" if secret.name in taken else secret.name
        try:
            url = secrets.reveal(secret)
            probe = probe_for_url(name, url)
        except Exception as error:  # One connection that cannot be read must not hide the others.
            unreadable = check_for_error(error)
            return Probe(name, lambda: unreadable)
        return replace(probe, run=partial(_without_secrets, probe, url))


def _without_secrets(probe: Probe, url: str) -> Check | None:
    """Not by `keep_secret`, which would blank one company's password in what the others are shown."""
    try:
        return probe.run()
    except Exception as error:
        message = str(error) or type(error).__name__
        for part in sorted(sensitive_parts(url), key=len, reverse=True):
            message = message.replace(part, MASK)
        raise ConnectionError(redact(message)) from None


class BreakerGauge:
    def collect(self) -> Iterator[Metric]:
        current = companies.breaker().state
        gauge = GaugeMetricFamily(
            "agenda_tenant_breaker_state",
            "The breaker on company resolution: 1 for the state that it is in.",
            labels=["state"],
        )
        for state in get_args(BreakerState):
            gauge.add_metric([state], state == current)
        yield gauge
