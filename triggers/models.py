from datetime import timedelta
from functools import cached_property

from django.db import models
from django.db.models.functions import Coalesce, Concat
from django.utils.translation import gettext_lazy as _

from executors.models import Company
from triggers.specs import AlertSpec


class Kind(models.TextChoices):
    COMMAND = "command", _("Command")
    PYTHON = "python", _("Python function")
    TASK = "task", _("Celery task")
    HTTP = "http", _("HTTP request")
    STEPS = "steps", _("Steps")


# The kinds whose runs each take one of an executor's `processes`.
KINDS_IN_A_PROCESS = (Kind.PYTHON, Kind.TASK)


class Overlap(models.TextChoices):
    FORBID = "forbid", _("Abort the new run")
    ALLOW = "allow", _("Run side by side")
    QUEUE = "queue", _("Wait for the running one")
    REPLACE = "replace", _("Stop the running one")


class WhenFull(models.TextChoices):
    ABORT = "abort", _("Abort")
    WAIT = "wait", _("Wait")


class Misfire(models.TextChoices):
    RUN_ONCE = "run_once", _("Run the newest")
    SKIP = "skip", _("Skip them")
    RUN_ALL = "run_all", _("Run them all")


class OnClosedDay(models.TextChoices):
    SKIP = "skip", _("Skip")
    NEXT = "next", _("Move to the next open day")
    PREVIOUS = "previous", _("Move to the previous open day")


class TriggerState(models.TextChoices):
    NORMAL = "NORMAL", _("Normal")
    PAUSED = "PAUSED", _("Paused")
    # Never stored: a NORMAL trigger shows as BLOCKED while its non-overlapping job runs.
    BLOCKED = "BLOCKED", _("Blocked")
    COMPLETE = "COMPLETE", _("Complete")
    ERROR = "ERROR", _("Error")


# The name of the hidden semaphore that is a company's `concurrency`. No other can have it.
COMPANY_LIMIT = ""


class NamedSemaphores(models.Manager["Semaphore"]):
    def get_queryset(self) -> models.QuerySet["Semaphore"]:
        return super().get_queryset().exclude(name=COMPANY_LIMIT)


class CompanyLimits(models.Manager["Semaphore"]):
    def get_queryset(self) -> models.QuerySet["Semaphore"]:
        return super().get_queryset().filter(name=COMPANY_LIMIT)


class Semaphore(models.Model):
    """With no company, it is shared by all of them."""

    company = models.ForeignKey(
        Company, models.CASCADE, null=True, related_name="semaphores", verbose_name=_("company")
    )
    name = models.CharField(_("name"), max_length=200)
    capacity = models.PositiveIntegerField(_("limit"))

    objects = NamedSemaphores()
    company_limits = CompanyLimits()
    with_hidden = models.Manager["Semaphore"]()

    class Meta:
        verbose_name = _("semaphore")
        verbose_name_plural = _("semaphores")
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(fields=["company", "name"], name="one_semaphore_per_name"),
            models.UniqueConstraint(
                fields=["name"], condition=models.Q(company=None), name="one_shared_semaphore_per_name"
            ),
            models.CheckConstraint(condition=models.Q(capacity__gte=1), name="semaphore_admits_someone"),
        ]

    def __str__(self) -> str:
        return self.name


class Turn(models.Model):
    """When a company last took a place in a shared semaphore: the higher the `number`, the later.

    It has no constraints on its references, whose checks would lock the company's row at a claim.
    """

    semaphore = models.ForeignKey(
        Semaphore, models.CASCADE, db_constraint=False, db_index=False, related_name="+"
    )
    company = models.ForeignKey(
        Company, models.CASCADE, db_constraint=False, db_index=False, related_name="+"
    )
    number = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["semaphore", "company"], name="one_turn_per_company")]

    def __str__(self) -> str:
        return f"{self.company} at {self.semaphore}"


class Calendar(models.Model):
    company = models.ForeignKey(Company, models.CASCADE, related_name="calendars", verbose_name=_("company"))
    name = models.CharField(_("name"), max_length=200)
    # As the job file gives it: a `CalendarSpec` in JSON.
    definition = models.JSONField(default=dict)

    class Meta:
        verbose_name = _("calendar")
        verbose_name_plural = _("calendars")
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["company", "name"], name="one_calendar_per_name")]

    def __str__(self) -> str:
        return self.name


class WholeJobs(models.Manager["Job"]):
    def get_queryset(self) -> models.QuerySet["Job"]:
        return super().get_queryset().filter(parent=None, for_handler=False)


