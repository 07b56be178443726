"""Who is asking, and what they may do in each company."""

import os
import pwd
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from django.db.models import Q

from executors import identities
from executors.models import Company, GroupRole, Membership, Role

if TYPE_CHECKING:
    from django.contrib.auth.models import User

_RANK = {role: rank for rank, role in enumerate(Role.values)}


class Grant(NamedTuple):
    role: str
    server_access: bool = False

    def covers(self, role: Role) -> bool:
        return _RANK[self.role] >= _RANK[role]

    def joined_with(self, other: "Grant") -> "Grant":
        """All that either allows."""
        role = self.role if self.covers(Role(other.role)) else other.role
        return Grant(role, self.server_access or other.server_access)


@dataclass(frozen=True)
class Actor:
    """`via` is screen, cli, api or python. `grants` is by company id; a superuser needs none."""

    name: str
    via: str
    superuser: bool = False
    grants: Mapping[int, Grant] = field(default_factory=dict)
    # The account and the API token behind it, where there are any.
    user_id: Any = None
    token_id: int | None = None

    @classmethod
    def local(cls, via: str = "python") -> Self:
        """Code on the server. It holds the database's password, so no role could restrain it."""
        try:
            name = pwd.getpwuid(os.getuid()).pw_name
        except KeyError:  # A container may run under an id that has no account.
            name = f"uid {os.getuid()}"
        return cls(name, via, superuser=True)

    @classmethod
    def of_user(cls, user: "User", via: str = "screen") -> Self:
        if not user.is_active:
            return cls(user.get_username(), via)
        grants: dict[int, Grant] = {}
        for company, grant in _grants_of(user):
            grants[company] = grant.joined_with(grants.get(company, grant))
        return cls(user.get_username(), via, user.is_superuser, grants, user_id=user.pk)

    def grant_in(self, company_id: int) -> Grant | None:
        return Grant(Role.ADMIN, server_access=True) if self.superuser else self.grants.get(company_id)


def has_an_admin(company_id: int) -> bool:
    """Whether an active account has that role, by name or through a group. Superusers do not count."""
    if Membership.objects.filter(company=company_id, role=Role.ADMIN, user__is_active=True).exists():
        return True
    rows = GroupRole.objects.filter(Q(company=company_id) | Q(company=None), role=Role.ADMIN)
    return any(identities.users_in(rows.values_list("group", flat=True)).values())


def _grants_of(user: "User") -> Iterator[tuple[int, Grant]]:
    """A group's role is not copied to its people, so it covers later companies and ends with the group."""
    columns = ("company_id", "role", "server_access")
    rows = [
        *Membership.objects.filter(user=user).values_list(*columns),
        *GroupRole.objects.filter(group__in=identities.groups_of(user)).values_list(*columns),
    ]
    every_company = Company.objects.order_by().values_list("id", flat=True)  # Read at most once.
    for company, role, server_access in rows:
        for key in every_company if company is None else [company]:
            yield key, Grant(role, server_access)
