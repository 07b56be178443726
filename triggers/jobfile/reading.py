"""From a file's content to a `Document`, with the line of any fault."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NoReturn

import yaml

from triggers.jobfile.tree import DEEPEST, Builder, line_of, refuse
from triggers.specs import Document, Invalid

LARGEST_FILE = 32 * 2**20

_JSON_ESCAPE = re.compile(r"(\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\.", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class JobFile:
    document: Document
    _tree: object = None

    @contextmanager
    def locating_faults(self) -> Iterator[None]:
        """Adds line numbers to what is found wrong with the document later, such as an unknown calendar."""
        with _located(self._tree):
            yield


def read(content: str | bytes) -> JobFile:
    """Raises Invalid."""
    if len(content) > LARGEST_FILE:
        refuse(None, f"The file is larger than {LARGEST_FILE // 2**20} MiB. Split it.")
    tree = _parse(_without_surrogate_pairs(_decoded(content)))
    if tree is None:
        refuse(None, "The file is empty. To define no jobs at all, write `jobs: []`.")
    with _located(tree):
        return JobFile(Document.parse(tree), tree)


def _decoded(content: str | bytes) -> str:
    if isinstance(content, str):
        return content.removeprefix("\ufeff")
    try:
        # YAML names the same encodings as JSON does, and tells them apart in the same way.
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        refuse(content.count(b"\n", 0, error.start) + 1, "This is not UTF-8 text. Save the file as UTF-8.")


def _without_surrogate_pairs(text: str) -> str:
    """JSON writers escape an emoji as two halves, which libyaml refuses."""
    if not re.match(r'\s*\{\s*"', text):
        return text
    return _JSON_ESCAPE.sub(lambda found: json.loads(f'"{found[1]}"') if found[1] else found[0], text)


def _parse(text: str) -> object:
    try:
        return Builder(text).document()
    except yaml.MarkedYAMLError as error:
        _refuse_syntax(text, error)
    except yaml.reader.ReaderError as error:
        _refuse_character(text.encode().count(b"\n", 0, error.position) + 1)
    except UnicodeEncodeError as error:
        _refuse_character(text.count("\n", 0, error.start) + 1)


def _refuse_character(line: int) -> NoReturn:
    refuse(line, "This line holds a control character or broken text. Remove it, and save the file as UTF-8.")


def _refuse_syntax(text: str, error: yaml.MarkedYAMLError) -> NoReturn:
    mark, opening = error.problem_mark, error.context_mark
    assert mark is not None
    lines = text.splitlines()
    line = lines[mark.line] if mark.line < len(lines) else ""
    if "nesting depth" in (error.problem or ""):
        advice = f"A file may be nested {DEEPEST} levels deep."
    elif re.match(r"[ -]*\t", line):
        advice = "Indent with spaces, not tabs."
    elif "\xa0" in line[: mark.column + 1]:
        advice = "The line holds a no-break space. Type an ordinary one."
    elif "alias" in (error.context or ""):
        advice = "Put a value that starts with `*`, such as a cron expression, in quotes."
    elif line[mark.column : mark.column + 1] == "@":
        advice = "Put a value that starts with `@`, such as @daily, in quotes."
    elif "escape" in (error.problem or "") or "hexdecimal" in (error.problem or ""):
        advice = "Between double quotes, write a backslash twice. Between single quotes it needs no escape."
    else:
        advice = "Check the indentation, brackets and quotes. Text that holds `: ` goes in quotes."
    since = (
        f" ({error.context} from line {opening.line + 1})" if opening and opening.line != mark.line else ""
    )
    refuse(min(mark.line + 1, len(lines)), f"This is not valid YAML: {error.problem}{since}. {advice}")


@contextmanager
def _located(tree: object) -> Iterator[None]:
    try:
        yield
    except Invalid as invalid:
        faults = [replace(fault, line=line_of(tree, fault.path)) for fault in invalid.faults]
        raise Invalid(sorted(faults, key=lambda fault: fault.line or 0)) from None
