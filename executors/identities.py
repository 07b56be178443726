"""The accounts of the identity provider, and the groups that each had at its last sign-in."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from django.conf import settings
from django.db.models import QuerySet

from executors.models import Identity

if TYPE_CHECKING:
    from django.contrib.auth.models import User


def current() -> QuerySet[Identity]:
    """Those of the provider in the settings. What another one once said of groups counts for nothing."""
    issuer = settings.AGENDA.oidc_issuer
    return Identity.objects.filter(issuer=issuer) if issuer else Identity.objects.none()


def groups_of(user: "User") -> list[str]:
    return current().filter(user=user).values_list("groups", flat=True).first() or []


def users_in(groups: Iterable[str]) -> dict[str, list[str]]:
    """The names of each group's active accounts."""
    users: dict[str, list[str]] = {group: [] for group in groups}
    for identity in current().select_related("user") if users else ():
        if identity.user.is_active:
            for group in users.keys() & identity.groups:
                users[group].append(identity.user.get_username())
    return {group: sorted(names, key=str.casefold) for group, names in users.items()}
