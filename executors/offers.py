"""What each executor's code offers, as it reported when it started."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple
from uuid import UUID

from executors.models import Executor

# In `Executor.handlers`, beside the kinds of job: the company of each Python handler that has one.
OWNERS = "owners"


class Offer(NamedTuple):
    """Handlers go by their kind and name, as in "python:reports.daily"."""

    # Each with the slug of the only company that may use it, or None.
    handlers: Mapping[str, str | None]

    def has(self, handler: str, company: str) -> bool:
        return handler in self.handlers and self.handlers[handler] in (None, company)


@lru_cache(maxsize=1024)
def offer_of(executor_id: int, boot_id: UUID) -> Offer:
    """A boot's code never changes, so firing reads it only once."""
    rows = Executor.objects.filter(pk=executor_id, boot_id=boot_id)
    report = rows.values_list("handlers", flat=True).first() or {}
    owners = report.get(OWNERS, {})
    python = {f"python:{name}": owners.get(name) for name in report.get("python", ())}
    return Offer(python | {f"task:{name}": None for name in report.get("task", ())})
