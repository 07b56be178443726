"""One execution: its times, its server, its output and its attempts."""

from contextlib import suppress

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils import timezone
from django.utils.translation import gettext as _

from executors.errors import NotFound
from scheduler_project.console.desk import Desk
from scheduler_project.console.pages import action, go_to, number, page, typed
from scheduler_project.facade.activity import usual_duration


def detail(request: HttpRequest, desk: Desk, key: int) -> HttpResponse:
    execution, attempts = desk.execution(key), desk.attempts(key)
    job = usual = None
    with suppress(NotFound):
        job = desk.job(execution.job)
        usual = usual_duration(desk.recent_results([job.id])[job.id])
    started = execution.started_at
    return page(
        request,
        "execution",
        f"{execution.job} #{key}",
        execution=execution,
        job=job,
        usual=usual,
        waited=(started - execution.due_at).total_seconds() if started else None,
        elapsed=(timezone.now() - started).total_seconds() if started and execution.live else None,
        attempts=attempts,
        attempts_go_on=attempts[-1].live,
        parents=desk.parents(execution),
        is_last=attempts[-1].id == key,
        # The page's own refreshes leave the output to `output`, which sends only what is new.
        output=None if "X-Refresh" in request.headers else desk.output(key),
    )


def output(request: HttpRequest, desk: Desk, key: int) -> HttpResponse:
    return JsonResponse(desk.output(key, number(typed(request, "position") or "0")).model_dump())


@action
def stop(request: HttpRequest, desk: Desk, key: int) -> str:
    return _("Its executor was asked to stop it.") if desk.stop(key).live else _("It will not run.")


@action
def run_again(request: HttpRequest, desk: Desk, key: int) -> HttpResponse:
    return go_to(desk, "execution", desk.replay(key)[0].id)
