"""`approval_needed` and `succeeded` are told once for each execution. Neither is an incident."""

from collections.abc import Sequence
from datetime import datetime

from executors.models import Company
from orchestration.alerts import messages
from orchestration.alerts.incidents import BATCH
from orchestration.alerts.rules import Rules
from orchestration.models.alerts import Delivery, Event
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
    deliveries: list[Delivery] = []
    for row, job_id in jobs.items():
        event = Event.SUCCEEDED if row.status == Status.SUCCESS else Event.APPROVAL_NEEDED
        about = (row.company_id, job_id, event)
        if audience := rules.audience(*about, 0):
            message, languages = _WORDING[event](slugs[row.company_id], row), rules.languages(*about)
            deliveries += (
                Delivery(
                    company_id=row.company_id,
                    destination=destination,
                    subject=row.job_name,
                    execution_id=row.pk,
                    created_at=now,
                    next_attempt_at=now,
                    **message.in_language(languages[destination])._asdict(),
                )
                for destination in audience
            )
    Delivery.objects.bulk_create(deliveries, BATCH)
