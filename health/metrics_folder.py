"""The folder through which a role's processes add up their metrics.

A metric chooses its storage when it is made, so the folder has to be set before any module makes one.
"""

import errno
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_KINDS = ("counter", "gauge", "histogram", "summary")

_main_pid: int | None = None
_names: dict[int, str] = {}


def share_metrics(folder: str | os.PathLike[str]) -> None:
    """Start this role's metrics afresh in `folder`, which no other running role may use."""
    global _main_pid
    if "health.metrics" in sys.modules:
        raise RuntimeError("share_metrics() must be called before health.metrics is imported")
    path = Path(folder).resolve()
    try:
        path.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):  # On a full disk, it is made once there is room.
            raise
    for kind in _KINDS:  # Only metric files, in case the folder was badly chosen.
        for stale in path.glob(f"{kind}_*.db"):
            stale.unlink()
    os.environ[_VARIABLE] = str(path)
    _main_pid = os.getpid()
    # Not before the variable is set: the library looks for it when it is first imported.
    values: Any = import_module("prometheus_client.values")
    import_module("health.prometheus_internals").allocate_before_writing()
    values.ValueClass = values.MultiProcessValue(lambda: _names.get(os.getpid(), os.getpid()))


def write_as(name: str) -> None:
    """Have this process carry on the files of that name, so that replacing processes adds no files."""
    _names[os.getpid()] = name


def forget_process(pid: int | str) -> None:
    """Drop the live gauges of a process that has ended. What it counted stays in the totals."""
    if folder := shared_folder():
        for gauges in folder.glob(f"gauge_live*_{pid}.db"):
            gauges.unlink(missing_ok=True)


def shared_folder() -> Path | None:
    folder = os.environ.get(_VARIABLE)
    return Path(folder) if folder else None


def main_pid() -> int:
    """The process that shared the metrics and forked the others; without sharing, this one."""
    return _main_pid or os.getpid()
