"""A job module that lets a test step the wall clock of one server's worker and Beat."""

import os
import time
from contextlib import suppress
from pathlib import Path

import time_machine

_OFFSET = Path(f"clock-{os.environ['AGENDA_EXECUTOR_NAME']}").absolute()


def _time_ns():
    seconds = 0
    with suppress(FileNotFoundError):
        seconds = int(_OFFSET.readlink().name)
    return time_machine.escape_hatch.time.time_ns() + seconds * 10**9


time_machine.travel(time.time()).start().time_ns = _time_ns
