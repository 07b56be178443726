"""Every setting, with its type, its default and the rules that tie settings together."""

import re
import socket
from pathlib import Path
from typing import Literal, Self
from urllib.parse import unquote, urlsplit
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from executors.limits import Limits
from scheduler_project.config import values
from scheduler_project.config.broker_url import read_broker_url
from scheduler_project.config.values import Interval, Items, Seconds

CONFIG_VARIABLE = "AGENDA_CONFIG"
EVERY_INTERFACE = ("0.0.0.0", "::")
PROBE_PREFIX = "AGENDA_PROBE_"
_DEFAULT_PROCESSES = 32
_USUAL_CELERY_PROCESSES = 4
_RESERVED_QUEUES = ("agenda.executor.", "agenda.tag.", "amq.")

# Hosting platforms and other services already know these by their bare names.
_UNPREFIXED = (
    "database_url",
    "broker_url",
    "server_address",
    "health_port",
    "readyz_",
    "multi_tenant_",
    "deployment_mode",
    "enable_telemetry",
    "otel_",
)
# Not settings of ours, but they steer the libraries inside Agenda and would mislead a job's own.
_LIBRARY_VARIABLES = ("DJANGO_SETTINGS_MODULE", "PROMETHEUS_MULTIPROC_DIR", "OTEL_EXPORTER_OTLP_HEADERS")


