from django.db import models
from django.db.models import F, Func, Q
from django.utils.translation import gettext_lazy as _

from executors.models import Company, Executor
from orchestration.models.one_offs import HAS_A_LIVE_KEY, IS_LIVE, KEY_PHASE, as_filter
from orchestration.models.slot_search import FarFromSlot
from orchestration.states import SCHEDULED, Cause, Reason, Routing, Status, Values, WaitLine
from triggers.models import Job, Trigger

# Alerting has yet to look at it: it ended badly, was missed or is of interest to a rule, or it has begun to
# wait for an approval. Only the last can be true of a step. `alerts/pending.py` repeats this test in SQL.
FOR_ALERTING = Q(Q(parent=None) | Q(gate=WaitLine.APPROVAL), unreported=True)
# A step that has ended, and whose run of steps has yet to be carried forward.
FOR_ITS_RUN = Q(unreported=True, parent__isnull=False, gate="")


class Execution(models.Model):
    """One attempt at one slot, and its line in history. Only `orchestration.transitions` changes its status.

    History outlives what it points to, so the references have no constraint and may dangle; the names are
    kept beside them. Every index here is paid for three times a run: add one only with a benchmark.
    """

    company = models.ForeignKey(
        Company, models.DO_NOTHING, db_constraint=False, db_index=False, related_name="+"
    )
    job = models.ForeignKey(
        Job, models.DO_NOTHING, null=True, db_constraint=False, db_index=False, related_name="executions"
    )
    job_name = models.CharField(_("job"), max_length=200)
    trigger = models.ForeignKey(
        Trigger, models.DO_NOTHING, null=True, db_constraint=False, db_index=False, related_name="+"
    )
    # The slot's nominal time. `due_at` is when it may start: after a move, a spread or a retry's delay.
    scheduled_at = models.DateTimeField(_("scheduled"))
    due_at = models.DateTimeField(_("due"))
    attempt = models.PositiveIntegerField(_("attempt"), db_default=1)
    previous = models.ForeignKey(
        "self",
        models.DO_NOTHING,
        null=True,
        db_constraint=False,
        db_index=False,
        related_name="next_attempts",
    )
    # Retries and reruns since a schedule or a person last asked for this slot.
    retries = models.PositiveIntegerField(db_default=0)
    cause = models.CharField(_("cause"), max_length=10, choices=Cause, db_default=Cause.SCHEDULE)
    # Who asked for it; or, for a chain, the successes that started it.
    caused_by = models.CharField(max_length=200, blank=True, db_default="")
    caused_by_executions = models.JSONField(null=True)
    idempotency_key = models.CharField(max_length=200, blank=True, db_default="")
    # Set in each attempt of a one-off, and in no other row. It is "" if the caller gave no key.
    one_off_key = models.CharField(max_length=200, null=True)  # noqa: DJ001
    # Laid over the job's own: the trigger's, or those of a "run now".
    params = models.JSONField(null=True)
    # The arguments, encrypted, with which a Celery task asked for this retry, if they differ from the job's.
    retry_call = models.TextField(null=True)  # noqa: DJ001

    # A step's: the whole run, and the step's name within it.
    parent = models.ForeignKey(
        "self", models.DO_NOTHING, null=True, db_constraint=False, db_index=False, related_name="+"
    )
    step = models.CharField(max_length=200, null=True)  # noqa: DJ001
    # A step's too, in JSON with secrets masked. If it held any, the whole of it is kept encrypted.
    result = models.TextField(null=True)  # noqa: DJ001
    sealed_result = models.TextField(null=True)  # noqa: DJ001
    # A whole run's, from its start: see `orchestration.completion.step_graph`.
    graph = models.JSONField(null=True)

    status = models.CharField(_("status"), max_length=21, choices=Status, db_default=Status.PREPARING)
    reason = models.CharField(max_length=30, blank=True, db_default="")
    reason_values = models.JSONField(null=True)
    # The gate that last turned it away, such as "semaphore:3". Claims pass over gates known to be shut.
    gate = models.CharField(max_length=30, blank=True, db_default="")
    # When, still waiting, it counts as late, and when its start deadline passes. Empty means never.
    # Once a run of steps has begun, `expires_at` is its timeout.
    late_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(null=True)

    executor = models.ForeignKey(
        Executor, models.DO_NOTHING, null=True, db_constraint=False, db_index=False, related_name="+"
    )
    executor_name = models.CharField(_("executor"), max_length=200, blank=True, db_default="")
    tag = models.CharField(_("tag"), max_length=200, blank=True, db_default="")
    routing = models.CharField(max_length=10, choices=Routing, blank=True, db_default="")
    # The tags that routing passed over, each as [tag, executor name, obstacle].
    passed_tags = models.JSONField(null=True)
    # The whole list, where that one leaves out an obstacle on which version 0.1.0's history would fail.
    all_passed_tags = models.JSONField(null=True)

    boot_id = models.UUIDField(null=True)
    # Made at the claim, and guards the result and the output: a restored database may give an id out again.
    claim_token = models.BigIntegerField(null=True)
    # Only version 0.1.0 reads and writes this.
    pid = models.PositiveIntegerField(null=True)
    exclusive = models.BooleanField(db_default=False)
    # The ids of the semaphores that it took when it started.
    held = models.JSONField(null=True)
    # A wish that it be stopped, as [reason, values], until its executor carries it out.
    stop_request = models.JSONField(null=True)

    # See `scheduling.waits`. The job's `wait_for` as it was when this began to wait, and what was found.
    wait_for = models.JSONField(null=True)
    wait_state = models.JSONField(null=True)
    wait_ended_at = models.DateTimeField(null=True)
    # The executor that it is routed to during that wait.
    watcher_id = models.BigIntegerField(null=True)

    prepared_at = models.DateTimeField(_("prepared"))
    started_at = models.DateTimeField(_("started"), null=True)
    finished_at = models.DateTimeField(_("finished"), null=True)
    exit_code = models.IntegerField(_("exit code"), null=True)
    progress = models.FloatField(null=True)
    progress_message = models.CharField(max_length=500, blank=True, db_default="")
    # What a server that had been given up reported afterwards, as [status, reason, values].
    late_result = models.JSONField(null=True)
    traceparent = models.CharField(max_length=55, blank=True, db_default="")

    dead_letter = models.BooleanField(db_default=False)
    # A flag that its reader clears. `FOR_ALERTING` and `FOR_ITS_RUN` say who that is.
    unreported = models.BooleanField(db_default=False)

    class Meta:
        verbose_name = _("execution")
        verbose_name_plural = _("executions")
        constraints = [
            models.UniqueConstraint(fields=["trigger", "scheduled_at", "attempt"], name="one_start_per_slot"),
            models.UniqueConstraint(
                fields=["job"], condition=Q(status="RUNNING", exclusive=True), name="one_exclusive_run"
            ),
            models.UniqueConstraint(
                fields=["previous"], condition=Q(previous__isnull=False), name="one_next_attempt"
            ),
            models.UniqueConstraint(
                fields=["job", "idempotency_key"], condition=~Q(idempotency_key=""), name="one_run_per_key"
            ),
            models.UniqueConstraint(
                fields=["parent", "step", "attempt"],
                condition=Q(parent__isnull=False),
                name="one_start_per_step",
            ),
            models.UniqueConstraint(
                F("company"),
                F("job_name"),
                F("one_off_key"),
                Func(template=KEY_PHASE, output_field=models.BigIntegerField()),
                condition=as_filter(HAS_A_LIVE_KEY),
                name="one_off_per_key",
            ),
        ]
        indexes = [
            models.Index(
                fields=["executor", "company", "due_at", "id"],
                condition=Q(status="PREPARING"),
                name="execution_waiting",
            ),
            models.Index(fields=["job"], condition=Q(status="RUNNING"), name="execution_running"),
            # These two share neither a condition nor an order with `execution_waiting`, so that stale
            # statistics cannot lead a claim to walk them instead.
            models.Index(
                fields=["job", "due_at"], condition=Q(finished_at__isnull=True), name="execution_live"
            ),
            models.Index(fields=["company", "prepared_at", "id"], name="execution_of_company"),
            models.Index(fields=["job", "prepared_at", "id"], name="execution_of_job"),
            # Of ended rows only, so that it is paid for once.
            models.Index(
                fields=["company", "executor_name", "prepared_at", "id"],
                condition=Q(finished_at__isnull=False),
                name="execution_of_executor",
            ),
            models.Index(
                fields=["company", "prepared_at", "id"],
                condition=Q(finished_at__isnull=False) & ~Q(status="SUCCESS"),
                name="execution_unsuccessful",
            ),
            # These two are for the screens. A run that is on time and succeeds enters neither.
            models.Index(
                fields=["company", "finished_at"],
                condition=Q(finished_at__isnull=False) & ~Q(status="SUCCESS"),
                name="execution_ended_badly",
            ),
            models.Index(
                fields=["company", "prepared_at", "id", "scheduled_at"],
                condition=Q(FarFromSlot()),
                name="execution_far_from_slot",
            ),
            models.Index(
                fields=["company", "prepared_at", "id"], condition=Q(dead_letter=True), name="execution_dead"
            ),
            models.Index(fields=["id"], condition=Q(unreported=True), name="execution_unreported"),
            # Only one-offs enter these two.
            models.Index(
                fields=["status", "due_at"],
                condition=as_filter(IS_LIVE),
                name="execution_one_off_live",
            ),
            models.Index(
                fields=["company", "job_name", "due_at", "id"],
                condition=Q(status=SCHEDULED),
                name="execution_one_off_to_come",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.job_name} #{self.pk}"

    @property
    def values_of_reason(self) -> Values:
        """What its wording needs. A retry's time is not stored a second time."""
        if self.reason == Reason.WAITING_TO_RETRY:
            return {"until": self.due_at.isoformat()}
        return self.reason_values or {}

    @property
    def duration(self) -> float | None:
        """Seconds from RUNNING to the end. Unknown for a lost run: nobody saw it end."""
        if self.started_at is None or self.finished_at is None or self.status == Status.UNABLE_TO_DETERMINE:
            return None
        return (self.finished_at - self.started_at).total_seconds()


class OutputChunk(models.Model):
    """A piece of what a run printed. A hole between one chunk and the next was cut out."""

    execution = models.ForeignKey(
        Execution, models.DO_NOTHING, db_constraint=False, db_index=False, related_name="output"
    )
    position = models.BigIntegerField()
    text = models.TextField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["execution", "position"], name="one_chunk_per_position")
        ]

    def __str__(self) -> str:
        return f"#{self.execution_id} at {self.position}"
