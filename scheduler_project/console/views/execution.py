"""One execution: its times, its server, its output and its attempts."""

from contextlib import suppress

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils import timezone
from django.utils.translation import gettext as _

from executors.errors import NotFound
from executors.models import Role
from scheduler_project import terminal
from scheduler_project.console.output_html import output_html
from scheduler_project.console.pages import action, go_to, number, page, typed
from scheduler_project.console.scheduler import ConsoleScheduler
from scheduler_project.facade.activity import usual_duration
from scheduler_project.facade.approvals import LONGEST_COMMENT
from scheduler_project.facade.wait_views import WaitView


def detail(request: HttpRequest, scheduler: ConsoleScheduler, key: int) -> HttpResponse:
    execution, attempts = scheduler.execution(key), scheduler.attempts(key)
    job = usual = None
    with suppress(NotFound):
        job = scheduler.job(execution.job)
        usual = usual_duration(scheduler.recent_results([job.id])[job.id])
    started = execution.started_at
    # The page's own refreshes leave the output to `output`.
    printed = None if "X-Refresh" in request.headers else scheduler.output(key)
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
        parents=scheduler.parents(execution),
        is_last=attempts[-1].id == key,
        output=printed,
        output_html=output_html(printed.text) if printed else "",
        output_is_plain=printed and terminal.is_plain(printed.text),
        **_of_its_wait(execution.wait, scheduler),
    )


def _of_its_wait(wait: WaitView | None, scheduler: ConsoleScheduler) -> dict[str, object]:
    role = wait and wait.wait_for.get("approval")
    return {
        "may_approve": role and scheduler.grant.covers(Role(role)),
        "longest_comment": LONGEST_COMMENT,
        "last_try_html": output_html(wait.last_try.output) if wait and wait.last_try else "",
    }


def output(request: HttpRequest, scheduler: ConsoleScheduler, key: int) -> HttpResponse:
    """What is new, to append. Once there are colours or overwritten lines, `html` replaces the whole."""
    new = scheduler.output(key, number(typed(request, "position") or "0"))
    if not new.text or (terminal.is_plain(new.text) and not typed(request, "styled")):
        return JsonResponse(new.model_dump())
    whole = scheduler.output(key)
    answer = {"position": whole.position, "complete": whole.complete, "html": output_html(whole.text)}
    return JsonResponse(new.model_dump() | answer)


@action
def stop(request: HttpRequest, scheduler: ConsoleScheduler, key: int) -> str:
    return _("Its executor was asked to stop it.") if scheduler.stop(key).live else _("It will not run.")


@action
def approve(request: HttpRequest, scheduler: ConsoleScheduler, key: int) -> str:
    scheduler.approve(key, typed(request, "comment"))
    return _("It is approved.")


@action
def reject(request: HttpRequest, scheduler: ConsoleScheduler, key: int) -> str:
    scheduler.reject(key, typed(request, "comment"))
    return _("It will not run.")


@action
def run_again(request: HttpRequest, scheduler: ConsoleScheduler, key: int) -> HttpResponse:
    return go_to(scheduler, "execution", scheduler.replay(key)[0].id)
