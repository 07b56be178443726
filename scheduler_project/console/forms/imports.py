import re
from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from scheduler_project.console.forms.base import Form
from scheduler_project.console.forms.fields import Text, flag, line
from triggers.importers.decoding import LARGEST_FILE

_OPTION = re.compile(r"(?<![\w-])--(timezone|encoding|system|paused)\b")


class ImportForm(Form):
    kind = forms.ChoiceField(label=_("Source"), initial="crontab", widget=forms.RadioSelect)
    text = Text(_("Paste it"), example="30 2 * * * /opt/backup.sh", rows=8)
    file = forms.FileField(label=_("Or choose a file"), required=False)
    timezone = line(_("Time zone of the old server"), list="zones")
    encoding = line(_("Encoding of the file"), example="UTF-8")
    system = flag(_("It is a system crontab, with a user column"))
    paused = flag(_("Import everything paused, while the old scheduler still runs"))

    def __init__(self, *args: Any, with_celery_beat: bool, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        kinds = [("crontab", "Crontab"), ("quartz", "Quartz XML"), ("celery-beat", "django-celery-beat")]
        self.fields["kind"].choices = kinds if with_celery_beat else kinds[:2]  # type: ignore[attr-defined]

    def clean(self) -> None:
        given = self.cleaned_data
        if (
            not self.errors
            and given["kind"] != "celery-beat"
            and bool(given["file"]) == bool(given["text"].strip())
        ):
            raise forms.ValidationError(_("Paste the text or choose a file: one of the two."))

    @classmethod
    def naming_fields(cls, message: str) -> str:
        """The importers name their options as the command line does, and each option is a field here."""
        return _OPTION.sub(lambda found: f"“{cls.base_fields[found[1]].label}”", message)

    def arguments(self) -> dict[str, Any]:
        """Those of `Scheduler.import_jobs`."""
        given = self.cleaned_data
        common = {"kind": given["kind"], "paused": given["paused"], "timezone": given["timezone"] or None}
        if given["kind"] == "celery-beat":
            return common
        common["system"] = given["system"] and given["kind"] == "crontab"
        if file := given["file"]:
            content = file.read(LARGEST_FILE + 1)
            return common | {"data": content, "encoding": given["encoding"] or None, "filename": file.name}
        # Named, since pasted XML may still declare the encoding of the file that it came from.
        return common | {"data": given["text"].encode(), "encoding": "UTF-8"}
