"""Past runs, for tests of what goes by usual durations."""

from datetime import timedelta

from executors.clock import database_now
from orchestration.models import Execution
from triggers.models import Job


def took(name, *seconds, status="SUCCESS", reason=""):
    """`name` is a job's, or JOB/STEP. Each run ended a day ago."""
    found, then = Job.with_steps.get(name=name), database_now() - timedelta(days=1)
    for length in seconds:
        Execution.objects.create(
            company_id=found.company_id,
            job=found,
            status=status,
            reason=reason,
            started_at=then - timedelta(seconds=length),
            **dict.fromkeys(("scheduled_at", "due_at", "prepared_at", "finished_at"), then),
        )
