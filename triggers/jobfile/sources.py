"""From whatever a caller hands over, to a file for one company or for many."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from executors.errors import Refused, phrase
from executors.slugs import DEFAULT
from triggers.jobfile.companies import CompaniesFile, read_companies
from triggers.jobfile.gathering import gathered, is_for_many
from triggers.jobfile.reading import LARGEST_FILE, JobFile, Parsed, blaming_odd_spaces, parse, read_parsed
from triggers.jobfile.writing import Export
from triggers.specs import Document, Fault, Invalid
from triggers.specs.faults import MOST_FAULTS

MOST_FILES = 10_000
_SUFFIXES = (".yaml", ".yml", ".json")


@dataclass(frozen=True, slots=True)
class Folder:
    """Several files that are read as one: the content of each, by its name."""

    files: Mapping[str, str | bytes]


Source = Path | str | bytes | Mapping[str, Any] | Document | Export | Folder


def load(source: Source, company: str | None = None) -> JobFile | CompaniesFile:
    """Text is a file's content. Raises Invalid, or Refused for a path that cannot be read.

    In a folder or beside `companies`, top-level jobs with no `company` are those of the `company` given here.
    """
    if isinstance(source, Path):
        source = _folder_at(source) if _is_folder(source) else _content_of(source)
    if isinstance(source, Document):
        return JobFile(source)
    if isinstance(source, Folder):
        return _as_one(_parsed_files(source), company)
    if isinstance(source, str) and re.fullmatch(r"[^\n:]{1,500}\.(ya?ml|json)", source):
        raise Refused(
            phrase(
                "Text is taken as a job file's content. To read that file, pass Path({source!r}).",
                source=source,
            )
        )
    if isinstance(source, str | bytes):
        parsed = parse(source)
    else:
        parsed = Parsed(source.tree if isinstance(source, Export) else source)
    return _as_one({"": parsed}, company) if is_for_many(parsed.tree) else read_parsed(parsed)


def _as_one(files: Mapping[str, Parsed], company: str | None) -> CompaniesFile:
    spaces = [replace(fault, file=name) for name, one in files.items() for fault in one.spaces]
    surprises = [replace(fault, file=name) for name, one in files.items() for fault in one.surprises]
    with blaming_odd_spaces(spaces):
        tree = gathered({name: one.tree for name, one in files.items()}, company or DEFAULT)
        return read_companies(tree, [*spaces, *surprises])


def _parsed_files(folder: Folder) -> dict[str, Parsed]:
    _check_size(len(folder.files), sum(map(len, folder.files.values())))
    files: dict[str, Parsed] = {}
    faults: list[Fault] = []
    for name, content in folder.files.items():
        # Editors are pointed at the output of `agenda schema`, which is often kept beside the files.
        if name.lower().endswith("schema.json"):
            continue
        try:
            if (parsed := parse(content)).tree is not None:
                files[name] = parsed
        except Invalid as invalid:
            faults += (replace(fault, file=name) for fault in invalid.faults)
        if len(faults) >= MOST_FAULTS:
            break
    if faults:
        raise Invalid(faults)
    if not files:
        raise Invalid([Fault((), phrase("The folder has no .yaml, .yml or .json file that holds anything."))])
    return files


def _folder_at(root: Path) -> Folder:
    files, size = {}, 0
    for path in _job_files_in(root, set()):
        name = os.fsencode(path.relative_to(root)).decode(errors="replace")
        files[name] = _content_of(path)
        size += len(files[name])
        _check_size(len(files), size)
    return Folder(files)


def _job_files_in(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """At any depth, by name. What several links lead to counts once."""
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise _unreadable(folder, error) from None
    for path in entries:
        if path.name.startswith(".") or (real := Path(os.path.realpath(path))) in seen:
            continue
        if _is_folder(path):
            seen.add(real)
            yield from _job_files_in(path, seen)
        elif path.suffix.lower() in _SUFFIXES:
            seen.add(real)
            yield path


def _is_folder(path: Path) -> bool:
    try:
        return path.is_dir()
    except OSError as error:
        raise _unreadable(path, error) from None


def _content_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise _unreadable(path, error) from None


def _unreadable(path: Path, error: OSError) -> Refused:
    return Refused(phrase("Cannot read {source}: {why}.", source=path, why=error.strerror))


def _check_size(files: int, size: int) -> None:
    if files > MOST_FILES or size > LARGEST_FILE:
        message = phrase(
            "A folder takes at most {files:,} job files, of {size} MiB in all. Split it.",
            files=MOST_FILES,
            size=LARGEST_FILE // 2**20,
        )
        raise Invalid([Fault((), message)])
