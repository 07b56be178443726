"""Members sign in without being staff. django-axes counts the failures."""

from typing import Any

from django.core.exceptions import ValidationError
from django.utils.translation import gettext_lazy as _
from unfold.forms import AuthenticationForm


def may_enter(user: Any) -> bool:
    return bool(user.is_active and (user.is_superuser or user.agenda_memberships.exists()))


class LoginForm(AuthenticationForm):  # type: ignore[misc]
    error_messages = {
        "invalid_login": _("Wrong user name or password. Both are case-sensitive."),
        "no_company": _("This account belongs to no company yet. Ask an admin to add you as a member."),
    }

    def confirm_login_allowed(self, user: Any) -> None:
        if not may_enter(user):
            raise ValidationError(self.error_messages["no_company"], code="no_company")
