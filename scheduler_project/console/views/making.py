"""Making a calendar, a semaphore or a secret without leaving the job editor.

Each view answers with the form of a dialog, or with JSON that names what it made.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.translation import gettext as _
from django.views.decorators.debug import sensitive_post_parameters

from executors.models import Role
from scheduler_project.console.forms.base import Form
from scheduler_project.console.forms.calendar import CalendarForm
from scheduler_project.console.forms.resources import SecretForm, SemaphoreForm
from scheduler_project.console.pages import page
from scheduler_project.console.refusals import translated
from scheduler_project.console.scheduler import ConsoleScheduler
from scheduler_project.facade.job_views import ApplyResult
from scheduler_project.facade.revisions import ABSENT
from triggers.specs import normalised


def calendar(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    form = CalendarForm(request.POST or None)

    def save(name: str, **given: Any) -> ApplyResult:
        return scheduler.save_calendar(name, form.as_data(), if_revision=ABSENT)

    return _dialog(request, scheduler, _("New calendar"), form, save)


def semaphore(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    save = partial(scheduler.save_semaphore, if_revision=ABSENT)
    return _dialog(request, scheduler, _("New semaphore"), SemaphoreForm(request.POST or None), save)


@sensitive_post_parameters("value")
def secret(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    save = partial(scheduler.set_secret, if_revision=ABSENT)
    return _dialog(request, scheduler, _("New secret"), SecretForm(request.POST or None), save)


def _dialog(
    request: HttpRequest,
    scheduler: ConsoleScheduler,
    title: str,
    form: Form,
    save: Callable[..., ApplyResult | None],
) -> HttpResponse:
    scheduler.require(Role.ADMIN)
    if form.is_valid():
        with form.showing_refusals():
            saved = save(**form.cleaned_data)
            warnings = list(map(translated, saved.warnings if saved else ()))
            return JsonResponse(
                {"name": normalised(form.cleaned_data["name"]), "warnings": warnings}, status=201
            )
    form.auto_id = "dialog_%s"  # The editor behind it has a field `name` too.
    return page(request, "parts/dialog", title, form=form)
