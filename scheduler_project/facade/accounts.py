"""The rules and the audit trail of accounts. Django's admin does the saving, in its own transaction."""

from collections.abc import Collection

from django.conf import settings
from django.contrib.auth import get_user_model
from django.contrib.auth.models import User
from django.db.models import Q

from executors import identities
from executors.errors import NotFound, Refused, phrase
from scheduler_project.facade.core import Core
from scheduler_project.facade.revisions import require_revision, revision_of
from triggers.differences import Definition
from triggers.specs.text import is_storable

_AUDITED = ("username", "first_name", "last_name", "email", "is_active", "is_superuser")


class Accounts(Core):
    def keep_a_superuser_besides(self, leaving: Collection[int]) -> None:
        """Call in the transaction that takes those accounts' rights, or their way to sign in."""
        # Locked, or two superusers could each take the other's rights.
        rows = User.objects.filter(is_superuser=True, is_active=True).order_by("id").select_for_update()
        superusers = list(rows)
        staying = [user for user in superusers if user.pk not in leaving]
        if len(staying) < len(superusers) and not any(map(_can_sign_in, staying)):
            raise Refused(
                phrase(
                    "That would leave no superuser who can sign in. Make another account a superuser first."
                )
            )

    def require_account_revision(self, key: int, expected: str | None) -> None:
        """Or an old page could give back rights that were taken meanwhile. Call in the saving transaction."""
        # In the order in which `keep_a_superuser_besides` locks them.
        rows = User.objects.filter(Q(pk=key) | Q(is_superuser=True)).order_by("id").select_for_update()
        stored = next((user for user in rows if user.pk == key), None)
        require_revision(expected, _definition(stored), phrase("The account"))

    def audit_account(self, before: User | None, after: User | None) -> None:
        old, new = _definition(before), _definition(after)
        if old != new and (account := after or before):
            action = "created" if old is None else "deleted" if new is None else "updated"
            self._audit(f"account.{action}", account.get_username(), shared=True, before=old, after=new)

    def audit_password(self, username: str) -> None:
        self._audit("account.password_changed", username, shared=True)


def find_account(username: str) -> User:
    """By its exact name or, if only one fits, in any letter case."""
    users = get_user_model()._default_manager
    field = get_user_model().USERNAME_FIELD
    typed = username.strip() if is_storable(username) else ""
    matches = list(users.filter(**{field: typed})) or list(users.filter(**{f"{field}__iexact": typed})[:2])
    if len(matches) != 1:
        name = username[:150]
        raise NotFound(
            phrase("There is no user {username!r}. An account is made at its first sign-in.", username=name)
            if settings.AGENDA.oidc_issuer
            else phrase("There is no user {username!r}. A superuser makes the account first.", username=name)
        )
    return matches[0]


def _can_sign_in(user: User) -> bool:
    """Without a link from the server's shell."""
    by_password = settings.AGENDA.password_login and user.has_usable_password()
    return by_password or identities.current().filter(user=user).exists()


def revision_of_account(user: User) -> str:
    return revision_of(_definition(user))


def _definition(user: User | None) -> Definition | None:
    return (
        None if user is None else {key: value for key in _AUDITED if (value := getattr(user, key, "")) != ""}
    )
