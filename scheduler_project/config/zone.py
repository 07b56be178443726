"""The time zone of Agenda's processes, which their jobs inherit.

Django overwrites `TZ` in the environment when it loads a settings module. So that module notes in `AGENDA_TZ`
what `TZ` should be, and `set_process_zone` puts it back afterwards.
"""

import os
import time
from importlib.resources import files
from pathlib import Path

from scheduler_project.config.schema import Config
from scheduler_project.config.sources import read_settings

_SYSTEM_ZONES = Path("/usr/share/zoneinfo")


def wanted_tz(config: Config) -> str | None:
    """The setting if it is given. If not, `TZ` as the process got it: None leaves the zone to the host."""
    return config.timezone if "timezone" in read_settings(os.environ) else os.environ.get("TZ")


def zone_for_django(config: Config) -> str:
    """Django refuses a `TIME_ZONE` that the system's zone files lack, such as an old name."""
    return config.timezone if not _SYSTEM_ZONES.exists() or _system_has(config.timezone) else "UTC"


def set_process_zone(tz: str | None, config: Config) -> None:
    if tz is None:
        os.environ.pop("TZ", None)
    else:
        os.environ["TZ"] = tz
    if tz == config.timezone and not _system_has(tz):
        # The C library would silently take UTC for a zone that it cannot find.
        os.environ.setdefault("TZDIR", str(files("tzdata") / "zoneinfo"))
    time.tzset()


def _system_has(name: str) -> bool:
    return (_SYSTEM_ZONES / name).exists()
