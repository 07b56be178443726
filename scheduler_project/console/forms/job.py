import json
from collections.abc import Iterable
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.translation import gettext_lazy as _

from scheduler_project.console.forms.base import without_blanks
from scheduler_project.console.forms.fields import (
    Json,
    Lines,
    Pairs,
    Text,
    choice,
    flag,
    line,
    read_json,
    unix_lines,
)
from scheduler_project.console.forms.trigger import TriggerForm
from scheduler_project.console.forms.waits import WaitFields
from scheduler_project.console.scheduler import ConsoleScheduler
from triggers.differences import Definition
from triggers.models import Kind, Overlap, WhenFull
from triggers.specs import JobSpec, KeyPath
from triggers.specs.job import MOST_TRIGGERS
from triggers.specs.work import MOST_ATTEMPTS, OPTIONS

_SHARED = (
    *("name", "description", "params", "tags", "fallback_to_primary", "overlap", "semaphores", "when_full"),
    *("timeout", "start_deadline", "rerun_if_lost", "after"),
)
# The parts that are folded away until one of their fields is set or wrong.
_FOLDS = {
    "options": ("env", "stdin", "cwd", "user", "args", "headers", "body", "success", "verify"),
    "gates": ("semaphores", "overlap"),
    "failure": ("timeout", "start_deadline", "attempts", "rerun_if_lost", "delay"),
    "after": ("after",),
    "wait": ("wait_for",),
}
TriggerForms = forms.formset_factory(TriggerForm, extra=0, can_delete=True, max_num=MOST_TRIGGERS)


