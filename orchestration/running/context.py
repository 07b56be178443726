"""What a Python job is given. Importing this needs neither settings nor a database."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime


@dataclass(frozen=True, kw_only=True)
class JobContext:
    """`scheduled_at` is the slot's own time, also on a retry, a catch-up or a backfill."""

    job: str
    company: str
    execution_id: int
    scheduled_at: datetime
    attempt: int
    executor: str
    # The paths that the job's `wait_for: {file: …}` matched, in the order of their names.
    files: tuple[str, ...] = ()
    # What is logged here, and what is printed, becomes the execution's output.
    log: logging.Logger
    _report_progress: Callable[[float, str], None] = field(repr=False)
    _read_secret: Callable[[str], str] = field(repr=False)

    def progress(self, fraction: float, message: str = "") -> None:
        """Say how far the run is, from 0 to 1. Call it as often as you like: it is stored in batches."""
        if not 0 <= fraction <= 1:
            raise ValueError(f"progress is a fraction from 0 to 1, not {fraction!r}")
        self._report_progress(float(fraction), str(message))

    def secret(self, name: str) -> str:
        """One of the company's secrets or connections. From now on the run's output masks it."""
        return self._read_secret(name)
