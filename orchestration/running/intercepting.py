"""Catches the processes that Python code starts with the worker's log as their output.

This process's own descriptors 1 and 2 are left alone. If they were a pipe, C code that filled it while
holding the GIL would hang, and a crash's message would be lost.
"""

import os
import posix
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import wraps
from subprocess import Popen
from typing import Any

# Popen's two arguments, by the descriptor that each stands for: the name and the position.
_STREAMS = {1: ("stdout", 4), 2: ("stderr", 5)}


def intercept(new_pipe: Callable[[], AbstractContextManager[int | None]]) -> Callable[[], None]:
    """Wraps `subprocess.Popen`, which asyncio and `os.popen` use too, and `os.system`. Gives the way back.

    `new_pipe` is asked for each process that would write to the log. With None, it still does.
    """
    start, system = Popen.__init__, os.system
    logs, null = {_file_of(descriptor) for descriptor in _STREAMS} - {None}, _file_of(os.devnull)

    def goes_to_the_log(inherited: int, args: tuple[Any, ...], options: dict[str, Any]) -> bool:
        name, position = _STREAMS[inherited]
        stream = args[position] if position < len(args) else options.get(name)
        descriptor = inherited if stream is None else stream if isinstance(stream, int) else stream.fileno()
        file = _file_of(descriptor) if descriptor >= 0 else None  # PIPE and the like are negative.
        return file in logs and (file != null or descriptor in _STREAMS)

    @wraps(start)
    def start_with_a_pipe(self: Any, /, *args: Any, **options: Any) -> None:
        caught = [_STREAMS[inherited] for inherited in _STREAMS if goes_to_the_log(inherited, args, options)]
        with new_pipe() if caught else nullcontext() as pipe:
            for name, position in caught if pipe is not None else ():
                if position < len(args):
                    args = (*args[:position], pipe, *args[position + 1 :])
                else:
                    options[name] = pipe
            start(self, *args, **options)

    def put(for_popen: Any, for_system: Any) -> None:
        Popen.__init__, os.system = for_popen, for_system  # type: ignore[method-assign]

    put(start_with_a_pipe, _system if system is posix.system else system)  # A test's mock must stay.
    return lambda: put(start, system)


def _system(command: Any) -> int:
    # With `stdin` named, Popen avoids `posix_spawn`, which would lose what `os.putenv` has set.
    code = Popen(os.fspath(command), shell=True, stdin=0, close_fds=False).wait()
    return -code if code < 0 else code << 8  # A wait status, as `os.system` gives.


def _file_of(descriptor_or_path: int | str) -> tuple[int, int] | None:
    with suppress(OSError):
        status = os.stat(descriptor_or_path)  # noqa: PTH116
        return status.st_dev, status.st_ino
    return None
