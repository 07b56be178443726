"""After changing a string, run `make messages` and translate what it reports."""

import ast
import gettext
import io
from string import Formatter

import pytest
from django.utils import translation

from executors.errors import NotFound
from scheduler_project.console.refusals import in_words
from tests.console import catalogue

REFUSALS = {"Refused", "NotFound", "Forbidden", "Stale", "Fault", "WrongKey", "ScheduleError", "ValueError"}
SHOWN_ON_SCREENS = (
    *("scheduler_project/facade", "orchestration/scheduling", "orchestration/alerts", "health/drivers"),
    *("triggers/catalog", "triggers/importers", "triggers/schedules", "triggers/specs"),
)


def messages_in(compiled):
    return {key: text for key, text in gettext.GNUTranslations(io.BytesIO(compiled))._catalog.items() if key}


def test_the_catalogue_has_the_strings_of_the_sources_and_no_others():
    assert catalogue.PO.read_text(encoding="utf-8") == catalogue.updated_po()


@pytest.mark.parametrize("kind", ["--untranslated", "--only-fuzzy"])
def test_every_string_is_translated(kind):
    assert catalogue.gettext_tool("msgattrib", kind, catalogue.PO).decode() == ""


def test_the_compiled_catalogue_is_current():
    assert messages_in(catalogue.PO.with_suffix(".mo").read_bytes()) == messages_in(catalogue.compiled())


def test_a_translation_names_only_the_values_that_its_phrase_has():
    def fields(text):
        return {name for _, name, _, _ in Formatter().parse(text) if name and name.isidentifier()}

    for english, portuguese in messages_in(catalogue.compiled()).items():
        if isinstance(english, str) and "{secret: NAME}" not in english:
            assert fields(portuguese) == fields(english), english


@pytest.mark.parametrize("folder", SHOWN_ON_SCREENS)
def test_no_refusal_that_a_screen_can_show_is_left_out_of_the_catalogue(folder):
    """Write each that this lists with `phrase`."""
    plain = [
        f"{path.relative_to(catalogue.ROOT)}:{text.lineno}"
        for path in (catalogue.ROOT / folder).rglob("*.py")
        for call in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(call, ast.Call) and getattr(call.func, "id", "") in REFUSALS
        for text in call.args
        if isinstance(text, ast.Constant | ast.JoinedStr) and " " in ast.unparse(text)
    ]
    assert plain == []


def test_a_refusal_is_english_to_programs_whatever_the_active_language(acme):
    with translation.override("pt-br"):
        with pytest.raises(NotFound) as refusal:
            acme.job("reprot")

        assert f"{refusal.value}" == "There is no job named 'reprot'. Did you mean 'report'?"
        assert in_words(refusal.value) == "Não existe job com o nome 'reprot'. Você quis dizer 'report'?"
