"""Companies, their members and their secrets."""

from datetime import datetime

from django.db.models import OuterRef, Subquery

from executors import companies, primaries, secrets
from executors.clock import database_now
from executors.errors import NotFound, Refused, phrase
from executors.models import Company, Membership, Role
from executors.roster import load_executors
from orchestration.housekeeping import rekeying
from orchestration.runtime import live_rows
from orchestration.states import Status
from scheduler_project.facade.accounts import find_account
from scheduler_project.facade.core import Core, View
from scheduler_project.facade.revisions import Revised, require_revision
from triggers import catalog
from triggers.catalog.groups import lock_members
from triggers.differences import Definition
from triggers.models import Semaphore
from triggers.secret_uses import alerts_go_to, job_that_reaches_out_with
from triggers.specs.text import is_storable


class CompanyView(Revised):
    slug: str
    name: str
    primary: str | None
    # An operator's choice. Any other `primary` is only acting.
    chosen_primary: str | None
    role: str
    # The most runs that it has at once in the whole cluster, if there is a limit.
    concurrency: int | None

    def definition(self) -> Definition:
        return {"name": self.name}


class MemberView(Revised):
    user: str
    role: str
    server_access: bool

    def definition(self) -> Definition:
        return {"role": self.role, "server_access": self.server_access}


class SecretView(Revised):
    """A secret is write-only: no front can show its value."""

    name: str
    is_connection: bool
    updated_at: datetime

    def definition(self) -> Definition:
        return {"updated_at": self.updated_at.timestamp()}


class RekeyResult(View):
    """Where a change of `secret_key` stands, in all companies. When `done`, the old keys can be dropped."""

    done: bool
    rekeyed: int
    under_old_keys: int
    # What none of this server's keys reads, as COMPANY/SECRET or as a retry's "execution ID".
    unreadable: list[str]
    # Those that run with another `secret_key`, or with version 0.1.0, which does not say.
    servers_behind: list[str]


