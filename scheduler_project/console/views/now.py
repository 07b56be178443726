"""The home page: what needs someone, what is running, and what is next."""

from datetime import UTC, datetime, timedelta

from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.translation import gettext as _

from executors.models import ExecutorStatus
from scheduler_project.console.pages import language, page
from scheduler_project.console.scheduler import ConsoleScheduler
from scheduler_project.facade.activity import MOST_COUNTED

ROWS = 8
MOST_DEAD_LETTERS = 100


def now(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    executors, edges = scheduler.executors(), last_hours(24)
    serving = [one for one in executors if not one.serves or scheduler.company in one.serves]
    semaphores = scheduler.semaphores()
    periods, queues = scheduler.periods(edges), scheduler.semaphore_queues(MOST_DEAD_LETTERS)
    return page(
        request,
        "now",
        _("Now"),
        has_jobs=bool(scheduler.job_names("", 1)),
        no_executor=not any(one.status == ExecutorStatus.ONLINE for one in serving),
        stalled_since=scheduler.stalled_since(),
        faulty=scheduler.faulty_triggers(ROWS),
        troubles=scheduler.trouble(timezone.now() - timedelta(hours=24), ROWS),
        approvals=scheduler.to_approve(ROWS),
        late=scheduler.late(ROWS),
        runs=scheduler.running(2 * ROWS),
        next_jobs=scheduler.next_jobs(ROWS, language()),
        executors=serving,
        semaphores=[(one, queues.get(one.name)) for one in semaphores[:ROWS]],
        more_semaphores=len(semaphores[ROWS:]),
        dead_letters=scheduler.dead_letter_count(MOST_DEAD_LETTERS),
        most_dead_letters=MOST_DEAD_LETTERS,
        periods=[(period, history_bounds(period.start, period.end)) for period in periods],
        whole_day=history_bounds(edges[0], edges[-1]),
        tallest=max(period.total for period in periods) or 1,
        total=sum(period.total for period in periods),
        went_wrong=sum(period.went_wrong for period in periods),
        most_counted=MOST_COUNTED,
    )


def history_bounds(start: datetime, end: datetime) -> str:
    """History's query for the slots from `start` to just before `end`. Its Until takes in a whole minute."""
    since, until = timezone.localtime(start), timezone.localtime(end - timedelta(minutes=1))
    return f"since={since:%Y-%m-%dT%H:%M}&until={until:%Y-%m-%dT%H:%M}"


def last_hours(count: int, hours: int = 1) -> list[datetime]:
    """The edges of `count` periods of `hours`, on the viewer's clock. The last holds this moment."""
    local = timezone.localtime()
    start = local.replace(hour=local.hour // hours * hours, minute=0, second=0, microsecond=0).astimezone(UTC)
    return [start + timedelta(hours=hours * step) for step in range(1 - count, 2)]