class Config(BaseModel):
    """The checked settings. Durations are seconds. `load_config` fills in what defaults to `home`."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    home: Path
    database_url: values.DatabaseUrl = Field(repr=False)
    broker_url: values.BrokerUrl = Field(repr=False)
    task_queues: Items = ()
    prepared_statements: bool = True
    secret_key: str = Field(default="", repr=False)
    old_secret_keys: Items = Field(default=(), repr=False)

    ha_enabled: bool = False
    executor_uuid: UUID | None = None
    executor_name: str = Field(default_factory=socket.gethostname, min_length=1, max_length=100)
    companies: Items = ()
    concurrency: int = Field(default=256, ge=1, le=10_000)
    processes: int | None = Field(default=None, ge=1, le=10_000)
    job_modules: Items = ()
    timezone: values.ZoneName

    ping_interval: Interval = 1.0
    handover_after: Interval = 5.0
    offline_after: Interval = 120.0
    sync_interval: Interval = 15.0
    misfire_grace: Interval = 60.0
    stop_grace: Seconds = 5.0
    drain_grace: Seconds = 30.0
    history_retention: Seconds = 30 * 86400.0
    output_limit: int = Field(default=1_000_000, ge=100)

    server_address: values.Address = "127.0.0.1:8000"
    health_port: values.Port = 4007
    readyz_drain_delay_sec: Seconds = 12.0
    allowed_hosts: Items = ()
    behind_tls_proxy: bool = False
    public_url: values.WebUrl = ""
    api_rate_limit: int = Field(default=3000, ge=1)
    probes: dict[str, values.ProbeUrl] = Field(default_factory=dict, repr=False)

    oidc_issuer: values.Issuer = ""
    oidc_client_id: str = ""
    oidc_client_secret: str = Field(default="", repr=False)
    oidc_scopes: Items = ()
    oidc_groups_claim: str = "groups"
    password_login: bool = True

    smtp_url: values.SmtpUrl = Field(default="", repr=False)
    smtp_from: values.Mailbox = ""

    multi_tenant_enabled: bool = False
    multi_tenant_circuit_breaker_threshold: int = Field(default=5, ge=1)
    multi_tenant_circuit_breaker_timeout_sec: Interval = 30.0

    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"] = "INFO"
    log_format: Literal["text", "json"] = "text"
    deployment_mode: str = "local"
    last_success_series: int = Field(default=0, ge=0, le=20_000)
    enable_telemetry: bool = False
    otel_exporter_otlp_endpoint: str = Field(default="", repr=False)
    otel_resource_service_name: str = ""
    otel_resource_service_version: str = ""
    otel_resource_deployment_environment: str = ""
    otel_library_name: str = ""

    @property
    def host(self) -> str:
        return values.split_address(self.server_address)[0]

    @property
    def port(self) -> int:
        return values.split_address(self.server_address)[1]

    @property
    def browser_url(self) -> str:
        """Where a person finds the screens."""
        host = "localhost" if self.host in EVERY_INTERFACE else values.bracketed(self.host)
        return self.public_url or f"http://{host}:{self.port}"

    def limits(self, celery_concurrency: int | None = None) -> Limits:
        """Celery's own `-c` or `worker_concurrency`, if one is given, counts as setting `concurrency`."""
        concurrency = celery_concurrency or self.concurrency
        is_set = celery_concurrency or "concurrency" in self.model_fields_set
        processes = self.processes or (concurrency if is_set else _DEFAULT_PROCESSES)
        for_celery = celery_concurrency or min(
            processes, _DEFAULT_PROCESSES if is_set else _USUAL_CELERY_PROCESSES
        )
        return Limits(concurrency, min(processes, concurrency), for_celery)

    @property
    def own_variables(self) -> frozenset[str]:
        """Every environment name that configures Agenda. A job's command inherits none of them."""
        probes = (PROBE_PREFIX + name.upper() for name in self.probes)
        return frozenset([CONFIG_VARIABLE, *VARIABLES.values(), *probes, *_LIBRARY_VARIABLES])

    @property
    def secrets(self) -> set[str]:
        """The keys, and the passwords inside URLs, both as written and decoded."""
        urls = [self.database_url, self.broker_url, self.smtp_url, *self.probes.values()]
        passwords = [urlsplit(url).password or "" for url in urls]
        if not self.broker_url.startswith("filesystem:"):
            passwords += read_broker_url(self.broker_url).passwords
        keys = (self.secret_key, *self.old_secret_keys, self.oidc_client_secret)
        return {*keys, *passwords, *map(unquote, passwords)} - {""}

    @field_validator("log_level", mode="before")
    @classmethod
    def _in_capitals(cls, value: str) -> str:
        return value.upper()

    @field_validator("log_format", mode="before")
    @classmethod
    def _in_small_letters(cls, value: str) -> str:
        return value.lower()

    @field_validator("companies")
    @classmethod
    def _as_slugs(cls, companies: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(company.lower() for company in companies)

    @field_validator("oidc_scopes")
    @classmethod
    def _also_split_at_spaces(cls, scopes: tuple[str, ...]) -> tuple[str, ...]:
        """That is how providers' manuals write them."""
        return tuple(" ".join(scopes).split())

    @field_validator("task_queues")
    @classmethod
    def _queue_names(cls, queues: tuple[str, ...]) -> tuple[str, ...]:
        for queue in queues:
            if not re.fullmatch(r"[\w.:-]{1,200}", queue) or queue.startswith(_RESERVED_QUEUES):
                raise ValueError(
                    f"{queue!r} cannot name a queue: use letters, digits and . : - _, "
                    f"and do not begin with {' or '.join(_RESERVED_QUEUES)}"
                )
        return queues

    @field_validator("job_modules")
    @classmethod
    def _importable_names(cls, modules: tuple[str, ...]) -> tuple[str, ...]:
        for module in modules:
            if module.endswith(".py") or not all(map(str.isidentifier, module.split("."))):
                raise ValueError(f"{module!r} is not a module name; for reports/jobs.py write reports.jobs")
        return modules

    @field_validator("readyz_drain_delay_sec", mode="before")
    @classmethod
    def _negative_is_zero(cls, value: object) -> object:
        return 0 if str(value).startswith("-") and str(value)[1:2].isdigit() else value

    @field_validator("readyz_drain_delay_sec")
    @classmethod
    def _at_least_a_second(cls, seconds: float) -> float:
        return max(seconds, 1.0)

    @model_validator(mode="after")
    def _thresholds_in_order(self) -> Self:
        if self.handover_after <= self.ping_interval:
            raise ValueError(
                f"handover_after ({self.handover_after:g} s) must be longer than ping_interval "
                f"({self.ping_interval:g} s), or every executor would look unresponsive between pings"
            )
        if self.offline_after < self.handover_after:
            raise ValueError(
                f"offline_after ({self.offline_after:g} s) must be at least handover_after "
                f"({self.handover_after:g} s)"
            )
        return self

    @model_validator(mode="after")
    def _identity_provider_is_complete(self) -> Self:
        given = [key for key in ("oidc_issuer", "oidc_client_id", "oidc_client_secret") if getattr(self, key)]
        for key in ("oidc_issuer", "oidc_client_id"):
            if given and key not in given:
                raise ValueError(f"{given[0]} also needs {key} ({VARIABLES[key]})")
        return self

    @model_validator(mode="after")
    def _ha_has_what_servers_share(self) -> Self:
        if not self.ha_enabled:
            return self
        if self.database_url.startswith("sqlite:"):
            raise ValueError("ha_enabled needs PostgreSQL, not SQLite: set database_url (DATABASE_URL)")
        if self.broker_url.startswith("filesystem:"):
            raise ValueError(
                "ha_enabled needs Redis or RabbitMQ, not the filesystem broker: set broker_url (BROKER_URL)"
            )
        if not self.secret_key:
            raise ValueError(
                "ha_enabled needs the same secret_key (AGENDA_SECRET_KEY) on every server. If this server "
                f"has run alone, use the one in {self.home / 'secret_key'}"
            )
        return self


VARIABLES = {
    key: key.upper() if key.startswith(_UNPREFIXED) else f"AGENDA_{key.upper()}"
    for key in Config.model_fields
    if key != "probes"
}
