"""The fields that a job and a step share. `parts/work_fields.html` lays out those of the four kinds."""

import json
from collections.abc import Mapping
from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from scheduler_project.console.forms.base import without_blanks
from scheduler_project.console.forms.fields import Json, Lines, Pairs, Text, flag, line, read_json, unix_lines
from scheduler_project.console.forms.waits import WaitFields
from triggers.differences import Definition
from triggers.models import Kind
from triggers.specs import KeyPath
from triggers.specs.work import MOST_ATTEMPTS, OPTIONS

_SHARED = (
    *("name", "description", "params", "tags", "fallback_to_primary", "semaphores"),
    *("timeout", "start_deadline", "rerun_if_lost", "after"),
)


class WorkForm(WaitFields):
    """A subclass adds the fields `semaphores` and `after`, and sets `stored`."""

    field_of = {
        **{("http", key): key for key in ("url", "method", "headers", "body", "success", "verify")},
        **{("retries", key): key for key in ("attempts", "delay")},
        ("http",): "url",
    }
    # The parts that are folded away until one of their fields is set or wrong.
    folds: Mapping[str, tuple[str, ...]] = {
        "options": ("env", "stdin", "cwd", "user", "args", "headers", "body", "success", "verify"),
        "failure": ("timeout", "start_deadline", "attempts", "rerun_if_lost", "delay"),
        "wait": ("wait_for",),
    }
    # The definition that is being changed. It is empty for a new one.
    stored: Definition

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
    timeout = line(_("Timeout"), _("Stops a run that takes longer."), "10m")
    start_deadline = line(_("Start deadline"), _("Skips a run that has waited longer."), "5m")
    attempts = forms.IntegerField(
        label=_("Attempts in all"), required=False, min_value=1, max_value=MOST_ATTEMPTS
    )
    delay = line(_("Delay before a retry"), _("It grows with each attempt."), "30s")
    rerun_if_lost = flag(
        _("Run again if its server dies mid-run"), _("Only for work that is safe to repeat.")
    )

    @property
    def unfolded(self) -> dict[str, bool]:
        return {
            fold: any(
                self[key].errors or self[key].value() not in (None, "", False, [], "forbid") for key in keys
            )
            for fold, keys in self.folds.items()
        }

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
        data = {key: given[key] for key in (*_SHARED, *OPTIONS.get(kind, ()))}
        if kind == Kind.HTTP:
            request = without_blanks({key: given[key] for key in ("url", "method", "headers", "verify")})
            if statuses := given["success"].replace(",", " ").split():
                request["success"] = statuses
            data[kind] = request | ({} if given["body"] == "" else {"body": given["body"]})
        elif kind in OPTIONS:
            data[kind] = given[kind]
        if kind in (Kind.COMMAND, Kind.HTTP):
            data["params"] = self.stored.get("params") if kind in self.stored else None
        if given["attempts"] or given["delay"]:
            data["retries"] = without_blanks({"attempts": given["attempts"] or 1, "delay": given["delay"]})
        return without_blanks(data | {"wait_for": self.wait_data()})

    def add_fault(self, path: KeyPath, message: str) -> None:
        match path:
            case ("env" | "params" as key, name, *_) | ("http", "headers" as key, name, *_):
                super().add_fault((key,), f"{name}: {message}")
            case _:
                super().add_fault(path, message)

    @staticmethod
    def initial_of(work: Definition) -> dict[str, Any]:
        data, kind = dict(work), next(kind for kind in Kind.values if kind in work)
        data |= {"kind": kind, "paused": False, **data.pop("http", {}), **data.pop("retries", {})}
        data |= WaitFields.wait_initial(work)
        data["success"] = ", ".join(map(str, data.get("success", ())))
        if data.get("verify") is False:
            data["verify"] = "false"
        if not isinstance(data.get("body"), str | None):
            data |= {"body": json.dumps(data["body"], indent=2, ensure_ascii=False), "body_is_json": True}
        return data

    def _untouched_texts(self) -> dict[str, str]:
        """A browser rewrites line endings, which an HTTP body or a command's input may depend on."""
        return {
            key: text
            for key in ("stdin", "body")
            if isinstance(text := self.initial.get(key), str) and unix_lines(text) == self.cleaned_data[key]
        }
