"""Who could take work at one instant, as plain values."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple, Self
from uuid import UUID

from django.conf import settings

from executors.models import Company, Executor, ExecutorStatus, Tag, judge


class Server(NamedTuple):
    """An executor. An empty `companies` means that it serves all."""

    id: int
    uuid: UUID
    name: str
    status: ExecutorStatus
    concurrency: int = 1
    companies: frozenset[str] = frozenset()

    @property
    def available(self) -> bool:
        return self.status == ExecutorStatus.ONLINE

    def serves(self, slug: str) -> bool:
        return not self.companies or slug in self.companies


class Binding(NamedTuple):
    """A tag. `consumed` says that its executor already listens on the tag's queue."""

    tag_id: int
    name: str
    executor_id: int
    consumed: bool = True


class Tenant(NamedTuple):
    """A company. Its tags are keyed by their case-folded names."""

    slug: str
    primary_id: int | None
    tags: Mapping[str, Binding]
    chosen_primary_id: int | None = None


@dataclass(frozen=True)
class Roster:
    """`servers` come oldest boot first, the order in which they are offered a vacant primary role."""

    ha: bool
    servers: Mapping[int, Server]
    tenants: Mapping[int, Tenant]

    @classmethod
    def load(cls, now: datetime, company_ids: Collection[int]) -> Self:
        ha = settings.AGENDA.ha_enabled
        return cls(ha, load_servers(now), _load_tenants(company_ids, with_tags=ha) if company_ids else {})

    def without(self, executor_id: int) -> Self:
        """The roster as it would settle if that executor were gone."""
        servers = dict(self.servers)
        servers[executor_id] = servers[executor_id]._replace(status=ExecutorStatus.OFFLINE)
        return replace(self, servers=servers).settled()

    def settled(self) -> Self:
        """With each company's primary as the next elections will leave it."""
        tenants = {
            key: tenant._replace(primary_id=rightful_primary(self.servers, tenant))
            for key, tenant in self.tenants.items()
        }
        return replace(self, tenants=tenants)


def rightful_primary(servers: Mapping[int, Server], tenant: Tenant) -> int | None:
    """The operator's choice, else the holder, else the oldest boot. With none available the holder stays."""
    fit = [key for key, server in servers.items() if server.available and server.serves(tenant.slug)]
    return next(
        (key for key in (tenant.chosen_primary_id, tenant.primary_id, *fit) if key in fit), tenant.primary_id
    )


def load_servers(now: datetime) -> dict[int, Server]:
    rows = Executor.objects.order_by("booted_at", "id").values_list(
        *("id", "uuid", "name", "concurrency", "companies"),
        *("responsive_until", "alive_until", "consuming", "draining", "maintenance"),
    )
    return {
        key: Server(key, uuid, name, judge(now, *state), concurrency, frozenset(companies))
        for key, uuid, name, concurrency, companies, *state in rows
    }


def _load_tenants(company_ids: Collection[int], *, with_tags: bool) -> dict[int, Tenant]:
    tags: dict[int, dict[str, Binding]] = {key: {} for key in company_ids}
    if with_tags:
        for company_id, key, name, executor_id, consumer, boot_id in Tag.objects.filter(
            company_id__in=company_ids
        ).values_list("company_id", "id", "name", "executor_id", "consumer_boot_id", "executor__boot_id"):
            tags[company_id][name.casefold()] = Binding(key, name, executor_id, consumer == boot_id)
    companies = Company.objects.filter(id__in=company_ids).order_by()
    return {
        key: Tenant(slug, primary_id, tags[key], chosen_id)
        for key, slug, primary_id, chosen_id in companies.values_list(
            "id", "slug", "primary_id", "chosen_primary_id"
        )
    }
