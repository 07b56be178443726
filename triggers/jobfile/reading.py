"""From a file's content to a `Document`, with the line of any fault."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import yaml

from executors.errors import phrase
from triggers.jobfile.odd_spaces import odd_spaces
from triggers.jobfile.salvage import salvaged
from triggers.jobfile.syntax_faults import refuse_character, refuse_syntax
from triggers.jobfile.tree import Builder, line_of, refuse
from triggers.specs import Document, Fault, Invalid
from triggers.specs.faults import MOST_FAULTS
from triggers.specs.surprises import surprises

LARGEST_FILE = 32 * 2**20

_JSON_ESCAPE = re.compile(r"(\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\.", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class JobFile:
    document: Document
    _tree: object = None
    _surprises_of_yaml: tuple[Fault, ...] = ()

    @contextmanager
    def locating_faults(self) -> Iterator[None]:
        """Adds line numbers to what is found wrong with the document later, such as an unknown calendar."""
        try:
            yield
        except Invalid as invalid:
            raise Invalid(located(self._tree, invalid.faults)) from None

    def found_by(self, look: Callable[[Document], Iterable[Fault]]) -> list[Fault]:
        """What `look` finds in the document, with its lines."""
        return located(self._tree, look(self.document))

    def warnings(self, usual_zone: str) -> list[str]:
        """Values that may not mean what their author thinks, each with its line and key."""
        return as_warnings(
            located(self._tree, [*self._surprises_of_yaml, *surprises(self.document, usual_zone)])
        )


class PartlyValid(Invalid):
    """A faulty file. `rest` is the file without its faults, only fit for finding more of them."""

    rest: JobFile


class Parsed(NamedTuple):
    """`tree` is None for a file that holds nothing."""

    tree: object
    spaces: Sequence[Fault] = ()
    surprises: Sequence[Fault] = ()


def read(content: str | bytes) -> JobFile:
    """A file for one company. Raises Invalid."""
    return read_parsed(parse(content))


def parse(content: str | bytes) -> Parsed:
    if len(content) > LARGEST_FILE:
        refuse(None, f"The file is larger than {LARGEST_FILE // 2**20} MiB. Split it.")
    text = _without_surrogate_pairs(_decoded(content))
    spaces = odd_spaces(text)
    with blaming_odd_spaces(spaces):
        tree, surprises_of_yaml = _parse(text)
    return Parsed(tree, spaces, surprises_of_yaml)


def read_parsed(parsed: Parsed) -> JobFile:
    with blaming_odd_spaces(parsed.spaces):
        if parsed.tree is None:
            refuse(None, "The file is empty. To define no jobs at all, write `jobs: []`.")
        return JobFile(read_data(parsed.tree).document, parsed.tree, (*parsed.spaces, *parsed.surprises))


@contextmanager
def blaming_odd_spaces(spaces: Sequence[Fault]) -> Iterator[None]:
    """They come first, since they are the likely cause of the other faults."""
    try:
        yield
    except Invalid as invalid:
        if not spaces:
            raise
        lines = {(fault.file, fault.line) for fault in spaces}
        raise Invalid([*spaces, *(f for f in invalid.faults if (f.file, f.line) not in lines)]) from None


def read_data(tree: object) -> JobFile:
    """From lists and mappings. Raises Invalid."""
    try:
        return JobFile(Document.parse(tree), tree)
    except Invalid as invalid:
        faults = located(tree, invalid.faults)
    if len(faults) < MOST_FAULTS and (rest := salvaged(tree, faults)):
        partly_valid = PartlyValid(faults)
        partly_valid.rest = JobFile(rest, tree)
        raise partly_valid
    raise Invalid(faults)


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


def _parse(text: str) -> tuple[object, list[Fault]]:
    try:
        builder = Builder(text)
        return builder.document(), builder.surprises
    except yaml.MarkedYAMLError as error:
        refuse_syntax(text, error)
    except yaml.reader.ReaderError as error:
        refuse_character(text.encode().count(b"\n", 0, error.position) + 1)
    except UnicodeEncodeError as error:
        refuse_character(text.count("\n", 0, error.start) + 1)


def located(tree: object, faults: Iterable[Fault]) -> list[Fault]:
    """In the order of the file."""
    found = [fault.at(fault.line or line_of(tree, fault.path)) for fault in faults]
    return sorted(found, key=lambda fault: (fault.file, fault.line or 0))


def as_warnings(found: Sequence[Fault]) -> list[str]:
    warnings = list(map(str, found[:MOST_FAULTS]))
    if found[MOST_FAULTS:]:
        warnings.append(phrase("There are more warnings than these {count}.", count=MOST_FAULTS))
    return warnings
