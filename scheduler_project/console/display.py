"""How each stable code is shown."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from django.utils.translation import gettext_lazy as _

from executors.models import ExecutorStatus, Role
from orchestration.models.alerts import DeliveryStatus, Event
from orchestration.states import Cause, Status
from scheduler_project.facade.all_companies.grid import LATE, MISSED
from triggers.models import Kind, OnClosedDay, Overlap, TriggerState, WhenFull


class StateStyle(NamedTuple):
    """`symbol` names an icon. `sign` is for where there is room for one character."""

    label: Any
    tone: str
    symbol: str
    sign: str = ""


_STYLES = {
    code.value: StateStyle(code.label, *style)
    for code, style in (
        (Status.PREPARING, ("quiet", "hourglass_empty", "·")),
        (Status.RUNNING, ("busy", "play_circle", "▸")),
        (Status.SUCCESS, ("good", "check_circle", "")),
        (Status.FAIL, ("bad", "cancel", "\N{MULTIPLICATION SIGN}")),
        (Status.NO_JOBINFO, ("bad", "link_off", "\N{MULTIPLICATION SIGN}")),
        (Status.UNABLE_TO_DETERMINE, ("bad", "help", "?")),
        (Status.INTERRUPTED, ("warn", "stop_circle", "!")),
        (Status.ABORTED_RED_SEMAPHORE, ("warn", "traffic", "!")),
        (Status.PARALLEL_ABORTED, ("warn", "layers", "!")),
        (Status.SKIPPED, ("quiet", "skip_next", "\N{EN DASH}")),
        (TriggerState.NORMAL, ("good", "schedule", "")),
        (TriggerState.PAUSED, ("warn", "pause_circle", "")),
        (TriggerState.COMPLETE, ("quiet", "flag", "")),
        (TriggerState.ERROR, ("bad", "error", "!")),
        (ExecutorStatus.ONLINE, ("good", "check_circle", "")),
        (ExecutorStatus.UNRESPONSIVE, ("warn", "warning", "")),
        (ExecutorStatus.OFFLINE, ("bad", "cloud_off", "")),
        (ExecutorStatus.DRAINING, ("warn", "hourglass_bottom", "")),
        (ExecutorStatus.MAINTENANCE, ("warn", "build", "")),
        (DeliveryStatus.PENDING, ("warn", "hourglass_empty", "")),
        (DeliveryStatus.SENT, ("good", "check_circle", "")),
        (DeliveryStatus.FAILED, ("bad", "cancel", "")),
    )
} | {
    TriggerState.BLOCKED.value: StateStyle(_("Blocked: running"), "busy", "play_circle"),
    LATE: StateStyle(_("Late"), "warn", "schedule", "…"),
    MISSED: StateStyle(_("Missed"), "warn", "skip_next", "\N{EN DASH}"),
    "imported": StateStyle(_("Accepted"), "good", "check_circle"),
    "paused": StateStyle(_("Accepted, paused"), "warn", "pause_circle"),
    "refused": StateStyle(_("Refused"), "bad", "cancel"),
}

_ACTIONS = {
    "job.created": _("created the job"),
    "job.updated": _("changed the job"),
    "job.deleted": _("deleted the job"),
    "job.renamed": _("renamed the job"),
    "job.restored": _("restored an earlier version of"),
    "job.paused": _("paused the job"),
    "job.resumed": _("resumed the job"),
    "job.run": _("ran the job"),
    "one_off.scheduled": _("scheduled a one-off run of"),
    "one_off.cancelled": _("cancelled a one-off run of"),
    "job.backfilled": _("backfilled the job"),
    "trigger.paused": _("paused a trigger of"),
    "trigger.resumed": _("resumed a trigger of"),
    "execution.stopped": _("stopped an execution of"),
    "execution.approved": _("approved an execution of"),
    "execution.rejected": _("rejected an execution of"),
    "execution.replayed": _("replayed an execution of"),
    "execution.dismissed": _("dismissed a dead letter of"),
    "semaphore.created": _("created the semaphore"),
    "semaphore.updated": _("changed the semaphore"),
    "semaphore.deleted": _("deleted the semaphore"),
    "calendar.created": _("created the calendar"),
    "calendar.updated": _("changed the calendar"),
    "calendar.deleted": _("deleted the calendar"),
    **dict.fromkeys(("tag.bound", "tag.created", "tag.updated"), _("bound the tag")),
    "tag.deleted": _("deleted the tag"),
    "executor.maintenance_on": _("began maintenance of"),
    "executor.maintenance_off": _("ended maintenance of"),
    "executor.made_primary": _("chose as primary"),
    "executor.described": _("described the executor"),
    "executor.handed_over": _("moved the tags and roles of"),
    "executor.retired": _("retired the executor"),
    "executor.removed": _("removed the executor"),
    **dict.fromkeys(("company.added", "company.created"), _("created the company")),
    "company.deleted": _("deleted the company"),
    "company.renamed": _("renamed the company"),
    "company.updated": _("changed the company"),
    "template.created": _("added the template"),
    "template.updated": _("changed the template"),
    "template.deleted": _("removed the template"),
    "company.hold_on": _("put on hold the company"),
    "company.hold_off": _("ended the hold of the company"),
    "member.saved": _("set the role of"),
    "member.removed": _("removed the member"),
    **dict.fromkeys(("group.created", "group.updated"), _("set the role of the group")),
    "group.deleted": _("took the role of the group"),
    "account.groups_changed": _("signed in with other groups as"),
    "account.link_made": _("made a sign-in link for"),
    "account.link_used": _("signed in by a link as"),
    "account.created": _("created the account"),
    "account.updated": _("changed the account"),
    "account.deleted": _("deleted the account"),
    "account.password_changed": _("changed the password of"),
    "secret.set": _("set the secret"),
    "secret.rekeyed": _("encrypted all secrets with the current"),
    "secret.deleted": _("deleted the secret"),
    **dict.fromkeys(("alerts.created", "alerts.updated", "alerts.deleted"), _("changed the alerts of")),
    **dict.fromkeys(("job.silenced", "company.silenced"), _("silenced the alerts of")),
    **dict.fromkeys(("job.silence_ended", "company.silence_ended"), _("ended the silence of")),
    "alert.tested": _("sent a test alert to"),
    "token.created": _("created the token"),
    "token.revoked": _("revoked the token"),
    "periodic_task.disabled": _("disabled the periodic task"),
}

# Each in itself.
LANGUAGE_NAMES = {"en": "English", "pt-BR": "Português (Brasil)"}

WORDS: Mapping[str, Mapping[str, Any]] = {
    "action": _ACTIONS,
    "via": {"screen": _("Screens"), "cli": "CLI", "api": "API", "python": "Python", "code": _("Code")},
    "change": {"created": _("New"), "updated": _("Changed"), "deleted": _("Deleted")},
    "definition": {
        "job": _("Job"),
        "semaphore": _("Semaphore"),
        "calendar": _("Calendar"),
        "tag": _("Tag"),
        "alerts": _("Alerts"),
        "company": _("Company"),
        "template": _("Template"),
        "group": _("Group"),
    },
    "cause": dict(Cause.choices) | {Cause.MANUAL: _("Manual")},
    "event": dict(Event.choices),
    "import": {"created": _("new job"), "updated": _("updates its job"), "unchanged": _("unchanged")},
    "kind": dict(Kind.choices),
    "language": LANGUAGE_NAMES,
    "on_closed_day": dict(OnClosedDay.choices),
    "when": {
        "success": _("If those before it succeeded"),
        "failure": _("If one before it failed"),
        "always": _("Whatever became of those before it"),
    },
    "when_full": dict(WhenFull.choices),
    "overlap": dict(Overlap.choices),
    "role": dict(Role.choices),
}


def style_of(code: str) -> StateStyle:
    """A code that a later version wrote is shown as it is."""
    return _STYLES.get(code) or StateStyle(code, "quiet", "help", "?")