class Tenancy(Core):
    def companies(self) -> list[CompanyView]:
        """Those that the actor belongs to, whichever this Scheduler is for."""
        limit = Semaphore.company_limits.filter(company=OuterRef("pk")).order_by().values("capacity")
        rows = self._own_companies().values_list(
            "id", "slug", "name", "primary__name", "chosen_primary__name", Subquery(limit)
        )
        return [
            CompanyView(
                slug=slug,
                name=name,
                primary=primary,
                chosen_primary=chosen,
                role=str(grant.role),
                concurrency=concurrency,
            )
            for key, slug, name, primary, chosen, concurrency in rows
            if (grant := self.actor.grant_in(key))
        ]

    def add_company(self, slug: str, name: str = "") -> None:
        self._require_superuser(phrase("Adding a company"))
        with self._changing():
            company, made = companies.ensure(slug, _checked_name(name))
            if not made:
                raise Refused(phrase("The company {company} already exists.", company=company.slug))
            self._audit("company.added", company.slug, shared=True)
        primaries.fill_vacancies(load_executors(database_now()).values())

    def rename_company(self, name: str, *, if_revision: str | None = None) -> None:
        """The name that screens show. The slug never changes."""
        with self._changing(Role.ADMIN):
            before = {"name": Company.objects.select_for_update(no_key=True).get(pk=self._company.pk).name}
            require_revision(if_revision, before, phrase("The name of {company}", company=self.company))
            Company.objects.filter(pk=self._company.pk).update(name=_checked_name(name))
            self._audit(
                "company.renamed",
                self.company,
                before=before,
                after={"name": name.strip()},
                name=name.strip(),
            )

    def members(self) -> list[MemberView]:
        self._require(Role.ADMIN)
        rows = self._company.memberships.select_related("user")
        return sorted(map(_member_view, rows), key=lambda view: view.user.casefold())

    def set_member(
        self, user: str, role: str, *, server_access: bool | None = None, if_revision: str | None = None
    ) -> None:
        """Add a user who has an account, or change their role. Left out, `server_access` stays as it is."""
        role = role.strip().lower()
        if role not in Role.values:
            raise Refused(
                phrase("{role!r} is not a role. Use {known}.", role=role[:40], known=", ".join(Role.values))
            )
        with self._changing(Role.ADMIN):
            lock_members(self._company.pk)
            member = self._membership(user)
            before = _member_view(member).definition() if member.pk else None
            require_revision(
                if_revision, before, phrase("The member {name!r}", name=member.user.get_username())
            )
            if server_access is not None and server_access != member.server_access:
                self._require_right_to_grant_server_access()
                member.server_access = server_access
            former_role, member.role = member.role, role
            member.save()
            self._keep_an_admin(member, former_role)
            self._audit(
                "member.saved",
                member.user.get_username(),
                before=before,
                after=_member_view(member).definition(),
                role=role,
                server_access=member.server_access,
            )

    def remove_member(self, user: str) -> None:
        with self._changing(Role.ADMIN):
            lock_members(self._company.pk)
            member = self._membership(user)
            if member.pk is None:
                raise NotFound(
                    phrase(
                        "{user} is not a member of {company}.",
                        user=member.user.get_username(),
                        company=self.company,
                    )
                )
            member.delete()
            self._keep_an_admin(member, member.role)
            self._audit(
                "member.removed", member.user.get_username(), before=_member_view(member).definition()
            )

    def secrets(self) -> list[SecretView]:
        return [
            SecretView.model_validate(row, from_attributes=True)
            for row in self._company.secrets.defer("ciphertext")
        ]

    def set_secret(
        self, name: str, value: str, *, connection: bool | None = None, if_revision: str | None = None
    ) -> None:
        """A connection is a secret URL that `/readyz/tenant/:id` also probes. Left out, one stays one."""
        with self._changing(Role.ADMIN):
            catalog.lock_names(self._company.pk, f"secret {name.strip().lower()}")
            row = (
                self._company.secrets.filter(name__iexact=name.strip()).first() if is_storable(name) else None
            )
            known = SecretView.model_validate(row, from_attributes=True) if row else None
            what = phrase("The secret {name!r}", name=known.name if known else name[:80])
            require_revision(if_revision, known.definition() if known else None, what)
            if connection is None:
                connection = bool(known and known.is_connection)
            if connection:
                self._require_server_access(phrase("A probed connection"))
            self._require_right_to_change(name)
            stored = secrets.store(self._company, name, value, is_connection=connection)
            self._audit("secret.set", stored.name, connection=connection)

    def delete_secret(self, name: str) -> None:
        with self._changing(Role.ADMIN):
            secret = secrets.find(self._company, name)
            self._require_right_to_change(name)
            secret.delete()
            self._audit("secret.deleted", secret.name)

    def rekey_secrets(self, *, check: bool = False) -> RekeyResult:
        """Encrypt every company's secrets with the current `secret_key`. With `check`, change nothing."""
        self._require_superuser(phrase("Changing the secret key"))
        rekeyed = 0
        if not check:
            with self._changing():
                rekeyed = rekeying.rekey()
                self._audit("secret.rekeyed", "secret_key", shared=True, count=rekeyed)
        left = rekeying.survey()
        return RekeyResult(
            done=not any(left),
            rekeyed=rekeyed,
            under_old_keys=len(left.under_old_keys),
            unreadable=left.unreadable,
            servers_behind=left.servers_behind,
        )

    def _require_right_to_change(self, name: str) -> None:
        """Through a secret that it names, one could alter a command's environment or a request's headers."""
        if self.grant.server_access:
            return
        if (
            is_storable(name)
            and self._company.secrets.filter(name__iexact=name.strip(), is_connection=True).exists()
        ):
            self._require_server_access(phrase("A probed connection"))
        if alerts_go_to(self._company, name):
            self._require_server_access(phrase("Alerts go to the URL in this secret, so changing it"))
        runs = live_rows.with_status(Status.RUNNING).filter(company=self._company, graph__isnull=False)
        if job := job_that_reaches_out_with(self._company, name, list(runs.values_list("job_id", flat=True))):
            self._require_server_access(phrase("This secret is handed to {job}, so changing it", job=job))

    def _keep_an_admin(self, member: Membership, former_role: str) -> None:
        """Call once the change is saved."""
        if former_role == Role.ADMIN and self._has_lost_its_last_admin():
            raise Refused(
                phrase(
                    "{user} is the only admin of {company}. Make someone else an admin first.",
                    user=member.user.get_username(),
                    company=self.company,
                )
            )

    def _membership(self, username: str) -> Membership:
        user = find_account(username)
        return self._company.memberships.filter(user=user).first() or Membership(
            company=self._company, user=user
        )


def _member_view(row: Membership) -> MemberView:
    return MemberView(user=row.user.get_username(), role=row.role, server_access=row.server_access)


def _checked_name(name: str) -> str:
    if len(name) > 200 or not is_storable(name):
        raise Refused(phrase("A company's name is text of up to 200 characters."))
    return name.strip()
