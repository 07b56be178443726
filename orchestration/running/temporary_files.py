"""A command's script, its input, and the folder for its result.

Each goes when its command ends. Those with a name have the run's mark in it, so that they can still be found
if the process that made them is killed.
"""

import os
import pwd
import shutil
import stat
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryFile, gettempdir, mkdtemp
from typing import IO
from uuid import UUID

from orchestration.running import process_tree

# A user other than the worker's own.
Owner = pwd.struct_passwd | None
_SHARED_FOLDER = "/tmp"


def script(text: str, mark: str, owner: Owner, cleanup: ExitStack) -> str:
    """Gives its path."""
    file = NamedTemporaryFile(prefix=f"{_prefix(mark)}-script-", dir=_folder_for(owner))  # noqa: SIM115
    return _filled(file, text, owner, cleanup).name


def standard_input(text: str, owner: Owner, cleanup: ExitStack) -> IO[bytes]:
    """A file, since a pipe would block on a command that does not read."""
    return _filled(TemporaryFile(), text, owner, cleanup)


def private_folder(mark: str, owner: Owner, cleanup: ExitStack) -> Path:
    folder = Path(mkdtemp(prefix=f"{_prefix(mark)}-step-", dir=_folder_for(owner)))
    cleanup.callback(_remove, folder)
    if owner:
        os.chown(folder, owner.pw_uid, owner.pw_gid)
    return folder


def remove_all(boot_id: UUID) -> None:
    """What a killed process has left. Call it only while that boot has no command that is to go on."""
    pattern = f"{_prefix(process_tree.mark(boot_id, ''))}*"
    with suppress(OSError):  # There may be no temporary folder at all.
        for folder in {gettempdir(), _SHARED_FOLDER}:
            for path in Path(folder).glob(pattern):
                _remove(path)


def is_open_to_all(folder: str) -> bool:
    """Whether every user can reach the folder and write in it."""
    try:
        path = Path(folder).resolve()
        reachable = all(one.stat().st_mode & stat.S_IXOTH for one in (path, *path.parents))
        return reachable and bool(path.stat().st_mode & stat.S_IWOTH)
    except OSError:
        return False


def _remove(path: Path) -> None:
    """A command may have made anything of it, and `rmtree` would wait for ever on a named pipe."""
    with suppress(OSError, RecursionError):
        if stat.S_ISDIR(path.lstat().st_mode):
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()


def _prefix(mark: str) -> str:
    return f"agenda-{mark.replace('/', '-')}"


def _folder_for(owner: Owner) -> str | None:
    return _SHARED_FOLDER if owner and not is_open_to_all(gettempdir()) else None


def _filled(file: IO[bytes], text: str, owner: Owner, cleanup: ExitStack) -> IO[bytes]:
    cleanup.enter_context(file)
    file.write(text.encode())
    file.seek(0)
    if owner:
        os.fchown(file.fileno(), owner.pw_uid, owner.pw_gid)
    return file
