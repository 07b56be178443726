"""One execution: its times, its server and output or else its steps, and its attempts."""

from collections import Counter
from contextlib import suppress

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils import timezone
from django.utils.translation import gettext as _

from executors.errors import NotFound
from executors.models import Role
from orchestration.states import Status
from scheduler_project import terminal
from scheduler_project.console.output_html import output_html
from scheduler_project.console.pages import action, go_to, is_refresh, number, page, typed
from scheduler_project.console.scheduler import ConsoleScheduler
from scheduler_project.console.step_drawings import drawing_of_run
from scheduler_project.console.step_timeline import timeline_of
from scheduler_project.console.templatetags.console import whole_job
from scheduler_project.facade.activity import usual_duration
from scheduler_project.facade.approvals import LONGEST_COMMENT
from scheduler_project.facade.execution_views import ExecutionView, StepView
from scheduler_project.facade.wait_views import WaitView


def detail(request: HttpRequest, scheduler: ConsoleScheduler, key: int) -> HttpResponse:
    execution, attempts = scheduler.execution(key), scheduler.attempts(key)
    job = usual = None
    with suppress(NotFound):
        job = scheduler.job(whole_job(execution))
        usual = (
            scheduler.usual_duration_of_step(execution)
            if execution.parent
            else usual_duration(scheduler.recent_results([job.id])[job.id])
        )
    started, last_try = execution.started_at, execution.wait.last_try if execution.wait else None
    steps = scheduler.steps(key) if execution.has_steps else []
    shown = [execution, *(step.execution for step in steps)]
    # The page's own refreshes leave the output to `output`.
    printed = None if is_refresh(request) else scheduler.output(key)
    return page(
        request,
        "execution",
        f"{execution.job} #{key}",
        execution=execution,
        job=job,
        can_run_again=job or (not execution.live and scheduler.is_bare_handler(execution.job)),
        is_of_steps=execution.has_steps
        or bool(job and job.spec.steps and not started and not execution.parent),
        **_drawings(execution, steps, scheduler),
        usual=usual,
        waited=(started - execution.due_at).total_seconds() if started else None,
        elapsed=(timezone.now() - started).total_seconds() if started and execution.live else None,
        attempts=attempts,
        attempts_go_on=attempts[-1].live,
        parents=scheduler.parents(execution),
        is_last=attempts[-1].id == key,
        resumes=bool(execution.has_steps and job and job.spec.steps) and execution.status != Status.SUCCESS,
        output=printed,
        output_html=output_html(printed.text) if printed else "",
        output_is_plain=printed and terminal.is_plain(printed.text),
        approvable={one.id for one in shown if one and _may_approve(one.wait, scheduler)},
        longest_comment=LONGEST_COMMENT,
        last_try_html=output_html(last_try.output) if last_try else "",
    )


def _may_approve(wait: WaitView | None, scheduler: ConsoleScheduler) -> bool:
    role = wait.wait_for.get("approval") if wait and wait.waiting else None
    return role is not None and scheduler.grant.covers(Role(role))


def _drawings(run: ExecutionView, steps: list[StepView], scheduler: ConsoleScheduler) -> dict[str, object]:
    if not steps or run.started_at is None:
        return {}
    timeline = timeline_of(run.started_at, run.finished_at or timezone.now(), steps, scheduler.deadlines(run))
    drawing = drawing_of_run(timeline, scheduler)
    return {
        "timeline": timeline,
        "drawing": drawing,
        "lines": list(zip(timeline.lines, drawing.nodes, strict=True)),
        "tally": Counter(node.style for node in drawing.nodes).most_common(),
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
    execution = scheduler.stop(key)
    if execution.has_steps:
        return _("Its steps were asked to stop, and no more will start.")
    return _("Its executor was asked to stop it.") if execution.live else _("It will not run.")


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
