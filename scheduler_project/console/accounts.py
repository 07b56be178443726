"""The pages that only a superuser sees: accounts, and django-celery-beat's own."""

from collections.abc import Callable, Iterator
from typing import Any

from django.contrib import messages
from django.contrib.admin import AdminSite, display
from django.contrib.auth import admin as auth_admin
from django.contrib.auth import get_user_model
from django.contrib.auth.models import User
from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.forms import CharField, HiddenInput
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _
from django_celery_beat import admin as beat_admin
from django_celery_beat import models as beat
from unfold import forms, widgets
from unfold.admin import ModelAdmin

from executors.access import Actor
from executors.errors import Refused, Stale
from scheduler_project.console.refusals import in_words
from scheduler_project.facade.accounts import Accounts, revision_of_account


class SuperuserAdmin(ModelAdmin):  # type: ignore[misc]
    """Model permissions count for nothing here: they know no companies."""

    def _is_superuser(self, request: HttpRequest, obj: object = None) -> bool:
        return bool(getattr(request.user, "is_superuser", False))

    has_module_permission = has_view_permission = has_add_permission = _is_superuser
    has_change_permission = has_delete_permission = _is_superuser


def accounts_for(request: HttpRequest) -> Accounts:
    return Accounts(actor=Actor.of_user(request.user))  # type: ignore[arg-type]


def _keep_a_superuser_besides(user: User, field: str = NON_FIELD_ERRORS) -> None:
    try:
        Accounts().keep_a_superuser_besides([user.pk])
    except Refused as refusal:
        raise ValidationError({field: in_words(refusal)}) from None


class AccountForm(forms.UserChangeForm):  # type: ignore[misc]
    data: QueryDict
    revision = CharField(label="", required=False, widget=HiddenInput)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["revision"] = revision_of_account(self.instance)

    def clean(self) -> None:
        super().clean()
        try:
            Accounts().require_account_revision(self.instance.pk, self.cleaned_data.get("revision") or None)
        except Stale:
            stored = User.objects.get(pk=self.instance.pk)
            # Once the differences have been shown, the same form may be sent again.
            self.data = self.data.copy()
            self.data["revision"] = revision_of_account(stored)
            told = _(
                "Not saved yet: this account was changed meanwhile. Saving again would replace these values."
            )
            raise ValidationError([str(told), *self._values_it_would_replace(stored)]) from None
        if not (self.cleaned_data.get("is_superuser") and self.cleaned_data.get("is_active")):
            _keep_a_superuser_besides(self.instance)

    def _values_it_would_replace(self, stored: User) -> Iterator[str]:
        for key in self.changed_data:
            if key != "revision":
                value = getattr(stored, key)
                shown = (_("Yes") if value else _("No")) if isinstance(value, bool) else value or "—"
                yield f"{self.fields[key].label}: {shown}"


class PasswordForm(forms.AdminPasswordChangeForm):  # type: ignore[misc]
    def clean(self) -> None:
        super().clean()
        if not self.cleaned_data["set_usable_password"]:
            _keep_a_superuser_besides(self.user, "password1")


class AccountAdmin(auth_admin.UserAdmin, SuperuserAdmin):  # type: ignore[misc, type-arg]
    form = AccountForm
    add_form = forms.UserCreationForm
    change_password_form = PasswordForm
    list_display = ("username", "first_name", "last_name", "email", "is_active", "is_superuser", "last_login")
    list_filter = ("is_active", "is_superuser")
    fieldsets = (
        (None, {"fields": ("username", "password", "first_name", "last_name", "email", "revision")}),
        (
            _("Access"),
            {
                "fields": ("is_active", "is_superuser"),
                "description": _("Roles are given on each company's page, under Members."),
            },
        ),
    )
    readonly_fields = ("issuer", "subject", "provider_groups")

    def get_fieldsets(self, request: HttpRequest, obj: User | None = None) -> Any:
        fieldsets = super().get_fieldsets(request, obj)
        if hasattr(obj, "agenda_identity"):
            return (*fieldsets, (_("Identity provider"), {"fields": self.readonly_fields}))
        return fieldsets

    @display(description=_("issuer"))
    def issuer(self, user: User) -> str:
        return user.agenda_identity.issuer

    @display(description=_("Subject at the provider"))
    def subject(self, user: User) -> str:
        return user.agenda_identity.subject

    @display(description=_("Groups at the last sign-in"))
    def provider_groups(self, user: User) -> str:
        return ", ".join(user.agenda_identity.groups) or "—"

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        before = User.objects.filter(pk=obj.pk).first()
        super().save_model(request, obj, form, change)
        accounts_for(request).audit_account(before, obj)

    @transaction.atomic
    def user_change_password(self, request: HttpRequest, id: str, form_url: str = "") -> HttpResponse:
        before = self.get_object(request, id)
        response = super().user_change_password(request, id, form_url)
        if before and not User.objects.filter(pk=before.pk, password=before.password).exists():
            accounts_for(request).audit_password(before.username)
        return response

    def delete_model(self, request: HttpRequest, obj: User) -> None:
        self.delete_queryset(request, User.objects.filter(pk=obj.pk))

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[User]) -> None:
        accounts, doomed = accounts_for(request), list(queryset)
        accounts.keep_a_superuser_besides([user.pk for user in doomed])
        super().delete_queryset(request, queryset)
        for user in doomed:
            accounts.audit_account(user, None)

    def delete_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        return _showing_refusal(super().delete_view, request, *args, **kwargs)

    def response_action(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        return _showing_refusal(super().response_action, request, *args, **kwargs)


def _showing_refusal(
    view: Callable[..., Any], request: HttpRequest, *args: Any, **kwargs: Any
) -> HttpResponse:
    """The admin logs a deletion before it deletes, so a refusal has to take that back too."""
    try:
        with transaction.atomic():
            response: HttpResponse = view(request, *args, **kwargs)
            return response
    except Refused as refusal:
        messages.error(request, in_words(refusal))
        return redirect("admin:auth_user_changelist")


class PeriodicTaskForm(beat_admin.PeriodicTaskForm):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["task"].widget = widgets.UnfoldAdminTextInputWidget()
        self.fields["regtask"].widget.attrs["class"] = " ".join(widgets.SELECT_CLASSES)


class PeriodicTaskAdmin(beat_admin.PeriodicTaskAdmin, SuperuserAdmin):  # type: ignore[misc]
    form = PeriodicTaskForm

    @display(description=_("Crontab in words"))
    def crontab_translation(self, task: beat.PeriodicTask) -> str:
        return str(super().crontab_translation(task))


def register(site: AdminSite) -> None:
    # A project with a user model of its own manages its accounts in its own admin.
    if get_user_model() is User:
        site.register(User, AccountAdmin)
    site.register(beat.PeriodicTask, PeriodicTaskAdmin)
    site.register(
        [beat.CrontabSchedule, beat.IntervalSchedule, beat.ClockedSchedule, beat.SolarSchedule],
        SuperuserAdmin,
    )
