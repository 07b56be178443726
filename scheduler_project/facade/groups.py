"""Roles for the groups of the identity provider, in one company or in all."""

from collections.abc import Collection

from executors import identities
from executors.errors import NotFound, phrase, suggestion
from executors.models import Role
from scheduler_project.facade.definitions import Definitions, faults_within, warnings_about_groups
from scheduler_project.facade.revisions import Revised, require_revision
from triggers.catalog.groups import definition_of_group, lock_members, save_groups, stored_groups
from triggers.differences import Definition
from triggers.specs import Document, MemberSpec, normalised
from triggers.specs.member import RoleName


class GroupView(Revised):
    """`users` were in the group at their last sign-in. Only for a superuser: an admin can name any group."""

    group: str
    role: RoleName
    server_access: bool
    all_companies: bool
    users: list[str] | None

    def definition(self) -> Definition:
        spec = MemberSpec(group=self.group, role=self.role, server_access=self.server_access)
        return definition_of_group(spec)


class Groups(Definitions):
    def groups(self) -> list[GroupView]:
        """Those that have a role here: the company's own, and then those of all companies."""
        self._require(Role.ADMIN)
        found = [(spec, owner is None) for owner in (self._company.pk, None) for spec in stored_groups(owner)]
        users = identities.users_in(spec.group for spec, _ in found) if self.actor.superuser else {}
        return [
            GroupView(**dict(spec), all_companies=shared, users=users.get(spec.group))
            for spec, shared in found
        ]

    def set_group(
        self,
        group: str,
        role: str,
        *,
        server_access: bool | None = None,
        all_companies: bool = False,
        if_revision: str | None = None,
    ) -> list[str]:
        """Give everyone in the group a role, at once. Left out, `server_access` stays. Returns warnings.

        With `all_companies`, which is for a superuser, they have it in every company, later ones too.
        """
        with self._changing(Role.ADMIN):
            others = self._locked_groups(all_companies)
            spec = MemberSpec.parse({"group": group, "role": role, "server_access": server_access})
            old = others.pop(spec.group, None)
            what = phrase("The group {name!r}", name=spec.group)
            require_revision(if_revision, definition_of_group(old) if old else None, what)
            if old and server_access is None:
                spec = spec.model_copy(update={"server_access": old.server_access})
            with faults_within("members"):
                members = Document.parse({"members": [*others.values(), spec]}).members or ()
            self._save_groups(members, all_companies)
        return warnings_about_groups(members)

    def remove_group(self, group: str, *, all_companies: bool = False) -> None:
        """Its people lose that role at once, and keep whatever they have by name or through other groups."""
        with self._changing(Role.ADMIN):
            others = self._locked_groups(all_companies)
            if not others.pop(name := normalised(group), None):
                raise NotFound(self._why_unknown(name[:200], others, all_companies))
            self._save_groups(others.values(), all_companies)

    def _locked_groups(self, all_companies: bool) -> dict[str, MemberSpec]:
        if all_companies:
            self._require_superuser(phrase("A role in all companies"))
        owner = None if all_companies else self._company.pk
        lock_members(owner)
        return {spec.group: spec for spec in stored_groups(owner)}

    def _save_groups(self, members: Collection[MemberSpec], all_companies: bool) -> None:
        changes = save_groups(None if all_companies else self._company.pk, members)
        self._require_right_to_change_groups(changes)
        if all_companies:
            self._audit_shared(changes)
        else:
            self._audit_changes(changes)

    def _why_unknown(self, name: str, known: Collection[str], all_companies: bool) -> str:
        advice = suggestion(name, known)
        if all_companies:
            return phrase(
                "The group {name!r} has no role in all companies.{advice}", name=name, advice=advice
            )
        if any(spec.group == name for spec in stored_groups(None)):
            return phrase("The group {name!r} has its role in all companies, and not in one.", name=name)
        return phrase(
            "The group {name!r} has no role in {company}.{advice}",
            name=name,
            company=self.company,
            advice=advice,
        )
