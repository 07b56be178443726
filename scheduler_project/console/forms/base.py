"""What the forms share: their look, and putting each of the facade's faults at its field."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from django import forms

from executors.errors import Refused
from scheduler_project.console.refusals import fault_in_words, in_words
from triggers.specs import Invalid, KeyPath


class Form(forms.Form):
    # The field of each job-file key that is named otherwise.
    field_of: Mapping[KeyPath, str] = {}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # A required field that is folded away would stop the browser from submitting, with no word why.
        super().__init__(*args, **{"label_suffix": "", **kwargs, "use_required_attribute": False})
        for field in self.fields.values():
            field.template_name = "console/parts/field.html"  # type: ignore[attr-defined]

    @contextmanager
    def showing_refusals(self) -> Iterator[None]:
        try:
            yield
        except Invalid as invalid:
            for fault in invalid.faults:
                self.add_fault(fault.path, fault_in_words(fault))
        except Refused as refusal:
            self.add_error(None, in_words(refusal))

    def add_fault(self, path: KeyPath, message: str) -> None:
        name = self.field_of.get(path[:2]) or self.field_of.get(path[:1]) or (path[0] if path else None)
        self.add_error(str(name) if name in self.fields else None, message)


def without_blanks(data: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in data.items() if value not in (None, "", [], {})}
