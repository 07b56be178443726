"""The pt-BR catalogue. `make messages` runs this module: it adds new strings, drops old ones and compiles."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import django
from django.conf import settings
from django.utils.translation.template import templatize

from health.phrases import LOCALE_FOLDER

ROOT = Path(__file__).parents[2]
PO = LOCALE_FOLDER / "pt_BR/LC_MESSAGES/django.po"
OURS = ("scheduler_project", "orchestration", "triggers", "executors", "health")
# These come with no Portuguese, so ours holds what Django's own catalogues lack.
THEIRS = ("unfold", "django_celery_beat")
_DJANGOS = ("conf", "contrib/admin", "contrib/auth")


def gettext_tool(*command):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True).stdout


def updated_po():
    """The catalogue as the sources now call for, in a stable order."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        known = [
            f"--exclude-file={Path(django.__file__).parent / app}/locale/pt_BR/LC_MESSAGES/django.po"
            for app in _DJANGOS
        ]
        parts = [_extract(folder / "ours", OURS), _extract(folder / "theirs", THEIRS, *known)]
        gettext_tool("msgcat", "--use-first", "-o", folder / "all.pot", *parts)
        merged = folder / "merged.po"
        gettext_tool("msgmerge", "--no-fuzzy-matching", "-o", merged, PO, folder / "all.pot")
        tidy = gettext_tool("msgattrib", "--no-obsolete", "--no-wrap", "--sort-output", merged).decode()
    return "".join(line for line in tidy.splitlines(True) if not line.startswith('"POT-Creation-Date'))


def compiled():
    return gettext_tool("msgfmt", "--check-format", "-o", "-", PO)


def _extract(folder, packages, *options):
    folder.mkdir()
    sources = []
    for package in packages:
        root = Path(find_spec(package).origin).parent
        for path in sorted(root.rglob("*")):
            if {"contrib", "migrations"} & set(path.relative_to(root).parts):
                continue
            if path.suffix == ".py":
                sources.append(path)
            elif path.suffix == ".html":
                sources.append(folder / f"{len(sources)}.py")
                sources[-1].write_text(templatize(path.read_text(encoding="utf-8")), encoding="utf-8")
    keywords = (
        "gettext_lazy",
        "ngettext_lazy:1,2",
        "pgettext:1c,2",
        "pgettext_lazy:1c,2",
        "gettext_noop",
        "phrase",
        "phrase_in:1c,2",
    )
    gettext_tool(
        *("xgettext", "--language=Python", "--from-code=UTF-8", "--no-location", "-o", folder / "found.pot"),
        *(f"--keyword={keyword}" for keyword in keywords),
        *options,
        *sources,
    )
    return folder / "found.pot"


if __name__ == "__main__":
    settings.configure()
    PO.write_text(updated_po(), encoding="utf-8")
    PO.with_suffix(".mo").write_bytes(compiled())
    if missing := gettext_tool("msgattrib", "--untranslated", PO).count(b"\n\n"):
        sys.exit(
            f"{missing} strings have no translation. Fill them in {PO.relative_to(ROOT)}, and run this again."
        )
