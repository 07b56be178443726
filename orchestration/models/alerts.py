from datetime import time, timedelta
from typing import Any

from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from executors.models import Company
from health.phrases import versions_of


class Event(models.TextChoices):
    FAILED = "failed", _("Failed")
    MISSED = "missed", _("Missed")
    ABORTED = "aborted", _("Aborted at a gate")
    APPROVAL_NEEDED = "approval_needed", _("Approval needed")
    RUNNING_LONG = "running_long", _("Running too long")
    NO_SUCCESS = "no_success", _("No recent success")
    DEADLINE_AT_RISK = "deadline_at_risk", _("Deadline at risk")
    DEADLINE_MISSED = "deadline_missed", _("Deadline missed")
    EXECUTOR_OFFLINE = "executor_offline", _("Executor offline")
    RECOVERED = "recovered", _("Recovered")
    SUCCEEDED = "succeeded", _("Succeeded")
    TEST = "test", _("Test")


class Incident(models.Model):
    """One kind of trouble with one job or executor, however often it recurs before the recovery."""

    company = models.ForeignKey(Company, models.CASCADE, db_index=False, related_name="+")
    event = models.CharField(max_length=20, choices=Event)
    # The job's id or, for EXECUTOR_OFFLINE, the executor's.
    subject_id = models.BigIntegerField()
    subject = models.CharField(max_length=200)
    # The rule's duration in seconds, or 0: rules with different durations have an incident each.
    # For `done_by`, see `threshold_of`.
    threshold = models.FloatField(default=0)
    # For DEADLINE_MISSED: so far it is only expected, and is told as DEADLINE_AT_RISK.
    early = models.BooleanField(db_default=False, default=False)

    # Zero once it has recovered. The row stays a while, to hold back the next alert of a flapping job.
    count = models.PositiveIntegerField(default=0)
    first_at = models.DateTimeField()
    last_at = models.DateTimeField()
    execution_id = models.BigIntegerField(null=True)
    detail = models.TextField(blank=True)
    # The detail in each language. See `health.phrases`.
    detail_versions = models.JSONField(null=True)
    # The newest slot that went wrong. The success of a backfilled or replayed older one is no recovery.
    slot = models.DateTimeField(null=True)

    untold = models.BooleanField(default=False)
    # A silence has covered it. When none does, it is told if it goes on, and dropped if it has ended.
    muted = models.BooleanField(db_default=False, default=False)
    told_at = models.DateTimeField(null=True)
    # A success is looked for among the executions prepared from here on.
    search_from = models.DateTimeField()
    check_at = models.DateTimeField(db_index=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["company", "subject_id", "event", "threshold"], name="one_incident_per_trouble"
            )
        ]

    def __str__(self) -> str:
        return f"{self.subject}: {self.event}"


def threshold_of(done_by: time | timedelta) -> float:
    """A time of day is its seconds to the next midnight, negative so that it equals no duration."""
    if isinstance(done_by, timedelta):
        return done_by.total_seconds()
    return (done_by.hour - 24) * 3600 + done_by.minute * 60 + done_by.second


class WatchedSlot(models.Model):
    """A slot that could miss a `done_by`. It is deleted soon after its last deadline is met or told of."""

    job_id = models.BigIntegerField()
    # Zero for a run with no trigger.
    trigger_id = models.BigIntegerField()
    scheduled_at = models.DateTimeField()
    # Read only while the slot has no execution.
    due_at = models.DateTimeField()
    # For each `done_by`, as it is written: "warned", "told" or "excused".
    told = models.JSONField(default=dict)
    check_at = models.DateTimeField(db_index=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["job_id", "trigger_id", "scheduled_at"], name="one_watch_per_slot"
            )
        ]

    def __str__(self) -> str:
        return f"job {self.job_id} at {self.scheduled_at}"


class UngroupedAlert(models.Model):
    """One company's alert for the shared rules, while it waits for the same news of other companies."""

    # No constraint, which would keep version 0.1.0 from deleting a company.
    company = models.ForeignKey(
        Company, models.CASCADE, db_index=False, db_constraint=False, related_name="+"
    )
    # These three are as in its incident. They say which rules want it.
    subject_id = models.BigIntegerField()
    trouble = models.CharField(max_length=20)
    threshold = models.FloatField()

    subject = models.CharField(max_length=200)
    # What it tells, such as the recovery from that trouble.
    event = models.CharField(max_length=20)
    execution_id = models.BigIntegerField(null=True)
    # Its title, with nothing of the company in it. Alerts with the same one go together.
    headline = models.TextField()
    body = models.TextField()
    # The headline and the body in each language. See `health.phrases`.
    versions = models.JSONField()
    created_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return self.headline


class DeliveryStatus(models.TextChoices):
    PENDING = "PENDING", _("Pending")
    SENT = "SENT", _("Sent")
    FAILED = "FAILED", _("Failed")


class Delivery(models.Model):
    """One alert for one destination: a line of the outbox, and afterwards of its history."""

    # For a shared rule there is no company, and `companies` has the slugs of those that it tells of.
    company = models.ForeignKey(Company, models.CASCADE, null=True, db_index=False, related_name="+")
    companies = models.JSONField(null=True)
    # An e-mail address, or the name of the secret that holds a URL. Only an address has an @.
    destination = models.CharField(_("destination"), max_length=254)
    event = models.CharField(_("event"), max_length=20, choices=Event)
    subject = models.CharField(_("subject"), max_length=200)
    execution_id = models.BigIntegerField(null=True)
    title = models.TextField()
    body = models.TextField()

    status = models.CharField(
        _("status"), max_length=7, choices=DeliveryStatus, default=DeliveryStatus.PENDING
    )
    attempts = models.PositiveIntegerField(_("attempts"), default=0)
    error = models.TextField(_("error"), blank=True)
    # The error in each language, if it is Agenda's own. See `health.phrases`.
    error_versions = models.JSONField(null=True)
    created_at = models.DateTimeField(db_index=True)
    next_attempt_at = models.DateTimeField(null=True)
    # Somebody is sending it. If they have not reported by this time, they are taken for dead.
    leased_until = models.DateTimeField(null=True)
    sent_at = models.DateTimeField(null=True)

    class Meta:
        verbose_name = _("delivery")
        verbose_name_plural = _("deliveries")
        indexes = [
            models.Index(fields=["company", "id"], name="delivery_of_company"),
            models.Index(fields=["next_attempt_at"], condition=Q(status="PENDING"), name="delivery_due"),
            models.Index(
                fields=["company", "destination", "id"], condition=Q(status="PENDING"), name="delivery_queue"
            ),
        ]

    def __str__(self) -> str:
        return self.title


def error_columns(error: str) -> dict[str, Any]:
    """Those of a delivery."""
    return {"error": error, "error_versions": versions_of(error)}
