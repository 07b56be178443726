"""From a slug to its company. Requests, jobs and probes all come this way, behind one breaker."""

from collections.abc import Callable
from functools import cache, partial
from typing import TypeVar

from django.conf import settings
from django.db.models import QuerySet

from executors.errors import NotFound, Refused, phrase
from executors.models import Company
from executors.slugs import DEFAULT as DEFAULT
from executors.slugs import SLUG, checked_slug
from health.breaker import CircuitBreaker

T = TypeVar("T")


def resolve(slug: str | None = None) -> Company:
    """Raises NotFound, or CircuitOpen while lookups keep failing. The default company always exists."""
    slug = (slug or "").strip().lower() or DEFAULT
    if slug != DEFAULT and not settings.AGENDA.multi_tenant_enabled:
        raise NotFound(
            phrase(
                "There is no company {slug!r}: multi-tenant mode is off, so the only one is {default!r}. "
                "Set multi_tenant_enabled (MULTI_TENANT_ENABLED) to have more.",
                slug=slug,
                default=DEFAULT,
            )
        )
    return behind_breaker(partial(_look_up, slug))


def behind_breaker(look_up: Callable[[], T]) -> T:
    """Also for a query that finds a company by other means, as a request's token does."""
    if not settings.AGENDA.multi_tenant_enabled:
        return look_up()
    return breaker().call(look_up, harmless=(NotFound,))


def ensure(slug: str, name: str = "") -> tuple[Company, bool]:
    """The company of that slug, and whether it had to be made."""
    slug = checked_slug(slug)
    if not settings.AGENDA.multi_tenant_enabled:
        return resolve(slug), False
    company, made = Company.objects.get_or_create(slug=slug, defaults={"name": name})
    if company.deleted_at:
        raise Refused(phrase("The company {company} is being deleted. Wait until it is gone.", company=slug))
    return company, made


def every() -> QuerySet[Company]:
    """All that `resolve` would find."""
    resolve()
    rows = Company.objects.filter(deleted_at=None)
    return rows if settings.AGENDA.multi_tenant_enabled else rows.filter(slug=DEFAULT)


def breaker() -> CircuitBreaker:
    config = settings.AGENDA
    return _breaker(
        config.multi_tenant_circuit_breaker_threshold, config.multi_tenant_circuit_breaker_timeout_sec
    )


@cache
def _breaker(threshold: int, timeout: float) -> CircuitBreaker:
    return CircuitBreaker(threshold, timeout)


def _look_up(slug: str) -> Company:
    if slug == DEFAULT:
        return Company.objects.get_or_create(slug=DEFAULT)[0]
    if SLUG.fullmatch(slug) and (company := Company.objects.filter(slug=slug, deleted_at=None).first()):
        return company
    raise unknown_company(slug)


def unknown_company(slug: str) -> NotFound:
    """Also the answer to an outsider, so it offers no names."""
    return NotFound(phrase("There is no company {slug!r}.", slug=slug[:80]))
