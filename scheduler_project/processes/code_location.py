"""Where `agenda up` finds the code for its roles. A deploy may turn a symbolic link to another release."""

import os
import sys
from pathlib import Path
from typing import NamedTuple


class CodeLocation(NamedTuple):
    """Without symbolic links, so that a role stays with its own release for as long as it lives."""

    python: Path
    folder: Path


class StartedFrom:
    """The program and the working folder of `agenda up`, by the names that it was given."""

    def __init__(self) -> None:
        self._folder = Path.cwd()
        if (named := Path(os.environ.get("PWD", ""))).is_absolute() and named.resolve() == self._folder:
            self._folder = named
        # A script's first line names its Python by the real path, so only the script's own name has the link.
        script = self._folder / sys.argv[0]
        self._script = script if script.resolve().parent == Path(sys.executable).parent.resolve() else None

    def resolve(self) -> CodeLocation:
        python = Path(sys.executable)
        programs = self._script.resolve().parent if self._script else python.parent.resolve()
        # Not the Python itself, which is a link out of its virtual environment. Each has one of this name.
        name = "python" if (programs.parent / "pyvenv.cfg").exists() else python.name
        return CodeLocation(programs / name, self._folder.resolve())
