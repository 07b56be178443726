"""Members sign in without being staff. django-axes counts the failures."""

from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.utils.translation import gettext_lazy as _
from unfold.forms import AuthenticationForm

from executors.access import Actor


def may_enter(user: Any) -> bool:
    if not user.is_active:
        return False
    return bool(user.is_superuser or user.agenda_memberships.exists() or Actor.of_user(user).grants)


def has_password(user: Any) -> bool:
    return bool(settings.AGENDA.password_login and user.is_active and user.has_usable_password())


class LoginForm(AuthenticationForm):  # type: ignore[misc]
    error_messages = {
        "invalid_login": _("Wrong user name or password. Both are case-sensitive."),
        "no_company": _("This account belongs to no company yet. Ask an admin to add you as a member."),
    }

    def clean(self) -> Any:
        if not settings.AGENDA.password_login:
            raise ValidationError(_("Sign-in by password is turned off."))
        return super().clean()

    def confirm_login_allowed(self, user: Any) -> None:
        if not may_enter(user):
            raise ValidationError(self.error_messages["no_company"], code="no_company")
