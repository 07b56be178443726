from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.utils.translation import gettext_lazy as _

from scheduler_project.console.forms.base import Form
from scheduler_project.console.forms.fields import Text, flag
from scheduler_project.uploads import job_files_in
from triggers import jobfile


class _SeveralFiles(forms.FileInput):
    allow_multiple_selected = True


class _Files(forms.Field):
    widget = _SeveralFiles

    def to_python(self, value: Any) -> list["UploadedFile[bytes]"]:
        return list(value or ())


class ApplyForm(Form):
    text = Text(_("Paste it"), example="jobs: [{name: nightly, command: ./nightly.sh}]", rows=12)
    uploads = _Files(label=_("Or choose a file, or all the files of a folder"), required=False)
    prune = flag(
        _("Delete the jobs, semaphores, calendars, alert rules and groups' roles that it leaves out")
    )

    def clean(self) -> None:
        if not self.errors and bool(self.cleaned_data["uploads"]) == bool(self.cleaned_data["text"].strip()):
            raise forms.ValidationError(_("Paste the text or choose a file: one of the two."))

    def source(self) -> jobfile.Source:
        files = self.cleaned_data["uploads"]
        return job_files_in(files) if files else self.cleaned_data["text"].encode()
