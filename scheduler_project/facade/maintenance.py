"""Taking an executor out of service, for a while or for good."""

from executors import primaries, retirement
from executors.errors import Refused, phrase
from executors.models import Executor, ExecutorStatus
from orchestration.housekeeping import runs_left
from orchestration.housekeeping.runs_left import OnWait
from scheduler_project.facade.cluster import Cluster
from scheduler_project.facade.core import View


class Retirement(View):
    """What this call moved, by company. Until it is `removed`, the executor is in maintenance."""

    removed: bool
    runs_left: int
    tags: dict[str, list[str]]
    primary_of: list[str]


class Maintenance(Cluster):
    def maintenance(
        self,
        executor: str,
        on: bool = True,
        *,
        wait: bool = False,
        timeout: float | None = None,
        on_wait: OnWait | None = None,
    ) -> None:
        """In maintenance an executor finishes its runs and takes no more, also after a restart.

        Afterwards it takes back the primary roles that it held. `wait` returns when its last run has ended,
        or raises TimeoutError. `on_wait` is told how many are left.
        """
        self._require_superuser(phrase("Maintenance"))
        if wait and not on:
            raise Refused(phrase("Only the beginning of a maintenance can be waited for."))
        # With HA off this may only end a maintenance that was begun with it on.
        with self._changing():
            row = self._editable_executor(executor) if on else self._executor(executor)
            if on:  # First, since it may wait for a company, and a locked executor cannot ping.
                primaries.record_claims(row.pk)
            Executor.objects.filter(pk=row.pk).update(maintenance=on)
            self._audit(
                "executor.maintenance_on" if on else "executor.maintenance_off", row.name, shared=True
            )
        self._settle()
        if wait:
            runs_left.wait_for_none(row, timeout, on_wait)

    def retire(
        self,
        executor: str,
        *,
        to: str,
        wait: bool = True,
        timeout: float | None = None,
        on_wait: OnWait | None = None,
    ) -> Retirement:
        """Move its tags and primary roles in every company, wait for its runs, and remove it.

        Without `wait`, or after a TimeoutError, one that still has runs stays in maintenance: call again.
        """
        with self._changing() as now:
            leaving, heir = self._editable_executor(executor), self._executor(to)
            if heir == leaving:
                raise Refused(phrase("{name} cannot take over from itself. Name another.", name=heir.name))
            moved = self._hand_over(leaving, heir)
            # Locked, so that of two that are retired to each other at once, one is refused. Only now, since
            # the hand-over may wait for a company, and a locked executor cannot ping.
            both = Executor.objects.filter(pk__in=[leaving.pk, heir.pk]).order_by("id")
            fresh = {row.pk: row.status(now) for row in both.select_for_update(no_key=True)}
            if fresh.get(heir.pk) != ExecutorStatus.ONLINE:
                raise Refused(phrase("{name} is not online, so it cannot take over.", name=heir.name))
            if Executor.objects.filter(pk=leaving.pk, maintenance=False).update(maintenance=True):
                self._audit("executor.maintenance_on", leaving.name, shared=True)
        self._settle()
        if wait:
            runs_left.wait_for_none(leaving, timeout, on_wait)
        if not (left := runs_left.count(leaving)):
            with self._changing():
                # Again, for a tag that was bound to it while it finished.
                late = self._hand_over(leaving, self._executor(str(heir.uuid)))
                moved = retirement.Moved(moved.tags + late.tags, moved.primary_of + late.primary_of)
                self._audit("executor.retired", leaving.name, shared=True, to=heir.name)
                retirement.remove(leaving)
        tags: dict[str, list[str]] = {}
        for tag in moved.tags:
            tags.setdefault(tag.company.slug, []).append(tag.name)
        primary_of = sorted({company.slug for company in moved.primary_of})
        return Retirement(removed=not left, runs_left=left, tags=tags, primary_of=primary_of)

    def _hand_over(self, leaving: Executor, heir: Executor) -> retirement.Moved:
        moved = retirement.hand_over(leaving, heir)
        if any(moved):
            tags = [f"{tag.company.slug}/{tag.name}" for tag in moved.tags]
            roles = [company.slug for company in moved.primary_of]
            self._audit(
                "executor.handed_over", leaving.name, shared=True, to=heir.name, tags=tags, primary_of=roles
            )
        return moved
