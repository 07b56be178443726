"""Moving in: a verdict for every entry, before anything is saved."""

from collections import Counter

from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.translation import gettext as _

from scheduler_project.console.forms.imports import ImportForm
from scheduler_project.console.pages import page
from scheduler_project.console.scheduler import ConsoleScheduler
from triggers.schedules.zones import known_zones


def review(request: HttpRequest, scheduler: ConsoleScheduler) -> HttpResponse:
    scheduler.require_right_to_import()
    form = ImportForm(
        request.POST or None,
        request.FILES or None,
        initial={"timezone": timezone.get_current_timezone_name()},
        with_celery_beat=scheduler.actor.superuser,
    )
    report = None
    if form.is_valid():
        with form.showing_refusals():
            report = scheduler.import_jobs(**form.arguments(), dry_run="confirm" not in request.POST)
    verdicts = Counter(entry.verdict for entry in report.entries) if report else Counter()
    return page(
        request,
        "import",
        _("Import"),
        form=form,
        report=report,
        verdicts=sorted(verdicts.items()),
        savable=verdicts.keys() - {"refused"},
        zones=known_zones(),
    )
