"""The files that a `wait_for` pattern matches, and how their paths are stored."""

import glob
import os
import re
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes

MOST_FILES = 1000
# Linux takes no variable of more than 128 KiB, and JOB_FILES is one.
MOST_BYTES = 100_000

_WILDCARD = re.compile(r"[*?\[]")


class Match(NamedTuple):
    """A file, with all that shows whether it has changed."""

    path: str
    inode: int
    size: int
    modified_at: int
    changed_at: int


class Search(NamedTuple):
    """A pattern, with the `cwd` and the `user` of its job, which place a relative one and `~`."""

    pattern: str
    cwd: str = ""
    user: str = ""

    @property
    def folder(self) -> str:
        """The part of the path before any wildcard, as it was written."""
        return str(Path(self.cwd, _WILDCARD.split(self.pattern)[0].rpartition("/")[0] or self._root))

    @property
    def _root(self) -> str:
        return "/" if self.pattern.startswith("/") else ""

    def matches(self, workers_folder: Path) -> list[Match]:
        """The first by name, within the limits. It may block. Raises OSError if the folder cannot be read."""
        from_home = self.pattern.startswith("~/")
        base = workers_folder / self._expanded("~" if from_home else self.cwd)
        pattern = self.pattern.removeprefix("~/")
        found: list[Match] = []
        length = 0
        for name in sorted(glob.glob(pattern, root_dir=base, recursive=True)):  # noqa: PTH207
            # A line break would pass for the end of the path in JOB_FILES.
            if "\n" not in name and (match := _regular_file(base / name)):
                length += len(os.fsencode(match.path)) + 1
                if len(found) == MOST_FILES or length > MOST_BYTES:
                    break
                found.append(match)
        if not found:  # `glob` passes over errors.
            fixed, *wild = _WILDCARD.split(pattern)
            folder = base / (fixed.rpartition("/")[0] or self._root)
            os.close(os.open(folder, os.O_DIRECTORY | (os.O_RDONLY if wild else os.O_PATH)))
        return found

    def _expanded(self, folder: str) -> str:
        if folder != "~" and not folder.startswith("~/"):
            return folder
        return os.path.expanduser(f"~{self.user}{folder[1:]}")  # noqa: PTH111


def _regular_file(path: Path) -> Match | None:
    with suppress(OSError):
        if stat.S_ISREG((seen := path.stat()).st_mode):
            return Match(str(path), seen.st_ino, seen.st_size, seen.st_mtime_ns, seen.st_ctime_ns)
    return None


def encoded(paths: Iterable[str]) -> list[str]:
    """In ASCII, since a file's name is any bytes, and a database takes only text of its own encoding."""
    return [quote(os.fsencode(path)) for path in paths]


def decoded(stored: Iterable[str]) -> tuple[str, ...]:
    return tuple(os.fsdecode(unquote_to_bytes(path)) for path in stored)