class Job(models.Model):
    """Each step of a job is a row here too, named JOB/STEP, so that the engine runs it as it runs any job.

    Such rows are made from the job's `options` and never changed: see `triggers.catalog.step_rows`.
    """

    company = models.ForeignKey(Company, models.CASCADE, related_name="jobs", verbose_name=_("company"))
    name = models.CharField(_("name"), max_length=200)
    description = models.TextField(_("description"), blank=True)

    kind = models.CharField(_("kind"), max_length=10, choices=Kind)
    # The command line, the handler's or task's name, or the URL.
    target = models.TextField(_("target"))
    # The kind's other keys: env, stdin, cwd and user; args; method, headers and body; or steps.
    options = models.JSONField(default=dict, blank=True)
    params = models.JSONField(_("parameters"), default=dict, blank=True)

    # Tag names, in failover order.
    tags = models.JSONField(_("tags"), default=list, blank=True)
    fallback_to_primary = models.BooleanField(default=True)
    overlap = models.CharField(max_length=10, choices=Overlap, default=Overlap.FORBID)
    semaphores = models.ManyToManyField(Semaphore, related_name="jobs", blank=True)
    when_full = models.CharField(max_length=10, choices=WhenFull, default=WhenFull.ABORT)
    # A `WaitSpec` in JSON.
    wait_for = models.JSONField(null=True, blank=True)

    # Durations are seconds.
    timeout = models.FloatField(null=True, blank=True)
    start_deadline = models.FloatField(null=True, blank=True)
    max_attempts = models.PositiveIntegerField(default=1)
    retry_delay = models.FloatField(default=30)
    rerun_if_lost = models.BooleanField(default=False)

    paused = models.BooleanField(_("paused"), default=False)
    # Made by a `@job(...)` with a schedule. Files neither prune nor export such a job.
    declared_in_code = models.BooleanField(default=False)
    # The template that made it at the last apply, and whether anything but a pause has changed it since.
    template = models.CharField(max_length=200, blank=True, default="", db_default="")
    edited_by_hand = models.BooleanField(default=False, db_default=False)
    created_at = models.DateTimeField(auto_now_add=True)

    # These three are for a step. `step` has its name, after, when, has_inputs and result_keys.
    parent = models.ForeignKey(
        "self", models.CASCADE, null=True, db_constraint=False, db_index=False, related_name="+"
    )
    step = models.JSONField(null=True)
    # An edit has replaced it. Runs that began with it go on using it.
    retired_at = models.DateTimeField(null=True)

    # Hidden too: it stands for a bare handler. See `triggers.catalog.handler_rows`.
    for_handler = models.BooleanField(db_default=False)

    objects = WholeJobs()
    with_steps = models.Manager["Job"]()

    class Meta:
        verbose_name = _("job")
        verbose_name_plural = _("jobs")
        constraints = [models.UniqueConstraint(fields=["company", "name"], name="one_job_per_name")]
        indexes = [
            models.Index(fields=["parent"], name="job_steps", condition=models.Q(parent__isnull=False))
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def shown_name(self) -> str:
        return self.target if self.for_handler else self.name

    @property
    def handler(self) -> str:
        """The code that an executor must have to run it, as in "python:reports.daily", or else ""."""
        return f"{self.kind}:{self.target}" if self.kind in KINDS_IN_A_PROCESS else ""


def handler_of(path: str = "") -> models.Case:
    """`Job.handler` in a query. `path` leads to the job, as in "job__"."""
    named = Concat(f"{path}kind", models.Value(":"), f"{path}target", output_field=models.TextField())
    needs_one = models.Q((f"{path}kind__in", KINDS_IN_A_PROCESS))
    return models.Case(
        models.When(needs_one, then=named), default=models.Value(""), output_field=models.TextField()
    )


class Link(models.Model):
    """One name of a job's `after`, and the success of it that the job has not yet answered."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="links")
    after = models.ForeignKey(Job, models.RESTRICT, related_name="followers")
    succeeded_execution_id = models.BigIntegerField(null=True, blank=True)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["job", "after"], name="one_link_per_pair")]

    def __str__(self) -> str:
        return f"{self.job} after {self.after}"


class Trigger(models.Model):
    job = models.ForeignKey(Job, models.CASCADE, related_name="triggers")
    name = models.CharField(_("name"), max_length=200, blank=True)
    position = models.PositiveIntegerField(default=0)

    # Exactly one of cron, every, at and business_day is set.
    cron = models.TextField(blank=True)
    every = models.FloatField(null=True, blank=True)
    at = models.DateTimeField(null=True, blank=True)
    business_day = models.SmallIntegerField(null=True, blank=True)
    time = models.TimeField(null=True, blank=True)
    # The first slot of `every`: its start, or one interval after the schedule was saved.
    anchor = models.DateTimeField(null=True, blank=True)
    timezone = models.CharField(max_length=64)
    start_at = models.DateTimeField(null=True, blank=True)
    end_at = models.DateTimeField(null=True, blank=True)
    calendar = models.ForeignKey(Calendar, models.RESTRICT, null=True, blank=True, related_name="triggers")
    on_closed_day = models.CharField(max_length=10, choices=OnClosedDay, default=OnClosedDay.SKIP)
    spread = models.DurationField(default=timedelta)
    # This trigger's place within its spread, in seconds.
    shift = models.PositiveIntegerField(default=0)

    misfire = models.CharField(max_length=10, choices=Misfire, default=Misfire.RUN_ONCE)
    tags = models.JSONField(default=list, blank=True)
    params = models.JSONField(default=dict, blank=True)
    paused = models.BooleanField(default=False)
    declared_in_code = models.BooleanField(default=False)

    state = models.CharField(max_length=10, choices=TriggerState, default=TriggerState.NORMAL)
    error = models.TextField(blank=True)
    next_fire_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["position", "id"]
        indexes = [
            models.Index(fields=["next_fire_at"], name="trigger_next_fire"),
            models.Index(fields=["job"], name="trigger_in_code", condition=models.Q(declared_in_code=True)),
            models.Index(fields=["job"], name="trigger_in_error", condition=models.Q(state="ERROR")),
        ]
        constraints = [
            models.CheckConstraint(
                condition=models.Q(state="NORMAL", next_fire_at__isnull=False)
                | models.Q(state__in=["PAUSED", "COMPLETE", "ERROR"], next_fire_at__isnull=True),
                name="only_normal_triggers_fire",
            )
        ]

    def __str__(self) -> str:
        return self.name or f"#{self.pk}"


class Origin(models.Model):
    """What an import made a job from, so that the next one knows the job again."""

    job = models.OneToOneField(Job, models.CASCADE, related_name="origin")
    kind = models.CharField(max_length=20)
    filename = models.TextField(blank=True)
    identity = models.CharField(max_length=64)
    # The entry and the job as the import left them. Each tells whether its side has changed since.
    source_digest = models.CharField(max_length=64)
    job_digest = models.CharField(max_length=64)
    paused = models.BooleanField()

    def __str__(self) -> str:
        return f"{self.job} from {self.filename or self.kind}"


class AppliedTemplate(models.Model):
    """A template as one company last got it, so that an export can give it back.

    Each company has its own copy, since a file may leave companies out, and an admin changes only their own.
    A row with no company keeps a template that none uses.
    """

    # No constraint, which would keep version 0.1.0 from deleting a company.
    company = models.ForeignKey(Company, models.CASCADE, null=True, db_constraint=False, related_name="+")
    name = models.CharField(max_length=200)
    # Both are YAML, which keeps a number as it was typed. See `triggers.jobfile.sealing`.
    source = models.TextField()
    variables = models.TextField()

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.name


class AlertRule(models.Model):
    """With no job, it is for every job of the company. With no company either, it is shared by them all."""

    company = models.ForeignKey(
        Company, models.CASCADE, null=True, db_index=False, related_name="alert_rules"
    )
    job = models.ForeignKey(Job, models.CASCADE, null=True, related_name="alert_rules")
    # An `AlertSpec` in JSON. URLs are in it only by the names of their secrets.
    definition = models.JSONField()
    watches_executors = models.BooleanField(default=False)
    # For `succeeded` and `done_by`: a success that comes this many seconds after it was due is `unreported`.
    flags_successes_after = models.FloatField(null=True)
    # For `no_success_for`: since when the job has had none, as of the last look, and when to look again.
    quiet_since = models.DateTimeField(null=True)
    check_at = models.DateTimeField(null=True, db_index=True)

    class Meta:
        ordering = ["id"]
        indexes = [
            models.Index(fields=["company", "job"], name="alert_rule_of_company"),
            # One key for every kind of owner, so that storing a success takes a single look.
            models.Index(
                Coalesce("job", models.F("company") * -1, 0, output_field=models.BigIntegerField()),
                name="alert_rule_for_successes",
                condition=models.Q(flags_successes_after__isnull=False),
            ),
        ]

    def __str__(self) -> str:
        return f"alerts of {self.job or self.company or 'all companies'}"

    @cached_property
    def spec(self) -> AlertSpec:
        return AlertSpec.parse(self.definition)


class NameLock(models.Model):
    """Always empty once a transaction has ended. See `triggers.catalog.locking.lock_names`."""

    key = models.BigIntegerField(primary_key=True)

    def __str__(self) -> str:
        return str(self.key)
