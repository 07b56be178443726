"""`approval_needed` and `succeeded` are told once for each execution. Neither is an incident."""

from collections.abc import Sequence
from datetime import datetime

from executors.models import Company
from orchestration.alerts import messages
from orchestration.alerts.posting import Post
from orchestration.alerts.rules import Rules
from orchestration.alerts.silences import Silences
from orchestration.models.alerts import Event
from orchestration.models.execution import Execution
from orchestration.states import Status, WaitLine

_WORDING = {Event.APPROVAL_NEEDED: messages.approval_needed, Event.SUCCEEDED: messages.success}


def announce(flagged: Sequence[Execution], now: datetime) -> None:
    """A step that waits for an approval goes by the rules of its whole job."""
    rows = [row for row in flagged if row.gate == WaitLine.APPROVAL or row.status == Status.SUCCESS]
    if not rows:
        return
    runs = Execution.objects.filter(pk__in={row.parent_id for row in rows if row.parent_id})
    job_of_run = dict(runs.values_list("id", "job_id"))
    jobs = {row: job_of_run.get(row.parent_id or 0, row.job_id) or 0 for row in rows}
    companies = {row.company_id for row in rows}
    rules = Rules(companies, set(jobs.values()))
    slugs = dict(Company.objects.filter(pk__in=companies).values_list("id", "slug"))
    silences, post = Silences(companies), Post(rules, now)
    for row, job_id in jobs.items():
        event = Event.SUCCEEDED if row.status == Status.SUCCESS else Event.APPROVAL_NEEDED
        key = (row.company_id, job_id, event, 0)
        # An approval that still waits is flagged again when its silence is lifted.
        if rules.ask_about(*key) and not silences.mute(*key[:3], at=row.finished_at):
            post.add(key, row.job_name, _WORDING[event](slugs[row.company_id], row), row.pk)
    post.save()
