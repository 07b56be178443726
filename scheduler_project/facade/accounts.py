"""The rules and the audit trail of accounts. Django's admin does the saving, in its own transaction."""

from collections.abc import Collection

from django.contrib.auth.models import User

from executors.errors import Refused, phrase
from scheduler_project.facade.core import Core
from triggers.differences import Definition

_AUDITED = ("username", "first_name", "last_name", "email", "is_active", "is_superuser")


class Accounts(Core):
    def keep_a_superuser_besides(self, leaving: Collection[int]) -> None:
        """Call in the transaction that takes those accounts' rights, or their way to sign in."""
        # Locked, or two superusers could each take the other's rights.
        rows = User.objects.filter(is_superuser=True, is_active=True).order_by("id").select_for_update()
        superusers = list(rows)
        staying = [user for user in superusers if user.pk not in leaving]
        if len(staying) < len(superusers) and not any(user.has_usable_password() for user in staying):
            raise Refused(
                phrase(
                    "That would leave no superuser who can sign in. Make another account a superuser first."
                )
            )

    def audit_account(self, before: User | None, after: User | None) -> None:
        old, new = _definition(before), _definition(after)
        if old != new and (account := after or before):
            action = "created" if old is None else "deleted" if new is None else "updated"
            self._audit(f"account.{action}", account.get_username(), shared=True, before=old, after=new)

    def audit_password(self, username: str) -> None:
        self._audit("account.password_changed", username, shared=True)


def _definition(user: User | None) -> Definition | None:
    return None if user is None else {key: value for key in _AUDITED if (value := getattr(user, key)) != ""}
