"""What a job file's `shared` defines for all companies at once."""

from datetime import datetime

from scheduler_project.facade.definitions import warnings_about_groups
from scheduler_project.facade.limits import Limits
from scheduler_project.facade.shared_alerts import define_shared_alerts
from triggers.catalog import Applied, shared_semaphores
from triggers.catalog.alerts import shared_alerts
from triggers.catalog.groups import save_groups, stored_groups
from triggers.specs.companies import SharedSpec


class Shared(Limits):
    """Each key of `SharedSpec` has its line in these methods. The caller is a superuser, and holds the lock.

    Whatever is added to `applied.changes` is reported and audited. Faults' paths start below `shared`.
    """

    def _apply_shared(self, spec: SharedSpec, now: datetime, applied: Applied, *, prune: bool) -> None:
        """Before the companies, whose jobs may name what this adds."""
        shared_semaphores.add(spec.semaphores, applied)
        if spec.members is not None or prune:
            applied.changes.extend(save_groups(None, spec.members or ()))
            applied.warnings.extend(warnings_about_groups(spec.members))
        if spec.alerts is not None or prune:
            define_shared_alerts(spec.alerts or (), now, applied)

    def _finish_shared(self, spec: SharedSpec, now: datetime, applied: Applied, *, prune: bool) -> None:
        """After the companies: deletes what no job uses any more, and changes rows that gates lock."""
        shared_semaphores.finish(spec.semaphores, applied, prune=prune)


def stored_shared() -> SharedSpec:
    return SharedSpec.model_construct(
        semaphores={name: row.capacity for name, row in shared_semaphores.stored().items()},
        alerts=shared_alerts() or None,
        members=stored_groups(None) or None,
    )