class JobForm(WaitFields):
    field_of = {
        **{("http", key): key for key in ("url", "method", "headers", "body", "success", "verify")},
        **{("retries", key): key for key in ("attempts", "delay")},
        ("http",): "url",
    }

    name = forms.CharField(label=_("Name"), widget=forms.TextInput({"autocomplete": "off"}))
    description = Text(_("Description"), rows=1, spellcheck="true")
    kind = forms.ChoiceField(label=_("Kind"), choices=Kind.choices, widget=forms.RadioSelect)
    command = Text(_("Command line"), _("Run by the shell of the executor."), "./backup.sh --all")
    python = line(_("Function"), _("The name given in its @job."), "reports.daily", list="python-handlers")
    task = line(_("Task name"), example="shop.tasks.recount", list="task-handlers")
    url = line("URL", example="https://erp.example/sync")
    method = line(_("Method"), example="GET", list="methods")
    headers = Pairs(
        ": ", _("Headers"), _('One a line. For a secret: Authorization: {secret: NAME, prefix: "Bearer "}')
    )
    body = Text(_("Body"))
    body_is_json = flag(_("Send the body as JSON"))
    success = line(_("Statuses that mean success"), _("Left empty, any 2xx."), "200, 302")
    verify = line(
        _("Certificates to trust"),
        _("A file on the executor, or false for no check. Left empty, the system's."),
        "/etc/ssl/erp-ca.pem",
    )
    env = Pairs("=", _("Environment"), _("One a line. For a secret: PASSWORD={secret: NAME}"), "NAME=value")
    stdin = Text(_("Standard input"))
    cwd = line(_("Working folder"))
    user = line(_("System user"))
    args = Json(_("Positional arguments"), _("A JSON list."))
    params = Json(
        _("Parameters"), _('JSON. For a secret: {"token": {"secret": "NAME"}}'), '{"region": "sul"}'
    )
    tags = Lines(_("Tags, in failover order"), _("The first whose executor is available runs the job."))
    fallback_to_primary = flag(_("If none is available, run on the primary"), initial=True)
    overlap = choice(_("If it is still running"), Overlap.choices)
    semaphores = forms.MultipleChoiceField(
        label=_("Semaphores"), required=False, widget=forms.CheckboxSelectMultiple
    )
    when_full = choice(_("If a semaphore is full"), WhenFull.choices)
    timeout = line(_("Timeout"), _("Stops a run that takes longer."), "10m")
    start_deadline = line(_("Start deadline"), _("Skips a run that has waited longer."), "5m")
    attempts = forms.IntegerField(
        label=_("Attempts in all"), required=False, min_value=1, max_value=MOST_ATTEMPTS
    )
    delay = line(_("Delay before a retry"), _("It grows with each attempt."), "30s")
    rerun_if_lost = flag(
        _("Run again if its server dies mid-run"), _("Only for work that is safe to repeat.")
    )
    after = Lines(
        _("Start after these jobs"), _("It starts once all of them have succeeded since its last start.")
    )
    paused = flag(_("Save it paused"))

    def __init__(
        self,
        data: QueryDict | None,
        scheduler: ConsoleScheduler,
        stored: Definition,
        shown: Definition | None = None,
    ) -> None:
        """Both definitions are as `editable` gives them. `stored` is empty for a new job."""
        shown = shown or stored
        usual_kind = Kind.COMMAND if scheduler.grant.server_access else Kind.PYTHON
        super().__init__(data, initial=_initial_of(shown) if shown else {"kind": usual_kind})
        self.stored = stored
        self.fields["semaphores"].choices = [(one.name, one.name) for one in scheduler.semaphores()]  # type: ignore[attr-defined]
        places = {key: place for place, key in enumerate(stored.get("triggers", ()))}
        triggers = (
            [TriggerForm.initial_of(places.get(key), one) for key, one in shown["triggers"].items()]
            if shown
            else [{}]
        )
        self.triggers = TriggerForms(
            data,
            prefix="triggers",
            initial=None if data else triggers,
            form_kwargs={"calendars": [one.name for one in scheduler.calendars()]},
        )

    @property
    def unfolded(self) -> dict[str, bool]:
        return {
            fold: any(
                self[key].errors or self[key].value() not in (None, "", False, [], "forbid") for key in keys
            )
            for fold, keys in _FOLDS.items()
        }

    def is_valid(self) -> bool:
        return all([super().is_valid(), self.triggers.is_valid()])

    def clean(self) -> None:
        given = self.cleaned_data
        target = "url" if given.get("kind") == Kind.HTTP else given.get("kind")
        if target in given and not given[target].strip():
            self.add_error(target, self.fields[target].error_messages["required"])

    def clean_body(self) -> Any:
        body = self.cleaned_data["body"]
        is_json = self["kind"].value() == Kind.HTTP and self["body_is_json"].value()
        return read_json(body) if is_json and body.strip() else body

    def as_data(self) -> dict[str, Any]:
        given = self.cleaned_data | self._untouched_texts()
        kind = given["kind"]
        data = {key: given[key] for key in (*_SHARED, *OPTIONS[kind])}
        if kind == Kind.HTTP:
            request = without_blanks({key: given[key] for key in ("url", "method", "headers", "verify")})
            if statuses := given["success"].replace(",", " ").split():
                request["success"] = statuses
            data[kind] = request | ({} if given["body"] == "" else {"body": given["body"]})
        else:
            data[kind] = given[kind]
        if kind in (Kind.COMMAND, Kind.HTTP):
            data["params"] = self.stored.get("params") if kind in self.stored else None
        if given["attempts"] or given["delay"]:
            data["retries"] = without_blanks({"attempts": given["attempts"] or 1, "delay": given["delay"]})
        data["wait_for"] = self.wait_data()
        data["alerts"] = self.stored.get("alerts")
        stored = list(self.stored.get("triggers", {}).values())
        data["triggers"] = [form.as_data(stored) for form in self._kept_triggers()]
        # Left out, it stays as it is: an open editor must not undo a pause made meanwhile.
        return without_blanks(data | {"paused": given["paused"] or None})

    def as_editable(self) -> Definition:
        """Raises Invalid."""
        stored = dict(enumerate(self.stored.get("triggers", ())))
        keys = [stored.get(form.cleaned_data["place"], form.prefix) for form in self._kept_triggers()]
        spec = JobSpec.parse(self.as_data() | {"paused": self.stored.get("paused")})
        return editable(spec, keys)

    def add_fault(self, path: KeyPath, message: str) -> None:
        match path:
            case ("triggers", int(index), *rest):
                self._kept_triggers()[index].add_fault(tuple(rest), message)
            case ("env" | "params" as key, name, *_):
                super().add_fault((key,), f"{name}: {message}")
            case _:
                super().add_fault(path, message)

    def _kept_triggers(self) -> list[TriggerForm]:
        return [form for form in self.triggers if not form["DELETE"].value()]

    def _untouched_texts(self) -> dict[str, str]:
        """A browser rewrites line endings, which an HTTP body or a command's input may depend on."""
        return {
            key: text
            for key in ("stdin", "body")
            if isinstance(text := self.initial.get(key), str) and unix_lines(text) == self.cleaned_data[key]
        }


def editable(spec: JobSpec, trigger_keys: Iterable[object]) -> Definition:
    """Its triggers are by key, so that two people's changes to one trigger meet, whatever its place."""
    data = spec.as_data()
    triggers = [
        {key: value for key, value in one.items() if value is not False} for one in data.get("triggers", ())
    ]
    if spec.semaphores:
        data["semaphores"] = sorted(spec.semaphores)
    return data | {"triggers": dict(zip(map(str, trigger_keys), triggers, strict=True))}


def as_in_a_file(job: Definition) -> Definition:
    return job | {"triggers": list(job.get("triggers", {}).values())}


def _initial_of(job: Definition) -> dict[str, Any]:
    data, kind = dict(job), next(kind for kind in OPTIONS if kind in job)
    data |= {"kind": kind, "paused": False, **data.pop("http", {}), **data.pop("retries", {})}
    data |= WaitFields.wait_initial(job)
    data["success"] = ", ".join(map(str, data.get("success", ())))
    if data.get("verify") is False:
        data["verify"] = "false"
    if not isinstance(data.get("body"), str | None):
        data |= {"body": json.dumps(data["body"], indent=2, ensure_ascii=False), "body_is_json": True}
    return data
