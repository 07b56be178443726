"""What is slow to make, and the same for all, is made once for all the processes of a test run."""

import os
from pathlib import Path

from filelock import FileLock

from tests.support.janitor import temporary_folder

_VARIABLE = "TEST_RUN_SHARED_FOLDER"
_KEPT = Path(__file__).parents[2] / ".tests_cache"


def shared_folder():
    """The first process to ask makes it, and those that it starts afterwards inherit it."""
    if _VARIABLE not in os.environ:
        os.environ[_VARIABLE] = str(temporary_folder("shared"))
    return Path(os.environ[_VARIABLE])


def made_once(name, make, *, kept=False):
    """The folder that `make(folder)` has filled. Others who ask meanwhile wait for it.

    One that is `kept` serves later test runs too, so its name must change with whatever it is made from.
    """
    parent = _KEPT if kept else shared_folder()
    parent.mkdir(exist_ok=True)
    folder = parent / name
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            draft = temporary_folder(name, parent if kept else None)
            make(draft)
            draft.rename(folder)
    return folder
