"""What every part of the facade shares: the company, the actor's rights in it, and the audit trail."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import datetime
from functools import cached_property
from importlib import import_module
from typing import Any, Self

from django.db.models import Q, QuerySet
from django.db.models.expressions import RawSQL
from django.utils import timezone, translation
from pydantic import BaseModel, ConfigDict, SkipValidation

from executors import companies, encoding
from executors.access import Actor, Grant, has_an_admin
from executors.clock import database_now
from executors.errors import Forbidden, phrase
from executors.labels import code_or_label
from executors.locking import locking
from executors.models import Company, Role
from orchestration import wakes
from orchestration.models import AuditEntry
from orchestration.reason_wording import in_the_settings_zone
from triggers.differences import Definition

# Imported at the first wake, since it loads Celery.
wakes.use_app(lambda: import_module("scheduler_project.attachment").sending_app())

# Applying a large file computes for a while between its statements.
_IDLE_TIMEOUT = 60


# For a field that holds a phrase. Validation would make it plain English text.
Worded = SkipValidation[str]


class View(BaseModel):
    """What the facade returns: a frozen copy that says nothing more when the database changes."""

    model_config = ConfigDict(frozen=True)


def id_list(ids: Iterable[int]) -> RawSQL:
    """For `__in`. As parameters, a thousand ids would cost each query more than the database's own work."""
    return RawSQL(", ".join(f"{key:d}" for key in ids) or "NULL", ())


class Core:
    def __init__(self, company: str | Company | None = None, *, actor: Actor | None = None) -> None:
        self._slug = company.slug if isinstance(company, Company) else company
        self._found = company if isinstance(company, Company) else None
        self.actor = actor or Actor.local()

    @cached_property
    def _company(self) -> Company:
        """The one place where isolation is decided: to an outsider, the company does not exist."""
        company = self._found or companies.resolve(self._slug)
        if self.actor.grant_in(company.pk) is None:
            raise companies.unknown_company(company.slug)
        return company

    def _forget_company(self) -> None:
        """It was deleted since it was looked up, or the transaction that made it was rolled back."""
        self._found = None
        vars(self).pop("_company", None)

    def _acting_in(self, company: Company) -> Self:
        return type(self)(company, actor=self.actor)

    @property
    def company(self) -> str:
        """The company's slug."""
        return self._company.slug

    @property
    def grant(self) -> Grant:
        """The actor's role in the company, and whether they may define what reaches into the server."""
        grant = self.actor.grant_in(self._company.pk)
        assert grant is not None
        return grant

    # `AllCompanies` replaces the next three, so whatever reads through them serves it too.

    @property
    def _scope_name(self) -> str:
        return self.company

    def _own(self, path: str = "company", role: Role = Role.VIEWER) -> Q:
        """The company's rows, if the actor has that role in it. `path` leads from a row to its company."""
        return Q((path, self._company)) if self.grant.covers(role) else Q(pk__in=[])

    def _slugs(self, company_ids: Collection[int]) -> dict[int, str]:
        return {self._company.pk: self.company}

    def _own_companies(self) -> QuerySet[Company]:
        """All that the actor belongs to, whichever this is for."""
        rows = companies.every()
        return rows if self.actor.superuser else rows.filter(pk__in=id_list(self.actor.grants))

    def _unset_secrets(self, names: Collection[str]) -> list[str]:
        """Those of `names` that the company has no secret for. With no names it takes no query."""
        stored = self._company.secrets.values_list("name", flat=True) if names else ()
        known = {name.lower() for name in stored}
        return [name for name in names if name.lower() not in known]

    def _has(self, role: Role, company_id: int) -> bool:
        grant = self.actor.grant_in(company_id)
        return grant is not None and grant.covers(role)

    def _require(self, role: Role) -> None:
        if not self.grant.covers(role):
            raise Forbidden(
                phrase(
                    "This needs the role {needed} in {company}, and yours is {own}.",
                    needed=code_or_label(role),
                    company=self.company,
                    own=code_or_label(Role(self.grant.role)),
                )
            )

    def _require_server_access(self, what: str) -> None:
        if not self.grant.server_access:
            raise Forbidden(
                phrase("{what} reaches into the server. Ask a superuser for server access.", what=what)
            )

    def _require_superuser(self, what: str) -> None:
        if not self.actor.superuser:
            raise Forbidden(phrase("{what} is for a superuser: it concerns every company.", what=what))

    def _require_right_to_grant_server_access(self) -> None:
        if not self.actor.superuser:
            raise Forbidden(phrase("Only a superuser grants or withdraws server access."))

    def _has_lost_its_last_admin(self) -> bool:
        """A superuser, and a token that no account made, keep their rights whoever is a member."""
        return not (self.actor.superuser or self.actor.user_id is None or has_an_admin(self._company.pk))

    def _in_own_language(self) -> AbstractContextManager[None]:
        """Screens follow the browser. Programs and terminals get English."""
        return nullcontext() if self.actor.via == "screen" else translation.override("en")

    def _in_own_zone(self, moment: datetime) -> str:
        """Screens follow the viewer. Programs and terminals get the zone of the settings."""
        if self.actor.via == "screen":
            return f"{timezone.localtime(moment):%Y-%m-%d %H:%M:%S}"
        return in_the_settings_zone(moment)

    @contextmanager
    def _changing(self, role: Role | None = None) -> Iterator[datetime]:
        """All or nothing. Checks the role, and gives the database's time."""
        if role:
            self._require(role)
        with encoding.refusing_what_cannot_be_stored(), locking(_IDLE_TIMEOUT):
            yield database_now()

    def _audit(
        self,
        action: str,
        subject: str,
        *,
        shared: bool = False,
        before: Definition | None = None,
        after: Definition | None = None,
        **details: Any,
    ) -> None:
        """`shared` is for what belongs to no company, such as an executor. No secret's value may be given."""
        AuditEntry.objects.create(
            company=None if shared else self._company,
            actor=self.actor.name[:200],
            via=self.actor.via,
            action=action,
            subject=subject[:500],
            details=details,
            before=before,
            after=after,
        )
