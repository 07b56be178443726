"""Who is asking, and what they may do in each company."""

import os
import pwd
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from executors.models import Membership, Role

if TYPE_CHECKING:
    from django.contrib.auth.models import User

_RANK = {role: rank for rank, role in enumerate(Role.values)}


class Grant(NamedTuple):
    role: str
    server_access: bool = False

    def covers(self, role: Role) -> bool:
        return _RANK[self.role] >= _RANK[role]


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
        memberships = Membership.objects.filter(user=user).values_list("company_id", "role", "server_access")
        grants = {company: Grant(role, server_access) for company, role, server_access in memberships}
        return cls(user.get_username(), via, user.is_superuser, grants, user_id=user.pk)

    def grant_in(self, company_id: int) -> Grant | None:
        return Grant(Role.ADMIN, server_access=True) if self.superuser else self.grants.get(company_id)
