"""The folder where a server keeps what is its own."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


def made_once(path: Path, make: Callable[[], str]) -> str:
    """The text of a private file, made on first use. Processes that start together all get the same."""
    if not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=f".{path.name}.") as draft:
            draft.write(make() + "\n")
            draft.flush()
            os.fsync(draft.fileno())
            # A link appears whole, and unlike a rename it never replaces the winner's file.
            with suppress(FileExistsError):
                os.link(draft.name, path)
    return path.read_text(encoding="utf-8-sig").strip()


def create_private(path: Path) -> None:
    """Make an empty file for its owner only, unless there is one already."""
    # Never open one that exists: closing it would drop every SQLite lock that this process holds on it.
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
