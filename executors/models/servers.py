"""Executors, their boots, and the names of their queues."""

from datetime import datetime
from uuid import UUID

from django.db import models
from django.utils.translation import gettext_lazy as _


class ExecutorStatus(models.TextChoices):
    ONLINE = "ONLINE", _("Online")
    UNRESPONSIVE = "UNRESPONSIVE", _("Unresponsive")
    OFFLINE = "OFFLINE", _("Offline")
    DRAINING = "DRAINING", _("Draining")
    MAINTENANCE = "MAINTENANCE", _("Maintenance")


class Executor(models.Model):
    """A server. Each ping pushes its two deadlines forward, so others judge it by its own thresholds."""

    uuid = models.UUIDField("UUID", unique=True)
    name = models.CharField(_("name"), max_length=200)
    description = models.CharField(_("description"), max_length=500, blank=True)
    version = models.CharField(_("version"), max_length=50, blank=True)
    concurrency = models.PositiveIntegerField(default=1)
    # How many of those runs may be Python jobs or tasks. Empty on version 0.1.0, where each run is a process.
    processes = models.PositiveIntegerField(null=True)
    # The slugs of the companies that it serves. Empty means all.
    companies = models.JSONField(_("companies"), default=list, blank=True)
    # What its code offers, as of the last start: handler names by kind of job.
    handlers = models.JSONField(default=dict, blank=True)

    # The boot that claims.
    boot_id = models.UUIDField()
    booted_at = models.DateTimeField(_("started"))
    pinged_at = models.DateTimeField(_("last ping"))
    responsive_until = models.DateTimeField()
    alive_until = models.DateTimeField()
    # From this time on, runs left by earlier boots that have no row of their own count as lost.
    earlier_boots_alive_until = models.DateTimeField()

    # Its dispatcher is taking work.
    consuming = models.BooleanField(default=False)
    draining = models.BooleanField(default=False)
    maintenance = models.BooleanField(_("maintenance"), default=False)

    class Meta:
        verbose_name = _("executor")
        verbose_name_plural = _("executors")
        ordering = ["name", "id"]

    def __str__(self) -> str:
        return self.name

    @property
    def process_limit(self) -> int:
        return self.processes or self.concurrency

    def status(self, now: datetime) -> ExecutorStatus:
        return judge(
            now, self.responsive_until, self.alive_until, self.consuming, self.draining, self.maintenance
        )


class Boot(models.Model):
    """One start of an executor's worker. A run is lost when its own boot is. Version 0.1.0 makes none."""

    id = models.UUIDField(primary_key=True)
    # No constraint, which would keep version 0.1.0 from removing an executor.
    executor = models.ForeignKey(Executor, models.DO_NOTHING, db_constraint=False, related_name="boots")
    feature_level = models.PositiveIntegerField()
    pinged_at = models.DateTimeField()
    alive_until = models.DateTimeField()

    def __str__(self) -> str:
        return str(self.pk)


class KeyRing(models.Model):
    """The secret keys that a boot has, as fingerprints: its `secret_key`, and then its old ones."""

    # No foreign key: a boot registers only after its keys have been accepted.
    boot_id = models.UUIDField(primary_key=True)
    executor_uuid = models.UUIDField()
    executor_name = models.CharField(max_length=200)
    fingerprints = models.JSONField()
    recorded_at = models.DateTimeField()

    def __str__(self) -> str:
        return str(self.pk)


class FeatureFloor(models.Model):
    """A feature level that is in use. Triggers in the database refuse workers below the highest one.

    It comes after `Executor` and `Boot`, so that `loaddata` stores their rows before it takes effect.
    """

    level = models.PositiveIntegerField(primary_key=True)

    def __str__(self) -> str:
        return str(self.level)


def judge(
    now: datetime,
    responsive_until: datetime,
    alive_until: datetime,
    consuming: bool,
    draining: bool,
    maintenance: bool,
) -> ExecutorStatus:
    if now >= alive_until:
        return ExecutorStatus.OFFLINE
    if now >= responsive_until:
        return ExecutorStatus.UNRESPONSIVE
    if draining:
        return ExecutorStatus.DRAINING
    if maintenance:
        return ExecutorStatus.MAINTENANCE
    return ExecutorStatus.ONLINE if consuming else ExecutorStatus.UNRESPONSIVE


def executor_queue(uuid: UUID) -> str:
    return f"agenda.executor.{uuid}"


def tag_queue(tag_id: int) -> str:
    return f"agenda.tag.{tag_id}"
