"""From a file's content to a `Document`, with the line of any fault."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import yaml

from triggers.jobfile.syntax_faults import refuse_character, refuse_syntax
from triggers.jobfile.tree import Builder, line_of, refuse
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
        refuse_syntax(text, error)
    except yaml.reader.ReaderError as error:
        refuse_character(text.encode().count(b"\n", 0, error.position) + 1)
    except UnicodeEncodeError as error:
        refuse_character(text.count("\n", 0, error.start) + 1)


@contextmanager
def _located(tree: object) -> Iterator[None]:
    try:
        yield
    except Invalid as invalid:
        faults = [replace(fault, line=line_of(tree, fault.path)) for fault in invalid.faults]
        raise Invalid(sorted(faults, key=lambda fault: fault.line or 0)) from None
