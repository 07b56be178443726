"""The pages that only a superuser sees: accounts, and django-celery-beat's own."""

from typing import Any

from django.contrib.admin import AdminSite
from django.contrib.auth import admin as auth_admin
from django.contrib.auth import get_user_model
from django.contrib.auth.models import User
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _
from django_celery_beat import admin as beat_admin
from django_celery_beat import models as beat
from unfold import forms, widgets
from unfold.admin import ModelAdmin


class SuperuserAdmin(ModelAdmin):  # type: ignore[misc]
    """Model permissions count for nothing here: they know no companies."""

    def _is_superuser(self, request: HttpRequest, obj: object = None) -> bool:
        return bool(getattr(request.user, "is_superuser", False))

    has_module_permission = has_view_permission = has_add_permission = _is_superuser
    has_change_permission = has_delete_permission = _is_superuser


class AccountAdmin(auth_admin.UserAdmin[User], SuperuserAdmin):  # type: ignore[misc]
    form = forms.UserChangeForm
    add_form = forms.UserCreationForm
    change_password_form = forms.AdminPasswordChangeForm
    list_display = ("username", "first_name", "last_name", "email", "is_active", "is_superuser", "last_login")
    list_filter = ("is_active", "is_superuser")
    fieldsets = (
        (None, {"fields": ("username", "password", "first_name", "last_name", "email")}),
        (
            _("Access"),
            {
                "fields": ("is_active", "is_superuser"),
                "description": _("Roles are given on each company's page, under Members."),
            },
        ),
    )


class PeriodicTaskForm(beat_admin.PeriodicTaskForm):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["task"].widget = widgets.UnfoldAdminTextInputWidget()
        self.fields["regtask"].widget.attrs["class"] = " ".join(widgets.SELECT_CLASSES)


class PeriodicTaskAdmin(beat_admin.PeriodicTaskAdmin, SuperuserAdmin):  # type: ignore[misc]
    form = PeriodicTaskForm


def register(site: AdminSite) -> None:
    # A project with a user model of its own manages its accounts in its own admin.
    if get_user_model() is User:
        site.register(User, AccountAdmin)
    site.register(beat.PeriodicTask, PeriodicTaskAdmin)
    site.register(
        [beat.CrontabSchedule, beat.IntervalSchedule, beat.ClockedSchedule, beat.SolarSchedule],
        SuperuserAdmin,
    )
