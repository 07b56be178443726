"""Who could take work at one instant, as plain values."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple, Self
from uuid import UUID

from django.conf import settings

from executors.models import Company, Executor, ExecutorStatus, Tag, judge
from executors.offers import Offer, offer_of


class ExecutorState(NamedTuple):
    """An executor. An empty `companies` means that it serves all. Version 0.1.0 gives no `processes`."""

    id: int
    uuid: UUID
    name: str
    status: ExecutorStatus
    concurrency: int = 1
    companies: frozenset[str] = frozenset()
    processes: int | None = None
    boot_id: UUID = UUID(int=0)

    @property
    def available(self) -> bool:
        return self.status == ExecutorStatus.ONLINE

    @property
    def process_limit(self) -> int:
        return self.processes or self.concurrency

    def serves(self, slug: str) -> bool:
        return not self.companies or slug in self.companies


class TagState(NamedTuple):
    """A tag. `consumed` says that its executor already listens on the tag's queue."""

    tag_id: int
    name: str
    executor_id: int
    consumed: bool = True


class CompanyState(NamedTuple):
    """A company. Its tags are keyed by their case-folded names."""

    slug: str
    primary_id: int | None
    tags: Mapping[str, TagState]
    chosen_primary_id: int | None = None
    primary_owed_to: Sequence[int] = ()


@dataclass(frozen=True)
class Roster:
    """`executors` come oldest boot first, the order in which they are offered a vacant primary role."""

    ha: bool
    executors: Mapping[int, ExecutorState]
    companies: Mapping[int, CompanyState]
    # Of the available executors, where there is a choice between them.
    offers: Mapping[int, Offer] = field(default_factory=dict)

    @classmethod
    def load(cls, now: datetime, company_ids: Collection[int]) -> Self:
        ha, executors = settings.AGENDA.ha_enabled, load_executors(now)
        companies = _load_companies(company_ids, with_tags=ha) if company_ids else {}
        offers = {key: offer_of(key, one.boot_id) for key, one in executors.items() if ha and one.available}
        return cls(ha, executors, companies, offers)

    def has_handler(self, executor: ExecutorState, handler: str, company: CompanyState) -> bool:
        """`handler` is as `Job.handler` gives it."""
        offer = self.offers.get(executor.id)
        return not handler or offer is None or offer.has(handler, company.slug)

    def without(self, executor_id: int) -> Self:
        """The roster as it would settle if that executor were gone."""
        executors = dict(self.executors)
        executors[executor_id] = executors[executor_id]._replace(status=ExecutorStatus.OFFLINE)
        return replace(self, executors=executors).settled()

    def settled(self) -> Self:
        """With each company's primary as the next elections will leave it."""
        companies = {
            key: company._replace(primary_id=rightful_primary(self.executors, company))
            for key, company in self.companies.items()
        }
        return replace(self, companies=companies)


def rightful_primary(executors: Mapping[int, ExecutorState], company: CompanyState) -> int | None:
    """The operator's choice, else one that is back from maintenance, else the holder, else the oldest boot.

    With none available the holder stays.
    """
    fit = [key for key, executor in executors.items() if executor.available and executor.serves(company.slug)]
    preferred = (company.chosen_primary_id, *company.primary_owed_to, company.primary_id, *fit)
    return next((key for key in preferred if key in fit), company.primary_id)


def load_executors(now: datetime) -> dict[int, ExecutorState]:
    rows = Executor.objects.order_by("booted_at", "id").values_list(
        *("id", "uuid", "name", "concurrency", "companies", "processes", "boot_id"),
        *("responsive_until", "alive_until", "consuming", "draining", "maintenance"),
    )
    return {
        key: ExecutorState(
            key, uuid, name, judge(now, *state), concurrency, frozenset(companies), processes, boot
        )
        for key, uuid, name, concurrency, companies, processes, boot, *state in rows
    }


def _load_companies(company_ids: Collection[int], *, with_tags: bool) -> dict[int, CompanyState]:
    tags: dict[int, dict[str, TagState]] = {key: {} for key in company_ids}
    if with_tags:
        for company_id, key, name, executor_id, consumer, boot_id in Tag.objects.filter(
            company_id__in=company_ids
        ).values_list("company_id", "id", "name", "executor_id", "consumer_boot_id", "executor__boot_id"):
            tags[company_id][name.casefold()] = TagState(key, name, executor_id, consumer == boot_id)
    companies = Company.objects.filter(id__in=company_ids).order_by()
    return {
        key: CompanyState(slug, primary_id, tags[key], chosen_id, owed_to or ())
        for key, slug, primary_id, chosen_id, owed_to in companies.values_list(
            "id", "slug", "primary_id", "chosen_primary_id", "primary_owed_to"
        )
    }
