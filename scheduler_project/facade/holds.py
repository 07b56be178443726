"""Keeping all of a company's work from starting."""

from datetime import datetime, timedelta
from typing import Any, Self

from executors.clock import database_now
from executors.errors import phrase
from executors.models import Role
from orchestration.models import Hold
from orchestration.scheduling import holds
from scheduler_project.facade.core import Core, View
from scheduler_project.facade.revisions import Revised, require_revision
from triggers.catalog import lock_names
from triggers.differences import Definition


class HoldView(Revised):
    """With no `until`, a hold that is on lasts until someone ends it."""

    company: str
    on: bool
    since: datetime | None = None
    until: datetime | None = None
    by: str | None = None

    @classmethod
    def of(cls, company: str, hold: Hold | None) -> Self:
        if hold is None:
            return cls(company=company, on=False)
        return cls(company=company, on=True, since=hold.began_at, until=hold.ends_at, by=hold.begun_by)

    def definition(self) -> Definition | None:
        return {"until": self.until and self.until.timestamp()} if self.on else None


class HoldEnded(View):
    company: str
    was_on: bool
    skipped: int


class Holds(Core):
    def hold_state(self) -> HoldView:
        return HoldView.of(self.company, holds.in_force(database_now()).filter(company=self._company).first())

    def hold(self, duration: timedelta | None = None, *, if_revision: str | None = None) -> HoldView:
        """Nothing of the company starts, for that long or until `end_hold`. What is running goes on."""
        return self._hold(database_now(), duration, if_revision)

    def _hold(self, since: datetime, duration: timedelta | None, if_revision: str | None = None) -> HoldView:
        with self._changing(Role.OPERATOR):
            lock_names(self._company.pk, "hold")
            what = phrase("The hold of {company}", company=self.company)
            require_revision(if_revision, self.hold_state().definition(), what)
            hold = holds.begin(self._company, since, duration, self.actor.name[:200])
            self._audit("company.hold_on", self.company, until=hold.ends_at and hold.ends_at.isoformat())
        return HoldView.of(self.company, hold)

    def end_hold(self, *, skip_until: datetime | None = None) -> HoldEnded:
        """What waited starts, as far as its misfire policy allows. What was due by `skip_until` does not."""
        with self._changing(Role.OPERATOR) as now:
            by = self.actor.name[:200]
            skipped = holds.skip_waiting(self._company, skip_until, now, by) if skip_until else 0
            if was_on := holds.end(self._company, now):
                details: dict[str, Any] = (
                    {"skip_until": skip_until.isoformat(), "skipped": skipped} if skip_until else {}
                )
                self._audit("company.hold_off", self.company, shared=False, **details)
        return HoldEnded(company=self.company, was_on=was_on, skipped=skipped)
