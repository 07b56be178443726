"""The fields of `wait_for`, for the form of a job or of a step. `parts/wait_fields.html` lays them out."""

from typing import Any

from django.utils.translation import gettext_lazy as _

from executors.models import Role
from scheduler_project.console.forms.base import Form, without_blanks
from scheduler_project.console.forms.fields import Text, choice, line
from triggers.differences import Definition
from triggers.specs import KeyPath
from triggers.specs.wait import WAITS

_KINDS = [("", _("Nothing")), ("file", _("A file")), ("check", _("A check")), ("approval", _("An approval"))]


class WaitFields(Form):
    """Inherit from it. Add `wait_initial` to the initial values, and give `wait_data` as `wait_for`."""

    wait_for = choice(_("Before it starts, wait for"), _KINDS)
    wait_file = line(_("File"), _("A path on the executor. It may have * and ?."), "/in/RET*.txt")
    wait_stable_for = line(_("Unchanged for"), _("So that a file is not read half written."), "30s")
    wait_check = Text(_("Check"), _("A command that exits 0 when the job may start."), "./is-ready.sh")
    wait_every = line(_("Pause between tries"), example="30s")
    wait_timeout = line(_("Limit of one try"), example="1m")
    wait_approval = choice(_("Who may approve"), Role.choices, _("Members of this role, or of a higher one."))

    @staticmethod
    def wait_initial(definition: Definition) -> dict[str, Any]:
        """Takes the job's or the step's whole definition."""
        wait_for = definition.get("wait_for") or {}
        kind = next((kind for kind in WAITS if kind in wait_for), "")
        return {"wait_for": kind, **{f"wait_{key}": value for key, value in wait_for.items()}}

    def wait_data(self) -> dict[str, Any] | None:
        """What was typed for another kind of wait is left out."""
        given = self.cleaned_data
        if not (kind := given.get("wait_for")):
            return None
        own = without_blanks({key: given[f"wait_{key}"] for key in WAITS[kind]})
        return {kind: given[f"wait_{kind}"], **own}

    def add_fault(self, path: KeyPath, message: str) -> None:
        match path:
            case ("wait_for", key):
                super().add_fault((f"wait_{key}",), message)
            case _:
                super().add_fault(path, message)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["wait_approval"].initial = Role.OPERATOR.value
